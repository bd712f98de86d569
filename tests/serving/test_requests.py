"""What a request is refused for, and what it is turned into. None of it needs a server."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskfront.errors import UserError
from maskfront.evaluation.splits import Case
from maskfront.registry.loaded_release import LoadedRelease
from maskfront.registry.names import Reference, parse_reference
from maskfront.registry.packaging import pack
from maskfront.serving.api.access import Access
from maskfront.serving.api.bodies import ChatBody, CompletionBody
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.requests import prepare_request, recipe_within_budget
from maskfront.serving.latency_model import LatencyModel
from maskfront.serving.options import Options
from maskfront.tasks import Item
from tests.backbones.test_prompts import llada  # noqa: F401
from tests.serving import fronts
from tests.serving.fronts import SUDOKU, point, swept, usual_points

USER = {"role": "user", "content": SUDOKU}


@pytest.fixture(scope="module")
def edition(tmp_path_factory):
    return LoadedRelease.of_package(pack(swept(tmp_path_factory.mktemp("sweep"))))


def read(**fields):
    kind, usual = (ChatBody, {}) if "messages" in fields else (CompletionBody, {"prompt": SUDOKU})
    return kind.read(json.dumps({"model": "puzzles", **usual, **fields}).encode())


def prepared(edition, trial=0, dtype="float32", **fields):
    options = Options(name="puzzles", max_prompt_tokens=40)
    return prepare_request(read(**fields), edition, edition.recipes[trial], options, dtype)


@pytest.mark.parametrize(
    ("fields", "param", "phrase"),
    [
        ({"logprobs": 0}, "logprobs", "cannot honour"),
        ({"echo": True}, "echo", "cannot honour"),
        ({"frequency_penalty": 0.5}, "frequency_penalty", "cannot honour"),
        ({"messages": [USER], "tools": [{}], "tool_choice": "required"}, "tool_choice", "cannot honour"),
        ({"repetition_penalty": 1.1}, "repetition_penalty", "cannot honour"),
        ({"repetition_penalty": True}, "repetition_penalty", "cannot honour"),
        ({"top_k": 5, "temperature": 1}, "top_k", "cannot honour"),
        ({"min_p": 0.1, "temperature": 1}, "min_p", "cannot honour"),
        ({"prompt": None}, "prompt", "required"),
        (
            {"messages": [USER], "response_format": {"type": "json_object"}},
            "response_format",
            "cannot honour",
        ),
        ({"messages": [USER | {"audio": {}}]}, "messages.0.audio", "cannot honour"),
        ({"temprature": 1}, "temprature", "Did you mean 'temperature'"),
        ({"model": None}, "model", "required"),
        ({"max_tokens": 0}, "max_tokens", "greater than or equal to 1"),
        ({"max_tokens": 10**9}, "max_tokens", "32768 at most"),
        ({"n": True}, "n", "integer"),
        ({"temperature": "1"}, "temperature", "number"),
        ({"stop": ""}, "stop.0", "at least 1"),
        ({"stream_options": {"include_usage": True}}, "stream_options", "needs `stream: true`"),
        ({"prompt": []}, "prompt", "a text, a list of token ids"),
        ({"prompt": [2, 1]}, "prompt", "is the mask"),
        ({"prompt": [[2, 3], [2, 48]]}, "prompt", "outside the vocabulary"),
        ({"prompt": "A" * 39}, "prompt", "has 41 tokens, and there is room for 40"),
        ({"prompt": "A" * 9999}, "prompt", "9999 characters"),
        ({"prompt": "\ud800"}, None, "not valid JSON"),
        ({"top_p": float("nan")}, None, "not valid JSON"),
        ({"messages": []}, "messages", "at least 1"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "messages.0.role", "'user'"),
        ({"messages": [USER | {"content": [{"type": "image_url"}]}]}, "messages.0.content", "only parts"),
        ({"messages": [USER], "max_tokens": 1, "max_completion_tokens": 2}, "max_tokens", " or "),
        ({"messages": [USER], "continue_final_message": True}, "continue_final_message", "assistant"),
        ({"attributes": {"tone": "warm"}}, "attributes", "does not steer"),
        ({"trial": fronts.STEERED, "attributes": {"tone": "hot"}}, "attributes", "warm"),
    ],
)
def test_a_refusal_names_the_parameter(edition, fields, param, phrase):
    with pytest.raises(ApiError) as refused:
        prepared(edition, **fields)
    assert (refused.value.status, refused.value.param) == (400, param)
    assert phrase in str(refused.value)


def test_values_that_ask_for_nothing_are_taken(edition):
    idle = {
        "logprobs": None,
        "echo": False,
        "best_of": 1,
        "presence_penalty": 0.0,
        "logit_bias": {},
        "stop": None,
        "repetition_penalty": 1.0,
        "top_k": -1,
        "min_p": 0,
        "ignore_eos": False,
        "stream_options": {"include_usage": False},
        "metadata": {"chat_id": "7"},
        "user": "me",
    }
    assert prepared(edition, **idle, temperature=0, top_p=1) == prepared(edition)
    assert prepared(edition, **idle, temperature=1, seed=1) == prepared(edition, temperature=1, seed=1)
    assert prepared(edition, top_k=40, min_p=0.05) == prepared(edition)
    assert prepared(edition, messages=[USER | {"name": "me"}]) == prepared(edition)


@pytest.mark.parametrize("choice", [None, "auto", "none"])
def test_tools_that_need_not_be_called_get_an_answer_in_text(edition, choice):
    tools = [{"type": "function", "function": {"name": "get_time", "parameters": {}}}]
    offered = prepared(edition, messages=[USER], tools=tools, tool_choice=choice)
    assert offered.choices == prepared(edition).choices
    assert (offered.metadata["unused"], offered.metadata["confirmed"]) == (["tools"], True)


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "A", "user", "text"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "type", "text", "tone"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(
    st.dictionaries(st.sampled_from(sorted({*ChatBody.model_fields, "prompt"} - {"n"})), _VALUES, max_size=2)
)
def test_any_body_is_either_owed_a_decode_or_refused(edition, fields):
    with suppress(ApiError):
        assert prepared(edition, fronts.STEERED, **fields).choices


def test_another_dtype_or_prompt_format_is_not_what_was_confirmed(edition):
    assert prepared(edition).metadata["confirmed"]
    assert prepared(edition).metadata["margin"] == edition.release.holdout.margin
    metadata = prepared(edition, dtype="bfloat16", chat=False).metadata
    assert (metadata["confirmed"], metadata["overrides"]) == (False, ["chat", "dtype"])


@pytest.mark.parametrize("chat", [None, False])
def test_a_prompt_is_encoded_as_the_sweep_did_and_typed_tokens_stay_text(tmp_path, llada, chat):  # noqa: F811
    tokenizer = llada.tokenizer
    wide = replace(llada, info=replace(llada.info, vocab_size=400, max_length=999))
    package = pack(swept(tmp_path, [point(0, {})], model=llada.checkpoint.folder, chat=chat))
    edition, typed = LoadedRelease.of_package(replace(package, model=wide)), "<|mdm_mask|><|eot_id|>"
    user, assistant = {"role": "user", "content": typed}, {"role": "assistant", "content": typed}
    for fields, item in [
        ({"prompt": typed}, Item(typed)),
        ({"messages": [user]}, Item([user])),
        ({"messages": [user, assistant], "continue_final_message": True}, Item([user], prefill=typed)),
    ]:
        (choice,) = prepare_request(
            read(**fields), edition, edition.recipes[0], Options(name="x"), "float32"
        ).choices
        ids = choice.request.prompt_ids
        assert ids == Case("", item, wide, chat is None).prompt_ids
        assert tokenizer.token_id("<|mdm_mask|>") not in ids
        assert tokenizer.decode(ids).count(typed) == 1 + bool(item.prefill)


def test_a_budget_gets_a_faster_point_as_the_load_grows(edition):
    def chosen(budget_ms, others=0, **fields):
        return recipe_within_budget(
            read(max_latency_ms=budget_ms, **fields), edition, LatencyModel(), others, 0
        ).point.trial

    assert [chosen(35, others) for others in range(3)] == [fronts.BEST, fronts.RECOMMENDED, fronts.FASTEST]
    assert chosen(1e6, model="puzzles:fastest") == fronts.FASTEST
    assert chosen(1e6, attributes={"tone": "cold"}) == fronts.STEERED
    for budget_ms, others, status in [(35, 3, 429), (9, 0, 400), (9, 3, 400)]:
        with pytest.raises(ApiError) as refused:
            chosen(budget_ms, others)
        assert (refused.value.status, "Retry-After" in refused.value.headers) == (status, status == 429)


def test_the_pace_learns_the_machine_and_the_gain_from_batching():
    latency, (slow, fast, *_) = LatencyModel(), usual_points()
    for _ in range(40):
        latency.observe(
            slow, 16, 0, slow.latency_s * 2 * 3
        )  # Twice the passes, on a machine a third as fast.
        latency.observe(slow, 8, 10, slow.latency_s * 3 * 2)
    assert latency.expected_s(fast, 0) == pytest.approx(3 * fast.latency_s, 0.01)
    assert latency.expected_s(fast, 20) == pytest.approx(9 * fast.latency_s, 0.02)
    latency.observe(slow, 8, 0, 3600)
    assert latency.expected_s(fast, 0) < 5 * fast.latency_s
    for others in (0, 1):  # This machine is the cause, and not the load.
        with pytest.raises(ApiError, match="Raise `max_latency_ms`"):
            latency.best_within(fast.latency_s, [slow, fast], others)
    latency.learnt_at -= 61
    assert latency.best_within(fast.latency_s, [slow, fast], 0) == fast


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("my sweep-1.5", Reference("my sweep-1.5")),
        ("a@best", Reference("a", "best")),
        ("a@v3", Reference("a", 3)),
        ("a@3:fastest", Reference("a", 3, "fastest")),
        ("a:0", Reference("a", None, 0)),
        *((text, None) for text in ("", "a@", "org/model@main", "{rule: a@b}", "a@1.yaml", "a\n", "it's")),
    ],
)
def test_names(text, reference):
    assert parse_reference(text) == reference


def test_without_a_key_only_loopback_and_its_own_pages_are_answered(monkeypatch):
    monkeypatch.delenv("MASKFRONT_API_KEY", raising=False)
    with pytest.raises(UserError, match="needs an API key"):
        Access(Options(name="x"))
    local, waived = Access(Options(name="x", local_only=True)), Access(Options(name="x", allow_no_key=True))
    for host in ("localhost:8000", "127.0.0.1", "[::1]:80"):
        local.check({"host": host, "origin": f"http://{host}"})
    waived.check({"host": "models.example"})
    for headers in ({"host": "models.example"}, {"host": "localhost", "origin": "http://page.example"}):
        with pytest.raises(ApiError) as refused:
            local.check(headers)
        assert refused.value.status == 403

    monkeypatch.setenv("MASKFRONT_API_KEY", "secret\n")
    keyed = Access(Options(name="x", allow_no_key=True))
    keyed.check({"authorization": "bearer secret", "host": "models.example"})
    with pytest.raises(ApiError, match="missing or wrong"):
        keyed.check({"authorization": "Bearer sécret"})
