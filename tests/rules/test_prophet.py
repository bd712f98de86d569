import pydantic
import pytest

from maskfront.errors import UserError
from tests.models import backbone, decode, request
from tests.rules.bench import PROMPT, path

GAPS = ("gap_early", "gap_mid", "gap_late")
NEVER = {"name": "prophet", **dict.fromkeys(GAPS, float("inf"))}
AT_ONCE = {"name": "prophet", **dict.fromkeys(GAPS, 0)}


@pytest.mark.parametrize("steps", [None, 6])
def test_infinite_bars_are_plain_decoding(steps):
    plain = path("llada", {"name": "quota", "steps": steps}, block=8)
    assert path("llada", {**NEVER, "steps": steps}, block=8) == plain


def test_bars_of_zero_fill_every_block_from_one_pass():
    decoded = decode("llada", PROMPT, AT_ONCE, block=4)
    assert (decoded.passes, decoded.counts) == (1, {"early_exits": 1, "filled_at_exit": 16})


@pytest.mark.parametrize(("bar", "steps"), [("gap_mid", 6), ("gap_late", 11)])
def test_each_bar_takes_over_at_its_third(bar, steps):
    assert decode("llada", PROMPT, {**NEVER, bar: 0}).steps == steps


@pytest.mark.parametrize("rule", [NEVER, AT_ONCE])
def test_a_pinned_cue_survives(rule):
    decoded = decode("llada", PROMPT, {**rule, "cue": [7, 8, 9], "cue_start": 6, "region_start": 10}, block=8)
    assert decoded.ids[6:9] == [7, 8, 9]
    assert decoded.commit_steps[6:9] == [-1] * 3


def test_a_block_takes_all_its_steps_though_a_cue_left_it_fewer_masks():
    decoded = decode("llada", PROMPT, {**NEVER, "cue": [7, 8, 9], "cue_start": 2}, block=8)
    assert min(decoded.commit_steps[8:]) == 8


def test_a_cue_may_be_text():
    model = backbone("tiny").description
    decoded = decode("tiny", model.encode("shuffle CAFE"), {**NEVER, "cue": "FA", "cue_start": 0})
    assert decoded.text.startswith("FA")
    assert decoded.commit_steps[:2] == [-1, -1]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"region_start": 16}, "beyond the length"),
        ({"cue": [7], "cue_start": 16}, "beyond the length"),
        ({"cue": [1000], "cue_start": 0}, "outside the vocabulary"),
        ({"cue": "so", "cue_start": 0}, "no tokenizer"),
    ],
)
def test_a_cue_or_region_that_cannot_work_is_refused(given, complaint):
    with pytest.raises(UserError, match=complaint):
        decode("llada", PROMPT, {"name": "prophet", **given})


def test_a_cue_needs_a_place():
    with pytest.raises(pydantic.ValidationError, match="together"):
        request(PROMPT, {"name": "prophet", "cue": "so"})
