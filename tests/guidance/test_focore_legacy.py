"""FoCore as release 0.1.0 had it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.methods import Look
from maskfront_workloads.guidance.focore import FoCore, Top, jensen_shannon
from tests.models import backbone, decode
from tests.rules.bench import PROMPT, blank_canvas, distributions, logits, path, readout

RULE = {"name": "quota", "per_step": 2}


def divergence(p, q):
    """Jensen-Shannon by its definition, of two mappings from tokens to weights."""
    p, q = ({token: weight / sum(side.values()) for token, weight in side.items()} for side in (p, q))
    middle = {token: (p.get(token, 0) + q.get(token, 0)) / 2 for token in p | q}
    return sum(x * math.log(x / middle[token]) / 2 for side in (p, q) for token, x in side.items() if x)


def top_of(rows):
    return Top(
        np.array([list(row) for row in rows]), np.array([list(row.values()) for row in rows], np.float32)
    )


truncated = st.dictionaries(st.integers(0, 5), st.integers(0, 9), min_size=3, max_size=3).filter(
    lambda weights: any(weights.values())
)


@given(st.lists(st.tuples(truncated, truncated), min_size=1, max_size=3))
def test_the_divergence_is_jensen_shannon_bounded_and_symmetric(pairs):
    first, second = map(top_of, zip(*pairs, strict=True))
    measured = jensen_shannon(first, second)
    np.testing.assert_allclose(measured, [divergence(p, q) for p, q in pairs], atol=1e-12)
    np.testing.assert_allclose(measured, jensen_shannon(second, first), atol=1e-12)
    np.testing.assert_allclose(jensen_shannon(first, first), 0, atol=1e-12)
    assert ((measured >= 0) & (measured <= math.log(2))).all()


@pytest.mark.parametrize(
    ("freeze", "instability", "hidden"), [(False, [0.25, 0.375, 0.5], 2), (True, [0, 0, 0.5], 1)]
)
def test_a_worked_step(freeze, instability, hidden):
    # Between even pairs of tokens the divergence is 0 if both are shared, ln 2 / 2 if one is, else ln 2.
    canvas = blank_canvas(3, prompt=[7])
    guidance = FoCore(omega=0.5, k=1, k_js=2, decay=0.75, freeze=freeze).begin(canvas)

    def second_look(*tokens):
        looks = guidance.guide(canvas, Look(canvas.masked))
        assert next(looks).rows.tolist() == [1, 2, 3]
        return looks.send(readout(top_ids=[(-1, -1), *tokens], top_probabilities=np.full((4, 2), 0.3)))

    assert second_look((1, 2), (1, 2), (1, 2)).contrast is None
    canvas.write(np.array([1, 2]), 9)
    second_look((1, 2), (1, 3), (1, 3))
    positions, omega = second_look((5, 6), (3, 1), (3, 4)).contrast
    np.testing.assert_allclose(canvas.shared["instability"][1:] / math.log(2), instability, atol=1e-12)
    assert (positions.tolist(), omega) == ([hidden], 0.5)


def decode_by_the_book(model, length, block, *, name, omega, k, k_js, decay, freeze):
    """Two commits a step under FoCore, position by position and without the engine."""
    mask = backbone(model).info.mask_id
    ids, before, instability = PROMPT + [mask] * length, {}, {}
    generated = range(len(PROMPT), len(ids))
    for first in generated[::block]:
        while masks := [i for i in range(first, first + block) if ids[i] == mask]:
            plain = logits(model, ids)
            p = distributions(model, plain)
            for i in generated:
                now = {token: p[i, token] for token in np.argsort(-p[i])[:k_js]}
                if i in before:
                    change = divergence(now, before[i])
                    instability[i] = decay * instability.get(i, change) + (1 - decay) * change
                before[i] = now
            dense = sorted((i for i in instability if ids[i] != mask), key=lambda i: -instability[i])[:k]
            hiding = logits(model, [mask if i in dense else token for i, token in enumerate(ids)])
            p = distributions(model, plain + omega * (plain - hiding))
            for i in sorted(masks, key=lambda i: -p[i].max())[:2]:
                ids[i] = int(p[i].argmax())
    return ids[len(PROMPT) :]


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_a_whole_decode_agrees_with_a_plain_implementation(model):
    guidance = {"name": "focore", "omega": 1.0, "k": 3, "k_js": 8, "decay": 0.6, "freeze": False}
    guided = decode(model, PROMPT, RULE, guidance=guidance, block=8)
    assert guided.ids == decode_by_the_book(model, 16, 8, **guidance) != path(model, RULE, block=8)[0]
