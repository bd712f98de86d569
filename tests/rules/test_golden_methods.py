"""Every decode of the methods' own samplers, reproduced alone and in one batch through the memo."""

import pytest

from maskfront import plugins
from maskfront.engine.engine import Engine
from tests.models import backbone, golden_cases, request

MODELS = ("llada", "dream")


def cases_of(model):
    return golden_cases(model, "method_decodes.json")


def request_of(case):
    return request(case["prompt_ids"], **case["recipe"])


def assert_matches(case, decoded):
    assert case["prompt_ids"] + decoded.ids == case["final_ids"], case["id"]
    assert decoded.passes == decoded.steps == case["forward_passes"], case["id"]
    fired = {name.removeprefix("base_"): times for name, times in case["fired"].items()}
    # The vectors tell Prophet's exits apart by phase.
    fired["early_exits"] = sum(fired.get(f"exit_{phase}", 0) for phase in ("early", "mid", "late"))
    name = case["recipe"]["rule"]["name"]
    unrecorded = {"blocked", "conflicts"} if name == "axon" else set()
    for mechanism in set(plugins.load("rules", name).mechanisms) - unrecorded:
        assert decoded.counts.get(mechanism, 0) == fired.get(mechanism, 0), (case["id"], mechanism)


@pytest.mark.parametrize(
    ("model", "case"), [pytest.param(m, case, id=f"{m}/{case['id']}") for m in MODELS for case in cases_of(m)]
)
@pytest.mark.slow
def test_alone(model, case):
    (decoded,) = Engine(backbone(model)).decode([request_of(case)])
    assert_matches(case, decoded)


@pytest.mark.parametrize("model", MODELS)
def test_in_one_batch_through_the_memo(model):
    cases = cases_of(model)
    engine = Engine(backbone(model), memo_bytes=1 << 26)
    for case, decoded in zip(cases, engine.decode(map(request_of, cases)), strict=True):
        assert_matches(case, decoded)
