import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from maskfront.statistics.gaffke import BoundedSample


def race(excess):
    """P(sum of excess * exponential draw <= 0), by racing the positive terms against the negative ones."""
    gains, losses = excess[excess > 0], -excess[excess < 0]
    losses_last = np.ones(len(losses) + 1)
    for gain in gains:
        losses_last[0] = 0
        for j, loss in enumerate(losses, 1):
            losses_last[j] = (loss * losses_last[j] + gain * losses_last[j - 1]) / (gain + loss)
    return losses_last[-1]


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30), st.floats(-0.99, 0.99))
@example([0.5, 5e-324, -5e-324], 0.0)
@example([1e-200, 1e-30], 0.0)
def test_the_integral_agrees_with_an_exact_recursion(sample, bound):
    expected = race(np.array([*sample, -1]) - bound)
    found = BoundedSample.of(np.array(sample), worst=-1).p_value(bound)
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-30)


@pytest.mark.parametrize(
    ("ones", "items", "bound"),
    [(1, 1, 0.3), (3, 10, 0.6), (30, 30, 0.9), (1, 20_000, 1e-5), (10_000, 20_000, 0.45), (40, 10**9, 3e-8)],
)
def test_on_zeros_and_ones_it_is_the_binomial_test(ones, items, bound):
    sample = BoundedSample(np.array([0.0, 1.0]), np.array([items - ones, ones], dtype=float), worst=0)
    assert sample.p_value(bound) == pytest.approx(binom.sf(ones - 1, items, bound), rel=1e-4)
