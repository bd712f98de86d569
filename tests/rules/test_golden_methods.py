"""Every decode of the methods' own samplers, reproduced alone and in one batch through the memo."""

import base64
import json

import pytest

from maskfront import plugins
from maskfront.engine.engine import Engine
from maskfront.methods import Part
from tests.models import GOLDEN, backbone, golden_cases, request

pytestmark = pytest.mark.slow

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
def test_alone(model, case):
    (decoded,) = Engine(backbone(model)).decode([request_of(case)])
    assert_matches(case, decoded)


@pytest.mark.parametrize("model", MODELS)
def test_in_one_batch_through_the_memo(model):
    cases = cases_of(model)
    engine = Engine(backbone(model), memo_bytes=1 << 26)
    for case, decoded in zip(cases, engine.decode(map(request_of, cases)), strict=True):
        assert_matches(case, decoded)


@pytest.mark.parametrize("memo_bytes", [0, 1 << 26])
@pytest.mark.parametrize("method", ["focore", "focore_a", "tracelock"])
@pytest.mark.parametrize("model", MODELS)
def test_focore_and_tracelock_are_as_published(model, method, memo_bytes, tmp_path):
    stored, part = json.loads((GOLDEN / model / f"{method}_decodes.json").read_text()), None
    if "part_base64" in stored:
        (tmp_path / "part").write_bytes(base64.b64decode(stored["part_base64"]))
        part = Part.load(tmp_path / "part", method, backbone(model).info)
    requests = [request(case["prompt_ids"], part=part, **case["recipe"]) for case in stored["cases"]]
    decodes = Engine(backbone(model), memo_bytes=memo_bytes).decode(requests)
    for case, decoded in zip(stored["cases"], decodes, strict=True):
        assert case["prompt_ids"] + decoded.ids == case["final_ids"], case["id"]
        assert decoded.passes == case["forward_passes"], case["id"]
        assert decoded.steps == case.get("steps", decoded.passes), case["id"]
        uncounted = {"generated_hidden", "restless_steps", "end_suppressed"}
        assert decoded.counts == {k: n for k, n in case["fired"].items() if n and k not in uncounted}, case[
            "id"
        ]
