from hypothesis import example, given
from hypothesis import strategies as st

from tests.rules.bench import commits, confidences


@given(confidences, st.floats(0, 4), st.floats(0, 4), st.booleans())
def test_a_higher_factor_commits_no_less(confidence, one, other, strict):
    rules = ({"name": "factor", "factor": factor, "strict": strict} for factor in sorted([one, other]))
    low, high = (commits(rule, confidence) for rule in rules)
    assert low <= high


@given(confidences, st.sampled_from([0.37, 1.13, 2.71]))
@example([0.9, 0.1], 1.13)
def test_strict_matters_only_when_the_last_rank_is_the_first_to_fail(confidence, factor):
    ranks = enumerate(sorted(confidence, reverse=True), 1)
    failures = [rank for rank, value in ranks if rank > 1 and value < 1 - factor / (rank + 1)]
    loose = commits({"name": "factor", "factor": factor}, confidence)
    strict = commits({"name": "factor", "factor": factor, "strict": True}, confidence)
    assert len(strict) == min(failures, default=len(confidence) + 1) - 1
    assert loose == (set(range(len(confidence))) if failures == [len(confidence)] else strict)
