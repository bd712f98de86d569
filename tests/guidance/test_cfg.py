import pytest

from tests.models import backbone, decode
from tests.rules.bench import PROMPT, distributions, logits, path

RULE = {"name": "quota", "per_step": 4}


@pytest.mark.parametrize(("prompt", "omega"), [(PROMPT, 0), ([], 2)], ids=["no strength", "no prompt"])
def test_with_nothing_to_contrast_it_is_plain_decoding(prompt, omega):
    guidance = {"name": "cfg", "omega": omega}
    assert path("llada", RULE, prompt, guidance=guidance) == path("llada", RULE, prompt)


@pytest.mark.parametrize("cache", ["none", "prefix", "dual"])
def test_a_step_takes_two_passes(cache):
    decoded = decode("llada", PROMPT, RULE, guidance={"name": "cfg", "omega": 1}, block=8, cache=cache)
    assert (decoded.steps, decoded.passes) == (4, 8)


@pytest.mark.parametrize("model", ["llada", "dream"])
def test_proposals_come_from_the_guided_logits(model):
    masks = [backbone(model).info.mask_id] * 16
    seeing, blind = logits(model, PROMPT + masks), logits(model, masks[: len(PROMPT)] + masks)
    expected = distributions(model, seeing + 1.5 * (seeing - blind)).argmax(1)[len(PROMPT) :].tolist()
    at_once = {"name": "quota", "steps": 1}
    guided = decode(model, PROMPT, at_once, guidance={"name": "cfg", "omega": 1.5})
    assert guided.ids == expected != decode(model, PROMPT, at_once).ids
