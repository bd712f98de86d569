from hypothesis import given
from hypothesis import strategies as st

from tests.rules.bench import commits, confidences, path


def test_a_threshold_above_one_is_plain_decoding():
    assert path("llada", {"name": "threshold", "tau": 1.1}, block=8) == path("llada", "quota", block=8)


def test_a_threshold_of_zero_takes_one_step_a_block():
    _, commit_steps, _ = path("llada", {"name": "threshold", "tau": 0}, block=6)
    assert commit_steps == [0] * 6 + [1] * 6 + [2] * 4


@given(confidences, st.floats(0, 1), st.floats(0, 1))
def test_a_lower_threshold_commits_no_less(confidence, one, other):
    low, high = (commits({"name": "threshold", "tau": tau}, confidence) for tau in sorted([one, other]))
    assert low >= high
