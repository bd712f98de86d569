"""Every decode of the block models' authors, reproduced alone, in a ragged batch and through the memo."""

from collections import Counter

import pytest

from maskfront.engine.engine import Engine
from tests.models import backbone, golden_cases, request

pytestmark = pytest.mark.slow

MODELS = ["sdar", "llada2", "nemotron", "diffusion_gemma"]


def request_of(case):
    return request(case["prompt_ids"], **case["recipe"])


def assert_matches(case, decoded):
    name = case["id"]
    assert case["prompt_ids"] + decoded.ids == case["final_ids"], name
    assert decoded.passes == case["forward_passes"], name
    if "accepted" in case:  # A step is a round here, and the last may be cut short.
        gained = Counter(decoded.commit_steps)
        assert [gained[step] for step in range(1, decoded.steps - 1)] == case["accepted"][:-1], name
    elif "canvas_passes" in case:
        ends = sorted(set(decoded.commit_steps) - {-1})
        assert [b - a for a, b in zip([-1, *ends], ends, strict=False)] == case["canvas_passes"], name
    else:
        assert decoded.commit_steps == case["commit_pass"], name
    assert decoded.counts.get("edits") == (case.get("fired", {}).get("edits") or None), name


@pytest.mark.parametrize(
    ("model", "case"),
    [pytest.param(m, case, id=f"{m}/{case['id']}") for m in MODELS for case in golden_cases(m)],
)
def test_alone(model, case):
    (decoded,) = Engine(backbone(model)).decode([request_of(case)])
    assert_matches(case, decoded)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "options",
    [{}, {"memory_bytes": 1 << 20}, {"memo_bytes": 1 << 16, "memory_bytes": 1 << 20}],
    ids=["one batch", "joining and leaving", "memo that evicts"],
)
def test_in_a_mixed_batch(model, options):
    cases = golden_cases(model)
    engine = Engine(backbone(model), **options)
    for case, decoded in zip(cases, engine.decode(map(request_of, cases)), strict=True):
        assert_matches(case, decoded)


@pytest.mark.parametrize("model", ["sdar", "llada2", "nemotron"])
def test_a_second_time_from_the_memo_without_any_pass(model):
    cases = golden_cases(model)
    engine = Engine(backbone(model), memo_bytes=1 << 26)
    first = list(engine.decode(map(request_of, cases)))
    computed = engine.passes_run
    for case, once, again in zip(cases, first, engine.decode(map(request_of, cases)), strict=True):
        assert_matches(case, once)
        assert_matches(case, again)
        assert (again.work.rows, again.work.pairs) == (once.work.rows, once.work.pairs)
    assert engine.passes_run == computed
