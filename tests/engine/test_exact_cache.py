"""A block model's own cache, and the prefixes that decodes share, change no token and no counted work."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from maskfront.backbones import shared_prefix
from maskfront.engine import kv_cache
from maskfront.engine.engine import Engine
from maskfront.engine.kv_cache import BlockPass
from maskfront.engine.timing import calibrate, time_alone
from maskfront.evaluation.cost_model import CostModel
from tests.models import DEVICE, backbone, request
from tests.steering.parts import random_part

MODELS = ["sdar", "llada2", "nemotron", "diffusion_gemma"]
RULES = {model: {"name": "threshold", "tau": 0.6} for model in MODELS} | {
    "diffusion_gemma": {"name": "renoise", "steps": 3, "noise_seed": 0}
}
SHOTS = np.random.default_rng(0).integers(12, 99, size=100).tolist()
METHODS = {
    "attention": {"rule": {"name": "axon", "gate": "pace", "interventions": 2}},
    "embeddings": {"rule": {"name": "asrd", "tau": 0.4, "k": 1, "beta": 1}},
    "appendix": {"rule": {"name": "wino", "tau": 0.2}},
    "drift": {"rule": {"name": "klass", "tau": 0.2, "epsilon": 0.1, "history": 1}},
    "rewrites": {"rule": {"name": "edit", "tau": 0.5, "tau_edit": 0.1, "post_steps": 2}},
    "hidden prompt": {"rule": "quota", "guidance": {"name": "cfg", "omega": 1}},
    "hidden tokens": {"rule": "quota", "guidance": {"name": "focore", "omega": 1, "k": 1}},
    "nudge": {"rule": "quota", "steering": {"attributes": {"tone": "warm"}, "schedule": "uniform"}},
}


def uncached_feed(self, net):
    """The whole sequence in every pass, under a mask that is spelt out."""
    feed, count = self.feed, len(self.context)
    rows, number = len(feed.ids), np.arange(count) // self.cache.block
    own = np.tri(rows, dtype=bool) if self.shifted else np.ones((rows, rows), bool)
    allowed = np.block(
        [
            [number[:, None] >= number, np.zeros((count, rows), bool)],
            [np.ones((rows, count), bool), own if feed.allowed is None else feed.allowed],
        ]
    )
    return replace(
        feed,
        ids=np.concatenate([self.context, feed.ids]),
        positions=np.concatenate([np.arange(count), feed.positions]),
        allowed=allowed,
        horizons=None,
        stored=None,
        context_rows=count,
        embeddings=feed.embeddings and (count + feed.embeddings[0], feed.embeddings[1]),
        nudge=feed.nudge and (feed.nudge[0], count + np.arange(rows)[feed.nudge[1]], feed.nudge[2]),
    )


def outcomes(engine, requests):
    return [
        (one.ids, one.commit_steps, one.counts, replace(one.work, rule_s=0))
        for one in engine.decode(requests)
    ]


def few_shot(model, count=6, **recipe):
    recipe = {"block": 8, "length": 8, **recipe}
    return [
        request([*SHOTS, 20 + item, *range(30, 30 + item)], RULES[model], **recipe) for item in range(count)
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", ["sdar", "nemotron"])
def test_the_cache_gives_what_feeding_everything_does(model, method, monkeypatch):
    net = backbone(model)
    requests = [
        replace(request(SHOTS[:size], block=block, **METHODS[method]), steering_part=random_part(net.info))
        for size, block in [(3, 4), (8, 8), (37, 6), (70, 6)]
    ]
    cached = outcomes(Engine(net, memo_bytes=1 << 20), requests)
    monkeypatch.setattr(BlockPass, "full_feed", uncached_feed)
    assert cached == outcomes(Engine(net), [replace(one, share_prefix=False) for one in requests])


@pytest.mark.parametrize("model", MODELS)
def test_a_long_prompt_is_computed_in_pieces(model, monkeypatch):
    whole = outcomes(Engine(backbone(model)), few_shot(model, 2))
    monkeypatch.setattr(kv_cache, "PREFILL_ROWS", 20)
    assert outcomes(Engine(backbone(model)), few_shot(model, 2)) == whole


@pytest.mark.parametrize("model", MODELS)
def test_a_prefix_is_computed_once_and_counted_for_each_request(model):
    requests, alone, shared = few_shot(model), Engine(backbone(model)), Engine(backbone(model))
    expected = outcomes(alone, [replace(one, share_prefix=False) for one in requests])
    assert alone.rows_run == sum(work.rows for *_, work in expected)
    assert outcomes(shared, requests) == expected
    assert alone.rows_run - shared.rows_run == 96 * (len(requests) - 1)
    before = shared.rows_run
    assert outcomes(shared, requests) == expected
    assert alone.rows_run - (shared.rows_run - before) == 96 * len(requests)


@pytest.fixture
def prefixes_read(monkeypatch):
    """The number of sequences and of tokens of each shared prefix that attention reads once."""
    if DEVICE != "cpu":
        pytest.skip("only a CPU reads a prefix once")
    seen, attend = set(), shared_prefix.SharedPrefix.attend

    def recording(self, *arguments):
        seen.add((len(self.sequences), self.length))
        return attend(self, *arguments)

    monkeypatch.setattr(shared_prefix, "_LEAST_TOKENS", 16)
    monkeypatch.setattr(shared_prefix.SharedPrefix, "attend", recording)
    return seen


@pytest.mark.parametrize(
    ("model", "recipe"),
    [(model, {"rule": RULES[model]}) for model in MODELS] + [("sdar", recipe) for recipe in METHODS.values()],
)
def test_attending_to_a_shared_prefix_once_changes_nothing(model, recipe, prefixes_read):
    net = backbone(model)
    prompts = [SHOTS[:43], SHOTS[:43], [*SHOTS[:38], *range(20, 31)], SHOTS[1:40]]
    requests = [
        replace(request(prompt, block=block, length=8, **recipe), steering_part=random_part(net.info))
        for prompt in prompts
        for block in (4, 6)
    ]
    alone = outcomes(Engine(net), [replace(one, share_prefix=False) for one in requests])
    assert not prefixes_read
    assert outcomes(Engine(net), requests) == alone
    assert prefixes_read


def test_a_shared_prefix_ends_before_the_block_in_which_prompts_differ(prefixes_read):
    def features(share_prefix):
        engine = Engine(backbone("sdar"))
        for last in (20, 21, 22):
            engine.submit(
                replace(request([*SHOTS[:38], last, *SHOTS[:9]], "quota", block=4), share_prefix=share_prefix)
            )
        for _ in range(4):
            engine.step()
        passes = [job.query.mix.main for job in engine._running]
        engine.step()
        return [one.output.features for one in passes]

    torch.testing.assert_close(features(True), features(False), atol=2e-5, rtol=0)
    assert prefixes_read == {(3, 36)}


def test_only_a_model_whose_prompt_is_causal_shares_it_between_block_sizes():
    for model, saved in (("sdar", 0), ("nemotron", 96)):
        engine = Engine(backbone(model))
        decodes = list(engine.decode([*few_shot(model, 1, block=4), *few_shot(model, 1, block=8)]))
        assert sum(one.work.rows for one in decodes) - engine.rows_run == saved


@settings(max_examples=10)
@given(
    st.sampled_from(["sdar", "nemotron"]),
    st.integers(1, 1 << 21),
    st.lists(
        st.tuples(st.integers(1, 100), st.integers(12, 14), st.sampled_from([3, 4])), min_size=2, max_size=5
    ),
)
def test_any_budget_is_kept_and_changes_nothing(model, memory_bytes, items):
    requests = [
        request([*SHOTS[:size], last, *SHOTS[:40]], RULES[model], block=block, length=4)
        for size, last, block in items
    ]
    engine = Engine(backbone(model), memory_bytes=memory_bytes)
    jobs = [engine.submit(one) for one in requests]
    while engine.busy:
        running = engine.step() + engine._running
        assert engine.prefixes.bytes <= max(0, memory_bytes - sum(job.footprint for job in running))
    alone = Engine(backbone(model)).decode(replace(one, share_prefix=False) for one in requests)
    assert [job.result().ids for job in jobs] == [one.ids for one in alone]


def test_a_cache_is_no_larger_than_its_footprint_says():
    engine = Engine(backbone("sdar"))
    job = engine.submit(few_shot("sdar")[0])
    engine.step()
    assert 0 < job.query.mix.main.cache.slab.pieces[0].nbytes < job.footprint


def test_a_timed_request_pays_for_its_whole_prompt():
    engine, requests = Engine(backbone("sdar")), few_shot("sdar", 2)
    rows, before = sum(one.work.rows for one in engine.decode(requests)), engine.rows_run
    time_alone(engine, requests)
    assert engine.rows_run - before == rows


@pytest.mark.parametrize("model", MODELS)
def test_the_work_of_a_block_model_gets_prices(model, monkeypatch):
    monkeypatch.setattr("maskfront.engine.timing._CALIBRATION_S", 0)
    samples = calibrate(Engine(backbone(model)), [SHOTS[:20], SHOTS], 32)
    assert (
        np.linalg.matrix_rank([[work.passes, work.rows, work.pairs, work.head_rows] for work, _ in samples])
        == 4
    )
    assert (CostModel.fit(samples).estimate([work for work, _ in samples]) > 0).all()
