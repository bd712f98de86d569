"""Continuous batching, the memory budget, the memo, and sampling that does not depend on the batch."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import maskfront
from maskfront.backbones.feed import Feed
from maskfront.engine.budget import footprint
from maskfront.engine.engine import Engine
from maskfront.engine.service import EngineService
from maskfront.engine.timing import time_alone
from maskfront.engine.traffic import Traffic, run_traffic
from maskfront.errors import UserError
from tests.models import DEVICE, GOLDEN, backbone, decode, request

PROMPT = [5, 17, 99, 3]


@pytest.fixture
def batch_sizes(monkeypatch):
    net, sizes = backbone("llada"), []
    run = net.run
    monkeypatch.setattr(net, "run", lambda feeds: (sizes.append(len(feeds)), run(feeds))[1])
    return sizes


def threshold(tau, prompt=PROMPT, **recipe):
    return request(prompt, {"name": "threshold", "tau": tau}, **recipe)


def test_a_late_request_joins_the_running_batch(batch_sizes):
    engine = Engine(backbone("llada"))
    engine.submit(request(PROMPT, "quota", length=4))
    engine.step()
    engine.submit(request(PROMPT[:2], "quota", length=2))
    while engine.busy:
        engine.step()
    assert batch_sizes == [1, 2, 2, 1]


@pytest.mark.parametrize(("room", "widest"), [(0.5, 1), (3, 3), (100, 7)])
def test_the_memory_budget_bounds_the_batch(batch_sizes, room, widest):
    one = request(PROMPT, "quota", length=4)
    engine = Engine(backbone("llada"), memory_bytes=int(room * footprint(backbone("llada"), one)))
    assert len(list(engine.decode([one] * 7))) == 7
    assert max(batch_sizes) == widest


def test_running_out_of_memory_shrinks_the_batch(monkeypatch):
    net, expected = backbone("llada"), decode("llada", PROMPT, "quota").ids
    run = net.run

    def small_device(feeds):
        if len(feeds) > 2:
            raise torch.OutOfMemoryError("no room")
        return run(feeds)

    monkeypatch.setattr(net, "run", small_device)
    assert [one.ids for one in Engine(net).decode([request(PROMPT, "quota")] * 7)] == [expected] * 7


def test_the_head_runs_only_on_rows_that_are_read(monkeypatch):
    net, rows = backbone("llada"), []
    logits = net.logits
    monkeypatch.setattr(net, "logits", lambda features: (rows.append(len(features)), logits(features))[1])
    decode("llada", PROMPT, "quota", length=6, block=3, guidance={"name": "cfg", "omega": 1})
    assert rows == [3, 2, 1, 3, 2, 1]


def test_equal_passes_in_flight_run_once_and_count_in_full():
    engine = Engine(backbone("llada"), memo_bytes=1 << 24)
    results = list(engine.decode([threshold(0.9)] * 5))
    assert {one.passes for one in results} == {engine.passes_run}


def test_the_memo_serves_other_blocks_and_other_signals():
    engine = Engine(backbone("llada"), memo_bytes=1 << 24)
    list(engine.decode([threshold(0.9, block=4)]))
    before = engine.passes_run
    (decoded,) = engine.decode([request(PROMPT, {"name": "quota", "per_step": 16, "order": "entropy"})])
    assert (decoded.passes, engine.passes_run) == (1, before)


@pytest.mark.parametrize("cache", ["prefix", "dual"])
def test_a_cache_that_the_memo_skipped_is_built_at_the_first_miss(cache):
    engine = Engine(backbone("llada"), memo_bytes=1 << 24)
    list(engine.decode([threshold(0.7, block=8)]))
    cached = threshold(0.7, block=8, cache=cache)
    (decoded,) = engine.decode([cached])
    assert engine.memo.hits > 0
    assert decoded.ids == next(Engine(backbone("llada")).decode([cached])).ids


def test_the_memo_keeps_under_its_cap_and_can_be_bypassed():
    engine = Engine(backbone("llada"), memo_bytes=20_000)
    list(engine.decode(threshold(0.9, [token]) for token in range(8)))
    assert 10_000 < engine.memo.bytes <= 20_000
    before = engine.passes_run
    (decoded,) = engine.decode([replace(threshold(0.9, [7]), memo=False)])
    assert engine.passes_run == before + decoded.passes


@pytest.mark.parametrize("rule", ["threshold", {"name": "dream", "top_p": 0.9, "order_temperature": 0.5}])
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(rule):
    requests = [
        request(PROMPT[: 1 + seed % 3], rule, seed=seed, temperature=1 + seed % 2) for seed in range(8)
    ]
    alone = [next(Engine(backbone("llada")).decode([one])).ids for one in requests]
    together = Engine(backbone("llada"), memo_bytes=1 << 24).decode(reversed(requests))
    assert [one.ids for one in together][::-1] == alone
    assert alone[0] != alone[6]


@pytest.mark.parametrize(("rule", "kept"), [("quota", 159), ({"name": "dream", "top_k": 3}, 3)])
def test_samples_follow_the_tempered_distribution(rule, kept):
    net, draws = backbone("llada"), 2000
    (out,) = net.run([Feed(np.array([*PROMPT, net.info.mask_id]), np.arange(5))])
    logits = net.logits(out.features)[-1].cpu().clone() / 3
    logits[net.info.mask_id] = -torch.inf
    logits[logits < logits.topk(kept).values[-1]] = -torch.inf
    requests = (request(PROMPT, rule, seed=seed, length=1, temperature=3) for seed in range(draws))
    counts = Counter(one.ids[0] for one in Engine(net).decode(requests))
    for token, chance in enumerate(logits.softmax(0).tolist()):
        assert abs(counts[token] - draws * chance) <= 4.5 * (draws * chance) ** 0.5 + 2 * (chance > 0)


def test_the_service_batches_across_threads_and_outlives_a_bad_request():
    service = EngineService(Engine(backbone("llada")))
    with pytest.raises(UserError):
        service.submit(threshold(0.9, [999])).result(30)
    with ThreadPoolExecutor(4) as callers:
        results = list(
            callers.map(lambda token: service.submit(threshold(0.9, [token])).result(30), range(8))
        )
    assert [one.ids for one in results] == [decode("llada", [token], "threshold").ids for token in range(8)]
    assert service.alone(lambda engine: engine.busy).result(30) is False


def test_timings_bypass_the_memo_and_hold_their_concurrency(batch_sizes):
    engine = Engine(backbone("llada"), memo_bytes=1 << 24)
    requests = [request(PROMPT, "quota", length=3)] * 2
    assert [tokens for _, tokens in time_alone(engine, requests)] == [3, 3]
    assert batch_sizes == [1] * 6
    batch_sizes.clear()
    assert run_traffic(engine, requests, Traffic(8, clients=4)).requests_per_s > 0
    assert set(batch_sizes) == {4}


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU gains from any batch that fits")
@pytest.mark.parametrize(("block", "in_flight"), [(32, 16), (16, 32), (4, 48)])
def test_a_file_of_prompts_is_batched_no_further_than_pays_on_a_processor(block, in_flight, monkeypatch):
    monkeypatch.setattr("maskfront.engine.budget._NARROW", 0)
    model, sizes = maskfront.load(str(GOLDEN / "llada"), device="cpu"), []
    run = model.engine.backbone.run
    monkeypatch.setattr(model.engine.backbone, "run", lambda feeds: sizes.append(len(feeds)) or run(feeds))
    recipe = {"rule": {"name": "quota", "per_step": 32}, "length": 32, "block": block, "cache": "dual"}
    assert len(list(model.generate_many(model.request([5, number], recipe) for number in range(48)))) == 48
    assert max(sizes) == in_flight
