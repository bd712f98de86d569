"""Guesses save calls, and change nothing else."""

from dataclasses import replace
from random import Random

import pytest

from maskfront import plugins
from maskfront.engine.budget import footprint
from maskfront.engine.engine import Engine
from maskfront.methods import FittedRule
from tests.models import MASKED_RULES, backbone, decode, request

PROMPT = [33, 44, 28, 37, 26]
RULES = [name for name in MASKED_RULES if not issubclass(plugins.load("rules", name), FittedRule)]
GUIDANCE = [None, None, {"name": "cfg", "omega": 0.5}, {"name": "focore", "k": 2}]


def speculating(one, guesses, **changes):
    return replace(one, recipe=one.recipe.speculating(guesses), **changes)


def outcome(decoded):
    return decoded.ids, decoded.commit_steps, decoded.steps, decoded.passes, decoded.counts


def draw_requests(model, rng, rules, draws):
    """For each rule, a few of the recipes that the model can run."""
    info, requests = backbone(model).info, []
    for rule in rules:
        drawn = [
            request(
                PROMPT[: rng.randint(2, 5)],
                rule,
                guidance=rng.choice(GUIDANCE),
                cache="none" if info.has_exact_cache else rng.choice(["none", "prefix", "dual"]),
                suffix=rng.choice([None, None, {"name": "dpad", "window": 6}]),
                length=rng.randint(7, 12),
                block=rng.choice([4, 6, 12]),
                temperature=rng.choice([0, 0, 0.7]),
                stop_at_eos=rng.random() < 0.5,
            )
            for _ in range(20)
        ]
        requests += [one for one in drawn if not one.recipe.conflict(info)][:draws]
    return requests


@pytest.mark.parametrize("model", ["llada", "dream", "mdlm", "sedd", "sdar", "llada2", "nemotron"])
def test_any_recipe_decodes_alike_with_any_number_of_guesses(model):
    rng = Random(model)
    requests = draw_requests(model, rng, [*RULES, "edit", "self_speculate"], 2)
    guessing = [speculating(one, rng.choice([1, 3, 7])) for one in requests]
    plain = list(Engine(backbone(model)).decode(requests))
    fast = list(Engine(backbone(model), memo_bytes=rng.choice([0, 1 << 24])).decode(guessing))
    for one, before, after in zip(guessing, plain, fast, strict=True):
        assert outcome(after) == outcome(before), one.recipe.key
        assert after.calls <= before.calls, one.recipe.key
    assert sum(one.calls for one in fast) < sum(one.calls for one in plain)


@pytest.mark.parametrize(
    ("model", "recipe"),
    [
        ("llada", {}),
        ("llada", {"cache": "dual", "block": 8}),
        ("dream", {"cache": "prefix", "block": 8, "guidance": {"name": "cfg", "omega": 0.5}}),
        ("tiny", {"guidance": "focore"}),
        ("sdar", {"block": 8}),
    ],
    ids=str,
)
def test_the_counts_are_what_the_model_was_given(model, recipe, monkeypatch):
    engine, batches = Engine(backbone(model)), []
    run = engine.backbone.run
    monkeypatch.setattr(engine.backbone, "run", lambda feeds: batches.append(feeds) or run(feeds))
    (plain,) = engine.decode([replace(request(PROMPT, "quota", **recipe), share_prefix=False)])
    assert plain.calls == len(batches)
    batches.clear()
    (fast,) = engine.decode([replace(request(PROMPT, "quota", speculate=3, **recipe), share_prefix=False)])
    assert fast.calls == len(batches) < plain.calls
    assert fast.work.rows == sum(len(feed.ids) for feeds in batches for feed in feeds)
    assert max(map(len, batches)) <= 4 * (2 if "guidance" in recipe else 1)


def test_guesses_share_the_cache():
    engine = Engine(backbone("llada"))
    job = engine.submit(request(PROMPT, "quota", cache="dual", block=8, speculate=3))
    engine.step()
    assert [len(guess.feed.ids) for guess in job.query.guesses] == [8, 8, 8]
    assert {guess.filler for guess in job.query.guesses} == {job.query.mix.main.filler}


def test_guesses_on_a_long_shared_prefix_do_not_overwrite_each_other():
    prompt = [Random(place).randrange(20, 60) for place in range(300)]
    model = backbone("sdar")
    model = type(model)(replace(model.description, info=replace(model.info, max_length=512)), model.network)
    plain = [request([*prompt, last], "quota", block=8) for last in (21, 22)]
    decodes = list(Engine(model).decode([*plain, *(speculating(one, 3) for one in plain)]))
    assert [outcome(one) for one in decodes[2:]] == [outcome(one) for one in decodes[:2]]


@pytest.mark.parametrize(("decodes", "guesses"), [(1, 3), (2, 1), (3, 0)])
def test_a_served_request_drops_its_guesses_as_the_batch_fills(decodes, guesses):
    engine = Engine(backbone("llada"))
    served = speculating(request(PROMPT, "quota"), 3, drops_guesses=True)
    jobs = [engine.submit(served) for _ in range(decodes)]
    engine.step()
    assert [len(job.query.guesses) for job in jobs] == [guesses] * decodes
    while engine.busy:
        engine.step()
    assert outcome(jobs[0].result()) == outcome(decode("llada", PROMPT, "quota"))


@pytest.mark.parametrize("model", ["llada", "sdar"])
def test_guesses_that_are_dropped_take_no_room_in_the_batch(model):
    plain = request(PROMPT, "quota")
    engine = Engine(backbone(model), memory_bytes=8 * footprint(backbone(model), plain))
    for _ in range(6):
        engine.submit(speculating(plain, 7, drops_guesses=True))
    engine.step()
    assert len(engine.running) == 6


def test_a_watcher_sees_the_steps_that_were_skipped():
    frames = {0: [], 3: []}
    for guesses, seen in frames.items():
        Engine(backbone("llada")).watch(request(PROMPT, "quota", speculate=guesses), seen.append)
    assert frames[3] == frames[0]
    assert len(frames[0]) == 16
