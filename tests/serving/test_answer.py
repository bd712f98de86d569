"""However an answer's tokens settle, what is given out is never taken back."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskfront.backbones.description import describe
from maskfront.backbones.tokenizer import Tokenizer
from maskfront.engine.engine import Engine
from maskfront.model import Model
from maskfront.serving.answer import Answer
from tests.backbones.test_prompts import byte_pairs
from tests.models import MASKED_RULES, backbone

END = 1000
_tiny = describe("tiny")
BYTES = replace(_tiny, tokenizer=Tokenizer(byte_pairs(), {}), info=replace(_tiny.info, end_ids=(END,)))


def at_once(text, stop=(), max_tokens=None, ends=True):
    answer = Answer(BYTES, stop, max_tokens)
    answer.advance(BYTES.tokenizer.encode(text) + [END] * ends, last=True)
    return answer.text, answer.finish, answer.tokens


def test_an_answer_ends_at_its_end_token_a_stop_or_a_limit():
    assert at_once("#%&@") == ("#%&@", "stop", 4)
    assert at_once("#%&@", ends=False) == ("#%&@", "length", 4)
    assert at_once("#%&@", max_tokens=2) == ("#%", "length", 2)
    assert at_once("#%&@", ["&"]) == ("#%", "stop", 3)
    assert at_once("#%&@", ["&"], max_tokens=2) == ("#%", "length", 2)
    assert at_once("#%&@", ["#%&@", "%&"]) == ("#", "stop", 3)
    assert at_once("#%&", ["&@"]) == ("#%&", "stop", 3)


def test_half_a_character_and_the_start_of_a_stop_are_held_back():
    ids, answer = BYTES.tokenizer.encode("€#%@"), Answer(BYTES, ["#%&"])
    assert [answer.advance(ids[:count]) for count in range(1, 7)] == ["", "", "€", "", "", "#%@"]


@settings(max_examples=300)
@given(
    st.text("ab €😀", max_size=12),
    st.lists(st.text("ab€", min_size=1, max_size=3), max_size=3),
    st.none() | st.integers(1, 20),
    st.sets(st.integers(0, 40)),
    st.booleans(),
)
def test_the_pieces_join_to_the_answer_that_comes_at_once(text, stop, max_tokens, cuts, ends):
    ids, answer, pieces = BYTES.tokenizer.encode(text) + [END] * ends, Answer(BYTES, stop, max_tokens), []
    for count in [*sorted(cuts), None]:
        if not answer.finish:
            pieces.append(answer.advance(ids[:count], last=count is None))
    assert ("".join(pieces), answer.finish, answer.tokens) == at_once(text, stop, max_tokens, ends)
    assert not any(one in answer.text for one in stop)
    assert text.startswith(answer.text.rstrip("\ufffd"))


@pytest.mark.parametrize("rule", MASKED_RULES)
def test_no_rule_changes_what_the_engine_calls_settled(rule):
    model, engine = Model("tiny"), Engine(backbone("tiny"))
    recipe = {
        "rule": rule,
        "block": 8,
        "temperature": 1.0,
        "guidance": "focore" if rule == "focore_a" else None,
    }
    seen = {prompt: [] for prompt in ("sudoku 1000000000000000", "shuffle ABCDEFGH", "countdown 234 to 14")}
    jobs = [engine.submit(model.request(prompt, recipe), steps.append) for prompt, steps in seen.items()]
    while engine.busy:
        engine.step()
    assert any(seen.values())
    for job, steps in zip(jobs, seen.values(), strict=True):
        decoded = job.result()
        assert [now.steps for now in steps] == list(range(1, decoded.steps))
        assert all(now.ids[: now.settled] == decoded.ids[: now.settled] for now in steps)
        assert all(now.steps <= now.passes < decoded.passes for now in steps)
