"""With a `load`, its figures decide. The backend is a fake whose rules trade calls against rows."""

from random import Random

import pytest

from maskfront.callbacks import SweepCallback
from maskfront.cli.tables import print_front
from maskfront.config.load import Load
from maskfront.config.spec import read_spec
from maskfront.engine.request import Decoded, Work
from maskfront.engine.traffic import Latencies
from maskfront.errors import UserError
from maskfront.evaluation.cost_model import CostModel, LoadedCostModel
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.run import run_sweep
from tests.histories.fakes import FakeBackend, without_ray

SPEC = {
    "model": "tiny",
    "task": {"name": "puzzles", "kinds": ["shuffle"], "count": 200},
    "items": {"search": 16, "holdout": 64, "timing": 2},
    "margin": 0.2,
    "space": {"rule": {"threshold": {"tau": 0.9}, "eb": {"gamma": 0.1}}},
    "budget": {"trials": 3},
}
WORK = {"quota": (16, 400), "threshold": (4, 200), "eb": (8, 40)}
"""Passes and rows. A call takes 10 ms and a row 0.1 ms, so `threshold` is the fastest alone."""


def seconds(rule, in_flight=1):
    passes, rows = WORK[rule]
    return 0.01 * passes + 1e-4 * rows * in_flight


class Backend(FakeBackend):
    def decoded(self, request):
        passes, rows = WORK[rule := request.recipe.rule.name]
        text = "A" if rule == "eb" and request.prompt_ids[-2] % 2 else "B"
        return Decoded([5], text, Work(steps=passes, passes=passes, rows=rows), [0])

    async def calibrate(self, prompts, length, concurrency):
        works = {rule: Work(steps=passes, passes=passes, rows=rows) for rule, (passes, rows) in WORK.items()}
        return [(work, seconds(rule, concurrency) / concurrency) for rule, work in works.items()]

    async def measure(self, requests, warm_for=None):
        return [(seconds(one.recipe.rule.name), 1) for one in requests]

    async def measure_under_load(self, requests, traffic, warm_for=None):
        taken, count = seconds(requests[0].recipe.rule.name, traffic.clients), traffic.requests
        return Latencies(
            [taken] * count, [taken / 2] * count, 10 * count, traffic.rate or traffic.clients / taken
        )


def swept(folder, *overrides):
    with without_ray(Backend(1, Random(0)), Random(0)):
        return run_sweep(make_plan(read_spec(SPEC, overrides), folder), SweepCallback())


def rule(point):
    return point.recipe["rule"]["name"]


@pytest.mark.parametrize("aim", ["ship", "front"])
def test_the_load_decides_the_recommendation(tmp_path, aim, capsys):
    assert rule(swept(tmp_path / "alone", f"aim={aim}").recommended) == "threshold"
    front = swept(tmp_path / "loaded", f"aim={aim}", "load.clients=16", "price_per_hour=3.6")
    point, taken = front.recommended, seconds("eb", 16)
    assert rule(point) == "eb"
    assert (point.latency_s, point.under_load.p95_s) == pytest.approx((seconds("eb"), taken))
    assert point.under_load.cost_per_million_tokens == pytest.approx(1000 / (160 / taken))
    assert [level.clients for level in point.under_load.curve] == [1, 4, 16, 32]
    assert front.baseline.changed == 0 < point.changed < 1
    print_front(front)
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("changed", "cost/M tokens", "5.6 times as fast as the baseline at 16")
    )


@pytest.mark.parametrize("limit", ["latency_p95: {max: 0.1}", "first_token_p95: {max: 0.05}"])
def test_a_constraint_that_holds_alone_can_break_under_load(tmp_path, limit):
    front = swept(tmp_path, "load.clients=16", f"constraints={{{limit}}}")
    assert front.recommended.trial == front.baseline.trial
    assert all(point.broken_constraints for point in front.points)


def test_a_rate_that_cannot_be_held_is_reported_with_the_replicas_that_it_needs(tmp_path):
    front = swept(tmp_path, "load.rate=400")
    loaded = front.recommended.under_load
    # 32 clients get 154 requests a second from `eb`.
    assert (rule(front.recommended), loaded.held, loaded.replicas) == ("eb", False, 3)
    assert loaded.requests_per_s == pytest.approx(400 / 3)
    assert any("cannot be held" in warning for warning in front.warnings)
    front = swept(tmp_path, "load={rate: 400, replicas: 3}")
    assert front.recommended.under_load.held
    assert not front.baseline.under_load.held
    assert not any("cannot be held" in warning for warning in front.warnings)


def test_the_estimate_rises_with_the_rate_and_keeps_its_order_past_saturation():
    batched = CostModel({"passes": 0.01 / 16, "rows": 1e-4})
    works = [[Work(steps=8, passes=8, rows=rows)] for rows in (40, 80)]
    estimates = [
        [
            LoadedCostModel(
                {"passes": 0.01, "rows": 1e-4}, batched, 16, Load(rate=rate, overhead_ms=0)
            ).estimate(work)[0]
            for work in works
        ]
        for rate in (1e-6, 125, 1e4)
    ]
    assert [row[0] for row in estimates[:2]] == pytest.approx([0.084, 0.168])
    assert all(light < heavy for light, heavy in estimates)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["load={clients: 4, rate: 2}"], "either `clients` or `rate`"),
        (["load={clients: 4, replicas: 2}"], "load.replicas: goes with `rate`"),
        (["load.clients=4", "concurrency=8"], "differs from the 4"),
        (["price_per_hour=2"], "Give a `load`"),
        (["constraints.latency_p99.max=2"], "Give a `load`"),
        (["load.rate=1", "constraints.cost_per_million_tokens.max=2"], "`price_per_hour`"),
        (["load.rate=1", "objectives=[quality, latency_p99]"], "Make it a constraint"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        read_spec(SPEC, overrides)
