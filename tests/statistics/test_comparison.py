import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.verdict import passes, worst_error, worst_pass_fail_error
from maskfront.statistics import compare


def pairs(score):
    return st.lists(st.tuples(score, score), min_size=1, max_size=40).map(lambda rows: np.array(rows).T)


any_pair = pairs(st.sampled_from([0.0, 1.0])) | pairs(st.floats(0, 1))


def from_differences(differences):
    return np.maximum(differences, 0), np.maximum(-differences, 0)


@settings(deadline=None, derandomize=True, max_examples=50)
@given(any_pair, st.sampled_from([0, 0.02, 0.1, 0.5, 1]), st.sampled_from([0.01, 0.05, 0.2]))
def test_every_claim_agrees_with_the_interval(pair, margin, alpha):
    result = compare(*pair, margin, alpha)
    assert -1 <= result.interval.low <= result.difference <= result.interval.high <= 1
    assert result.non_inferior == (result.p_value < alpha) == (result.interval.low > -margin)
    assert result.worse == (result.interval.high < -margin)
    assert result.better == (result.interval.low > 0)


@settings(deadline=None, derandomize=True, max_examples=20)
@given(any_pair)
def test_swapping_the_recipes_mirrors_the_result_in_any_order_of_items(pair):
    ours, theirs = compare(*pair, 0), compare(*pair[::-1, ::-1], 0)
    assert ours.interval.low == pytest.approx(-theirs.interval.high)
    assert (ours.wins, ours.losses, ours.better) == (theirs.losses, theirs.wins, theirs.worse)


@pytest.mark.parametrize("jitter", [0, 1e-6], ids=["pass/fail", "continuous"])
def test_agreement_certifies_a_margin_only_once_unseen_losses_are_ruled_out(jitter):
    def agreeing(items):
        return compare(np.full(items, 1 - jitter), np.ones(items), 0.02)

    assert not agreeing(30).non_inferior
    assert agreeing(30).p_value == pytest.approx(0.98**30, rel=1e-3)
    assert agreeing(30).items_to_settle == 149
    assert not agreeing(148).non_inferior
    assert agreeing(149).non_inferior


@pytest.mark.parametrize(("items", "margin"), [(5, 0.3), (30, 0), (30, 0.05), (80, 0.02), (80, 0.1)])
def test_pass_fail_errs_at_most_alpha_and_not_much_less(items, margin):
    assert 0.03 < worst_pass_fail_error(items, margin) <= 0.05


@pytest.mark.parametrize(
    ("values", "items"), [([-1, 0, 0.05], 30), ([-0.9, 0.01, 0.6], 24), ([-1, -0.5, 0, 1], 10)]
)
def test_rare_large_losses_among_ties_do_not_raise_the_error(values, items):
    assert 0 < worst_error(values, items, 0.1) <= 0.05


def test_small_differences_on_48_items_certify_a_tenth_but_not_a_twentieth():
    rng = np.random.default_rng(0)
    baseline = rng.uniform(0.3, 0.7, 48)
    candidate = baseline + rng.normal(0, 0.05, 48)
    assert compare(candidate, baseline, 0.1).non_inferior
    assert not compare(candidate, baseline, 0.05).non_inferior


def test_a_large_sample_gives_the_normal_interval():
    differences = np.repeat([1, -1, 0], [1200, 1000, 9800])
    result = compare(*from_differences(differences), 0.01)
    reach = 1.645 * differences.std() / np.sqrt(len(differences))
    assert (result.wins, result.losses) == (1200, 1000)
    assert result.interval.low == pytest.approx(differences.mean() - reach, abs=1e-4)
    assert result.interval.high == pytest.approx(differences.mean() + reach, abs=1e-4)


@pytest.mark.parametrize(
    ("values", "counts", "side"),
    [
        ([1, -1, 0], [4, 5, 41], 1),
        ([-1, 0], [1, 29], 1),
        ([-0.9, 0.05], [3, 27], 1),
        ([1, -1, 0], [2, 9, 29], -1),
    ],
)
def test_the_size_to_settle_gives_the_verdict_about_four_times_in_five(values, counts, side):
    differences, margin = np.repeat(values, counts), 0.1
    items = compare(*from_differences(differences), margin).items_to_settle
    holdouts = np.random.default_rng(0).choice(differences, (400, items))
    assert 0.76 < np.mean([passes(side * each, side * margin) for each in holdouts]) < 0.93


@pytest.mark.parametrize("losses", [0, 10, 60], ids=["non-inferior", "on the margin", "worse"])
def test_no_size_is_given_when_settled_or_hopeless(losses):
    assert compare(np.arange(100) >= losses, np.ones(100), 0.1).items_to_settle is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], [], 0.1), "at least one item"),
        (([1, 0], [1], 0.1), "same items"),
        (([1, 55], [1, 0], 0.1), "item 1 has 55"),
        (([1, 0], [np.nan, 0], 0.1), "item 0 has nan"),
        (([1], [1], -0.1), "margin"),
        (([1], [1], 0.1, 0.95), "alpha"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(*arguments)
