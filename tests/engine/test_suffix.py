"""DPad: the masks that it drops are as good as unseen, and nothing else changes."""

import numpy as np
import pytest

import maskfront
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Recipe
from maskfront_workloads.suffix.dpad import DPad
from tests.models import backbone, decode, request
from tests.rules.bench import PROMPT, distributions, logits, path

THIN = {"name": "dpad", "window": 10, "sigma": 2, "scale": 1.5}
ALL = {"name": "dpad", "window": 64, "sigma": 0, "scale": 3}


def test_a_mask_is_kept_as_often_as_the_bell_curve_says():
    rng = np.random.default_rng(0)
    kept = np.mean([DPad().keep(300, rng) for _ in range(2000)], 0)
    assert kept[0] == pytest.approx(0.8, abs=0.03)
    assert kept[64] == pytest.approx(0.48, abs=0.03)
    assert kept.sum() == pytest.approx(64, abs=1)
    assert not kept[256:].any()


@pytest.mark.parametrize("cache", ["none", "prefix", "dual"])
@pytest.mark.parametrize("rule", ["quota", "klass", "wino", "asrd"])
def test_keeping_every_mask_changes_nothing(rule, cache):
    recipe = {"block": 6, "cache": cache, "temperature": 0.7}
    assert path("llada", rule, suffix=ALL, **recipe) == path("llada", rule, **recipe)


def test_with_one_block_there_is_nothing_to_drop():
    info = backbone("llada").info
    assert Recipe(suffix=THIN, length=16).resolved(info).key == Recipe(length=16).resolved(info).key
    with pytest.warns(UserWarning, match="`suffix` does nothing"):
        maskfront.load("tiny").preset({"suffix": "dpad"})


def test_given_as_a_rule_it_is_pointed_to_its_own_key():
    with pytest.raises(UserError, match=r"as in \{suffix: dpad\}"):
        maskfront.load("tiny").preset("dpad")


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_a_thinned_pass_is_a_full_one_in_which_nothing_attends_to_the_dropped(model):
    engine = Engine(backbone(model))
    job, draws = engine.submit(request(PROMPT, "quota", suffix=THIN, block=4)), {}
    canvas = job.decode.canvas
    engine.step()
    while job.outcome is None:
        ids, masked, fed = canvas.ids.copy(), canvas.masked, job.query.mix.main.feed.positions
        assert draws.setdefault(canvas.block_end, fed.tolist()) == fed.tolist()
        allowed = np.tile(np.isin(np.arange(len(ids)), fed), (len(ids), 1))
        p = distributions(model, logits(model, ids, allowed=allowed))
        best = masked[p[masked].max(1).argmax()]
        engine.step()
        assert canvas.ids[best] == p[best].argmax()
    assert [len(fed) < len(canvas.ids) for fed in draws.values()] == [True, True, True, False]


@pytest.mark.parametrize("cache", ["prefix", "dual"])
def test_a_cache_holds_the_kept_masks_alone(cache):
    engine = Engine(backbone("llada"))
    job = engine.submit(request(PROMPT, "quota", suffix=THIN, block=4, cache=cache))
    engine.step()
    ran = job.query.mix.main
    feed = ran.full_feed(engine.backbone)
    assert len(feed.ids) + len(feed.past) == len(ran.filler.feed.ids) == ran.keys < len(PROMPT) + 16


@pytest.mark.parametrize(
    "rule",
    ["wino", "klass", "asrd", {"name": "axon", "base": "threshold", "first_steps_only": True}],
    ids=str,
)
def test_it_feeds_fewer_rows_under_any_rule_that_keeps_to_the_block(rule):
    thinned, plain = (decode("llada", PROMPT, rule, block=4, suffix=suffix) for suffix in (THIN, None))
    assert thinned.work.rows / thinned.passes < plain.work.rows / plain.passes


def test_the_draw_follows_the_seed():
    rows = [
        decode("llada", PROMPT, "quota", suffix=THIN, block=4, seed=seed).work.rows for seed in (0, 0, 1, 2)
    ]
    assert rows[0] == rows[1]
    assert len(set(rows)) > 1
    assert Recipe(suffix=THIN).is_random


@pytest.mark.parametrize(("model", "rule"), [("llada", "prophet"), ("llada", "saber"), ("sdar", "quota")])
def test_it_is_refused_where_the_dropped_masks_matter_or_are_never_fed(model, rule):
    with pytest.raises(UserError, match="Leave `suffix` out"):
        decode(model, PROMPT, rule, suffix="dpad", block=4)
