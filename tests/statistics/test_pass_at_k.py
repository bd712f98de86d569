import pytest
from scipy.stats import binom

from maskfront.statistics import pass_at_k


@pytest.mark.parametrize(("samples", "k", "rate"), [(1, 1, 0.3), (10, 3, 0.2), (5, 5, 0.6), (200, 100, 0.01)])
def test_the_estimate_is_unbiased(samples, k, rate):
    expected = sum(binom.pmf(c, samples, rate) * pass_at_k(c, samples, k) for c in range(samples + 1))
    assert expected == pytest.approx(1 - (1 - rate) ** k)


@pytest.mark.parametrize(("passes", "samples", "k"), [(1, 3, 4), (4, 3, 1), (-1, 3, 1), (1, 3, 0)])
def test_impossible_counts_are_refused(passes, samples, k):
    with pytest.raises(ValueError, match="cannot be estimated"):
        pass_at_k(passes, samples, k)
