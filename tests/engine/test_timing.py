"""Calibration, against a clock whose prices are known."""

from itertools import cycle
from types import SimpleNamespace

import pytest

from maskfront.backbones.backbone import load_backbone
from maskfront.engine import timing
from maskfront.engine.engine import Engine
from maskfront.evaluation.cost_model import CostModel
from tests.models import backbone, request


def test_the_estimate_is_the_mean_time_on_a_machine_whose_speed_wavers(monkeypatch):
    net, clock = backbone("llada"), SimpleNamespace(now=0.0)
    engine, run = Engine(net), net.run
    # A round of calibration is 27 passes. Every other one takes twice as long.
    slowness = cycle([1] * 27 + [2] * 27)

    def priced(feeds):
        clock.now += next(slowness) * (0.002 + 2e-5 * sum(len(feed.ids) for feed in feeds))
        return run(feeds)

    monkeypatch.setattr(net, "run", priced)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    samples = timing.calibrate(engine, [[5] * 4, [5] * 30], 16)
    for work, _ in samples:
        work.rule_s = 0  # It is on the real clock.
    for recipe in ({}, {"block": 4, "cache": "dual"}, {"guidance": {"name": "cfg", "omega": 1}}):
        (decoded,) = engine.decode([request([5] * 12, "quota", **recipe)])
        decoded.work.rule_s, mean = 0, 1.5 * (0.002 * decoded.steps + 2e-5 * decoded.work.rows)
        assert CostModel.fit(samples).estimate([decoded.work]) == pytest.approx([mean], rel=0.1)


def test_a_slow_model_is_calibrated_in_one_round(monkeypatch):
    net, clock = load_backbone("tiny", device="cpu"), SimpleNamespace(now=0.0)
    engine, run = Engine(net), net.run

    def priced(feeds):
        cold = 5 * (engine.passes_run == 0)
        clock.now += cold + 0.05 + 2e-3 * sum(len(feed.ids) for feed in feeds)
        return run(feeds)

    monkeypatch.setattr(net, "run", priced)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    samples = timing.calibrate(engine, [[5] * 4, [5] * 30], 16)
    assert engine.passes_run == samples[0][0].passes + sum(work.passes for work, _ in samples)
    for work, seconds in samples:
        assert seconds == pytest.approx(0.05 * work.steps + 2e-3 * work.rows)
