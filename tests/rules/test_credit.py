import numpy as np
import pytest

from tests.models import backbone, decode
from tests.rules.bench import PROMPT, distributions, logits, path


def decode_by_the_book(model, block, tau, alpha, beta, gamma):
    """With a credit for every token of the vocabulary, and without the engine."""
    mask = backbone(model).info.mask_id
    ids, replaced = np.array(PROMPT + [mask] * 16), 0
    for first in range(len(PROMPT), len(ids), block):
        credit = np.zeros((len(ids), backbone(model).info.vocab_size))
        while len(masks := first + np.flatnonzero(ids[first : first + block] == mask)):
            raw = logits(model, ids)
            p = distributions(model, raw)
            credit *= beta
            credit[masks, p[masks].argmax(1)] += p[masks].max(1) ** gamma
            assert credit.max() < 1 / (1 - beta) + 1e-9
            fused = distributions(model, raw + alpha * np.log1p(credit))
            chosen = masks[fused[masks].max(1) >= min(tau, fused[masks].max())]
            ids[chosen] = fused[chosen].argmax(1)
            replaced += (ids[chosen] != p[chosen].argmax(1)).sum()
    return ids[len(PROMPT) :].tolist(), replaced


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_a_whole_decode_agrees_with_a_plain_implementation(model):
    replaced = 0
    for values in [(0.9, 0.7, 0.8, 0.2), (0.99, 1.5, 0.95, 0.1), (0.999, 4, 0.9, 1), (0.9, 1, 0, 0.5)]:
        rule = {"name": "credit", **dict(zip(("tau", "alpha", "beta", "gamma"), values, strict=True))}
        ids, count = decode_by_the_book(model, 16, *values)
        assert decode(model, PROMPT, rule).ids == ids
        assert not (count and rule["beta"] == 0)
        replaced += count
    assert replaced, "no earlier step's proposal won, so the test shows too little"


def test_credit_starts_afresh_with_each_block():
    assert (
        decode("llada", PROMPT, "credit", block=4).ids
        == decode_by_the_book("llada", 4, 0.9, 0.7, 0.8, 0.2)[0]
    )


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_without_credit_it_is_threshold_decoding(temperature):
    recipe = {"block": 8, "temperature": temperature}
    rule = {"name": "credit", "tau": 0.6, "alpha": 0}
    assert path("llada", rule, **recipe) == path("llada", {"name": "threshold", "tau": 0.6}, **recipe)


def test_an_earlier_proposal_does_not_replace_a_deferred_end_token():
    texts = ["shuffle CAFE", "countdown 234 to 14", "shuffle BEADFG", "countdown 95 to 45"]
    for prompt in map(backbone("tiny").description.encode, texts):
        credit, threshold = (
            decode("tiny", prompt, rule, defer_eos=True).ids
            for rule in ({"name": "credit", "alpha": 0}, "threshold")
        )
        assert credit == threshold
