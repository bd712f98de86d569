import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront_workloads.rules.asrd import probe_directions
from tests.models import backbone, decode
from tests.rules.bench import PROMPT, blank_canvas, distributions, logits, path, readout, started, watch

EAGER = {"name": "asrd", "tau": 0.85, "k": 2, "cache_size": 3, "gamma_max": 0.6, "beta": 1.0, "rho": 2}


def embedding(token, model="llada"):
    return backbone(model).embed(np.array([token]))[0].astype(np.float64)


def after_two_steps(**given):
    """Token 10 has become the one anchor, 21 is pending at position 1, and positions 2 and 3 are masked."""
    canvas = blank_canvas(4)
    rule = started({"name": "asrd", "gamma_max": 0.5, "beta": 2.0, **given}, canvas)
    for best, confidence in (
        ([10, 20, 30, 40], [0.9, 0.1, 0.1, 0.1]),
        ([10, 21, 30, 41], [0.9, 0.8, 0.1, 0.1]),
    ):
        seen = readout(token=best, best=best, confidence=confidence, entropy=[0.1, 0.2, 1.0, 4.0])
        move = rule.step(canvas, seen)
        canvas.write(move.commit, seen.token[move.commit])
    return canvas, rule


def test_a_worked_step():
    canvas, rule = after_two_steps()
    z, e, mask = embedding(10), embedding(21), embedding(canvas.mask_id)
    low, high = 0.5 * 1.0 / math.log(160), 0.5 * 4.0 / math.log(160)
    positions, vectors = rule.look(canvas).embeddings
    assert positions.tolist() == [2, 3, 1]
    expected = [(1 - low) * mask + low * z, (1 - high) * mask + high * z, e + 2 * (z - z @ e / (e @ e) * e)]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    assert rule.settled(canvas) == 1

    # The probe topples 21. Token 30 has been on top for three steps, so it is final as soon as it is drafted.
    best = [-1, 22, 30, 42]
    move = rule.step(canvas, readout(token=best, best=best, confidence=[0, 1, 0.75, 0.6], entropy=[1.0] * 4))
    assert (move.commit.tolist(), move.revoke.tolist()) == ([2], [1])
    assert (canvas.counts["promoted"], canvas.counts["revoked"]) == (2, 1)


@pytest.mark.parametrize(("off", "edited"), [({"guide": False}, [1]), ({"verify": False}, [2, 3])])
def test_either_half_can_be_switched_off(off, edited):
    canvas, rule = after_two_steps(**off)
    assert rule.look(canvas).embeddings[0].tolist() == edited
    counts = decode("llada", PROMPT, {**EAGER, **off}, block=8).counts
    assert counts.keys() - {"fallbacks"} == set(rule.expected_mechanisms) != set(rule.mechanisms)


def decode_by_the_book(model, length, block, *, name, tau, k, cache_size, gamma_max, beta, rho):
    """The method once more, position by position and without the engine."""
    info = backbone(model).info
    ids, cache, steps = PROMPT + [info.mask_id] * length, [], 0
    for first in range(len(PROMPT), len(ids), block):
        pending, top, entropy, streak, revoked = set(), {}, {}, Counter(), Counter()
        while masks := [i for i in range(first, first + block) if ids[i] == info.mask_id]:
            fed = [embedding(token, model) for token in ids]
            if cache:
                z = np.mean([embedding(token, model) for token in cache], 0)
                for i in masks:
                    gamma = gamma_max * entropy.get(i, 0) / math.log(info.vocab_size)
                    fed[i] = (1 - gamma) * fed[i] + gamma * z
                for i in pending:
                    fed[i] = fed[i] + beta * (z - z @ fed[i] / (fed[i] @ fed[i]) * fed[i])
            p = distributions(model, logits(model, ids, embeddings=(np.arange(len(ids)), np.float32(fed))))
            for i in [*masks, *pending]:
                streak[i] = streak[i] + 1 if top.get(i) == p[i].argmax() else 1
                top[i], entropy[i] = int(p[i].argmax()), -sum(x * math.log(x) for x in p[i] if x)
            for i in [i for i in pending if cache and top[i] != ids[i]]:
                ids[i], streak[i], revoked[i] = info.mask_id, 0, revoked[i] + 1
                pending.remove(i)
            for i in [i for i in masks if p[i].max() >= tau] or [max(masks, key=lambda i: p[i].max())]:
                ids[i] = top[i]
                pending.add(i)
            for i in sorted(pending):
                if promoted := ids[i] == top[i] and streak[i] >= k:
                    cache = [*cache, ids[i]][-cache_size:]
                if promoted or revoked[i] >= rho:
                    pending.remove(i)
            steps += 1
    return ids[len(PROMPT) :], steps


