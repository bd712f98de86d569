import numpy as np
import pytest
from scipy.stats import binomtest

from maskfront.statistics import Interval, latency_interval, mean_interval


@pytest.mark.parametrize(("passes", "items"), [(0, 1), (1, 1), (0, 30), (7, 30), (30, 30), (900, 1319)])
@pytest.mark.parametrize("confidence", [0.9, 0.99])
def test_pass_fail_gets_the_exact_binomial_interval(passes, items, confidence):
    found = mean_interval(np.arange(items) < passes, confidence)
    expected = binomtest(passes, items).proportion_ci(confidence)
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-5)


def test_steady_scores_leave_room_for_what_was_not_seen():
    found, unseen = mean_interval([0.6] * 20), 1 - 0.025 ** (1 / 20)
    assert (found.low, found.high) == pytest.approx((0.6 - 0.6 * unseen, 0.6 + 0.4 * unseen), abs=1e-5)


def test_skewed_scores_are_covered_in_small_samples():
    intervals = [mean_interval(scores) for scores in np.random.default_rng(0).beta(0.1, 0.9, (100, 12))]
    assert np.mean([each.low <= 0.1 <= each.high for each in intervals]) >= 0.95


def test_skewed_timings_are_covered_about_as_often_as_stated():
    intervals = [latency_interval(each) for each in np.random.default_rng(0).gamma(4, 0.5, (2000, 24))]
    assert np.mean([each.low <= 2 <= each.high for each in intervals]) == pytest.approx(0.95, abs=0.02)


def test_a_latency_interval_stays_positive():
    found = latency_interval([0.01, 0.01, 3.0])
    assert 0 < found.low < 1 < found.high


@pytest.mark.parametrize("seconds", [[0.5], [0.5, 0.5]])
def test_timings_without_spread_give_a_point(seconds):
    assert latency_interval(seconds) == Interval(0.5, 0.5)


@pytest.mark.parametrize("seconds", [[], [1, -1], [1, np.inf], [np.nan]])
def test_bad_timings_are_refused(seconds):
    with pytest.raises(ValueError, match="timing"):
        latency_interval(seconds)
