"""Every decode of the authors' samplers, reproduced alone, in a mixed batch and through the memo."""

import pytest

from maskfront.engine.engine import Engine
from tests.models import backbone, golden_cases, request

DREAM_ORDERS = {"maskgit_plus": "confidence", "topk_margin": "margin", "entropy": "entropy"}


def request_of(case):
    given = case["settings"]
    recipe = {
        "length": given["gen_length"],
        "block": given.get("block_length"),
        "cache": given.get("cache", "none"),
    }
    if given["sampler"] == "dream":
        rule = {"name": "dream", "steps": given["steps"], "order": DREAM_ORDERS[given["alg"]]}
    elif given["sampler"] == "llada":
        rule = {"name": "quota", "steps": given["steps"]}
        recipe["guidance"] = {"name": "cfg", "omega": given["cfg_scale"]}
    elif given["factor"]:
        rule = {"name": "factor", "factor": given["factor"]}
    else:
        rule = {"name": "threshold", "tau": given["threshold"]}
    return request(case["prompt_ids"], rule, **recipe)


def assert_matches(case, decoded):
    assert case["prompt_ids"] + decoded.ids == case["final_ids"], case["id"]
    assert decoded.steps == case["forward_passes"], case["id"]
    assert decoded.commit_steps == case["commit_pass"], case["id"]
    assert decoded.passes == decoded.steps * (2 if case["settings"].get("cfg_scale") else 1), case["id"]


@pytest.mark.parametrize(
    ("model", "case"),
    [pytest.param(m, case, id=f"{m}/{case['id']}") for m in ("llada", "dream") for case in golden_cases(m)],
)
def test_alone(model, case):
    (decoded,) = Engine(backbone(model)).decode([request_of(case)])
    assert_matches(case, decoded)


@pytest.mark.parametrize("model", ["llada", "dream"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"memory_bytes": 1 << 20},
        {"memo_bytes": 1 << 26},
        {"memo_bytes": 1 << 16, "memory_bytes": 1 << 20},
    ],
    ids=["one batch", "joining and leaving", "memo", "memo that evicts"],
)
@pytest.mark.slow
def test_in_a_mixed_batch(model, options):
    cases = golden_cases(model)
    engine = Engine(backbone(model), **options)
    for case, decoded in zip(cases, engine.decode(map(request_of, cases)), strict=True):
        assert_matches(case, decoded)


@pytest.mark.parametrize("model", ["llada", "dream"])
@pytest.mark.slow
def test_a_second_time_from_the_memo_without_any_pass(model):
    cases = golden_cases(model)
    engine = Engine(backbone(model), memo_bytes=1 << 26)
    first = list(engine.decode(map(request_of, cases)))
    computed = engine.passes_run
    assert computed < sum(decoded.passes for decoded in first)
    for case, decoded in zip(cases, engine.decode(map(request_of, cases)), strict=True):
        assert_matches(case, decoded)
    assert engine.passes_run == computed
