import pytest

from tests.models import decode
from tests.rules.bench import PROMPT, path

ALWAYS_CALM = {"name": "klass", "tau": 0, "epsilon": float("inf")}


def test_a_threshold_of_one_is_plain_decoding():
    assert path("llada", {**ALWAYS_CALM, "tau": 1}, block=8) == path("llada", "quota", block=8)


@pytest.mark.parametrize("history", [1, 2, 3])
def test_nothing_is_ready_before_the_history_is_full(history):
    decoded = decode("llada", PROMPT, {**ALWAYS_CALM, "history": history})
    assert decoded.counts == {"fallbacks": history, "ready_commits": 16 - history}
    assert decoded.steps == history + 1


@pytest.mark.parametrize(("cache", "steps"), [("none", 3), ("prefix", 3), ("dual", 4)])
def test_a_new_block_is_compared_with_the_step_before_only_if_that_fed_it(cache, steps):
    assert decode("llada", PROMPT, {**ALWAYS_CALM, "history": 1}, block=8, cache=cache).steps == steps