@pytest.mark.parametrize(("model", "given"), [("llada", {}), ("dream", {"k": 3, "rho": 1})])
def test_a_whole_decode_agrees_with_a_plain_implementation(model, given):
    decoded = decode(model, PROMPT, EAGER | given, block=8)
    assert decoded.counts["revoked"] > 0
    assert decoded.counts["promoted"] > EAGER["cache_size"]
    assert (decoded.ids, decoded.passes) == decode_by_the_book(model, 16, 8, **EAGER | given)


@given(st.integers(0, 1000))
def test_the_probes_lie_across_along_and_anywhere(seed):
    rng = np.random.default_rng(seed)
    centroid, *tokens = rng.standard_normal((4, 8), np.float32)
    across, along, noise = (
        probe_directions(probe, centroid, np.array(tokens), rng)
        for probe in ("orthogonal", "parallel", "random")
    )
    np.testing.assert_allclose((across * tokens).sum(1), 0, atol=1e-5)
    np.testing.assert_allclose(across + along, [centroid] * 3, atol=1e-5)
    assert all(
        np.linalg.matrix_rank([a, token], tol=1e-4) == 1 for a, token in zip(along, tokens, strict=True)
    )
    np.testing.assert_allclose(np.linalg.norm(noise, axis=1), np.linalg.norm(across, axis=1), rtol=1e-5)
    assert not np.allclose(noise, across)


def test_the_mix_and_the_cache_keep_their_bounds_and_final_tokens_stay():
    final, shares = {}, []
    for job in watch("llada", EAGER, block=8):
        canvas, rule = job.decode.canvas, job.decode._rule
        assert len(rule._anchors) <= EAGER["cache_size"]
        assert all(canvas.ids[position] == token for position, token in final.items())
        final |= {i: canvas.ids[i] for i in canvas.visible_in(canvas.generated) if i not in rule._pending}
        if job.outcome is None and job.query.look.embeddings:
            mask = embedding(canvas.mask_id)
            way = np.mean([embedding(token) for token in rule._anchors], 0) - mask
            edits = zip(*job.query.look.embeddings, strict=True)
            shares += [(vector - mask) @ way / (way @ way) for i, vector in edits if i in canvas.masked]
    assert 0 <= min(shares) < max(shares) <= EAGER["gamma_max"]


@pytest.mark.parametrize("rho", [0, 1, 3])
def test_a_position_is_revoked_at_most_rho_times(rho):
    decoded = decode("llada", PROMPT, {**EAGER, "tau": 1.1, "beta": 50, "rho": rho}, length=8)
    assert decoded.steps == 8 + decoded.counts.get("revoked", 0) <= (1 + rho) * 8
    assert ("revoked" in decoded.counts) == (rho > 0)


def test_without_the_mix_and_with_instant_promotion_it_is_the_threshold():
    rule = {**EAGER, "gamma_max": 0, "k": 1, "tau": 0.7}
    assert path("llada", rule, block=8) == path("llada", {"name": "threshold", "tau": 0.7}, block=8)


def test_unedited_embeddings_give_the_logits_of_the_ids():
    unedited = (np.arange(len(PROMPT)), backbone("llada").embed(np.array(PROMPT)))
    np.testing.assert_array_equal(logits("llada", PROMPT, embeddings=unedited), logits("llada", PROMPT))


def test_a_draft_is_capped_at_its_most_confident_positions():
    steps = decode("llada", PROMPT, {"name": "asrd", "tau": 0, "max_draft": 3, "verify": False}).commit_steps
    assert [steps.count(step) for step in range(6)] == [3, 3, 3, 3, 3, 1]
    first = decode("llada", PROMPT, {"name": "quota", "per_step": 3}).commit_steps
    assert [step == 0 for step in steps] == [step == 0 for step in first]
