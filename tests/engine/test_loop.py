"""What the loop guarantees whatever the rule does: stopping, caches, counting, and contained faults."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.engine.engine import Engine
from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.methods import Look, Move, Nudge, Rule
from tests.models import backbone, decode, request

PROMPT = [5, 17, 99, 3]


def puzzle(text):
    return backbone("tiny").description.encode(text)


class LeftToRight(Rule):
    def step(self, canvas, seen):
        return Move(canvas.masked[:1])


class Fickle(Rule):
    """Takes back whatever it commits."""

    def step(self, canvas, seen):
        return Move(canvas.masked[:1], revoke=canvas.masked[:1])


class Idle(Rule):
    def step(self, canvas, seen):
        return Move(hold=True)


class Faulty(Rule):
    fault: str

    def look(self, canvas):
        if self.fault == "shape":
            return Look(canvas.masked, embeddings=(canvas.masked[:1], np.zeros((1, 3), np.float32)))
        if self.fault == "nan":
            return Look(canvas.masked, nudge=Nudge(1, np.full(48, np.nan, np.float32)))
        return Look(np.array([0]) if self.fault == "frozen" and canvas.step else canvas.masked)

    def step(self, canvas, seen):
        if self.fault == "write":
            canvas.ids[0] = 1
        if self.fault == "prompt":
            return Move(revoke=np.array([0]))
        return Move(np.array([canvas.end - 1]) if self.fault == "unread" else canvas.masked[:1])


class TwoLooks(Rule):
    """Its second pass depends on its first."""

    def step(self, canvas, seen):
        best = seen.ranked(canvas.masked)[:1]
        again = yield Look(canvas.masked, embeddings=(best, canvas.backbone.embed(seen.token[best])))
        return Move(np.union1d(best, again.ranked(canvas.masked)[:1]))


def test_early_stop_keeps_the_text_and_saves_the_steps():
    prompt = puzzle("countdown 123 to 06")
    full, stopped = (decode("tiny", prompt, LeftToRight(), stop_at_eos=stop) for stop in (False, True))
    assert stopped.text == full.text
    assert (len(stopped.text), stopped.steps, full.steps) == (5, 6, 16)
    assert stopped.ids[5:] == [backbone("tiny").info.end_ids[0]] * 11


def test_an_end_token_with_masks_before_it_does_not_stop():
    decoded = decode("tiny", puzzle("shuffle ABCD"), {"name": "threshold", "tau": 0.95}, stop_at_eos=True)
    assert decoded.commit_steps[4] == 0
    assert sorted(decoded.text) == list("ABCD")


def test_the_end_token_switches():
    prompt, end = puzzle("shuffle ABCD"), backbone("tiny").info.end_ids[0]
    assert end not in decode("tiny", prompt, "quota", forbid_eos=True).ids
    plain, deferred = (decode("tiny", prompt, "quota", defer_eos=defer) for defer in (False, True))
    assert plain.ids[plain.commit_steps.index(0)] == end
    assert sorted(deferred.commit_steps[:4]) == [0, 1, 2, 3]
    assert deferred.ids[4:] == [end] * 12


@pytest.mark.parametrize("rule", [Fickle(), Idle()])
def test_every_decode_ends(rule):
    decoded = decode("llada", PROMPT, rule, length=3)
    assert backbone("llada").info.mask_id not in decoded.ids
    assert decoded.counts["overdue_steps"] == 3


@given(
    model=st.sampled_from(["llada", "dream"]),
    length=st.integers(1, 12),
    block=st.integers(1, 14),
    cache=st.sampled_from(["none", "prefix", "dual"]),
    prompt=st.lists(st.integers(0, 140), max_size=5),
)
def test_blocks_finish_left_to_right_at_any_size(model, length, block, cache, prompt):
    decoded = decode(
        model, prompt, {"name": "threshold", "tau": 0.6}, length=length, block=block, cache=cache
    )
    assert len(decoded.ids) == length
    assert backbone(model).info.mask_id not in decoded.ids
    blocks = [decoded.commit_steps[at : at + block] for at in range(0, length, block)]
    assert all(max(earlier) < min(later) for earlier, later in pairwise(blocks))


def test_on_dream_the_pass_that_fills_a_cache_commits_only_the_first_position():
    decoded = decode("dream", PROMPT, {"name": "threshold", "tau": 0}, length=8, block=4, cache="dual")
    assert decoded.commit_steps == [0, 1, 1, 1, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("cache", "rows"), [("none", 8 * 12), ("prefix", 2 * 12 + 3 * 8 + 3 * 4), ("dual", 2 * 12 + 6 * 4)]
)
def test_work_counts_the_rows_that_are_fed(cache, rows):
    work = decode("llada", PROMPT, "quota", length=8, block=4, cache=cache).work
    assert (work.steps, work.passes, work.rows, work.pairs) == (8, 8, rows, rows * 12)
    assert work.head_rows == 2 * (4 + 3 + 2 + 1)


def test_a_step_may_take_a_second_pass():
    decoded = decode("llada", PROMPT, TwoLooks(), length=8)
    assert decoded.passes == 2 * decoded.steps


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("prompt", DecodeError, "not generated"),
        ("unread", DecodeError, "did not look at"),
        ("frozen", DecodeError, "dual cache"),
        ("nan", DecodeError, "NaN"),
        ("write", ValueError, "read-only"),
        ("shape", RuntimeError, "shape"),
    ],
)
def test_a_faulty_rule_fails_alone(fault, error, message):
    engine = Engine(backbone("llada"))
    good = request(PROMPT, "threshold")
    jobs = [
        engine.submit(one)
        for one in (good, request(PROMPT, Faulty(fault=fault), block=4, cache="dual"), good)
    ]
    while engine.busy:
        engine.step()
    with pytest.raises(error, match=message):
        jobs[1].result()
    assert jobs[0].result().ids == jobs[2].result().ids == decode("llada", PROMPT, "threshold").ids


@pytest.mark.parametrize(
    ("prompt", "message"), [([1] * 4090, "do not fit the 4096"), ([160], "outside the vocabulary")]
)
def test_a_request_that_cannot_run_is_refused(prompt, message):
    with pytest.raises(UserError, match=message):
        decode("llada", prompt, "quota")
