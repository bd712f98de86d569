from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.statistics import log_wealth


@given(st.lists(st.integers(-4, 9), min_size=2, max_size=6), st.integers(0, 3), st.integers(1, 5))
def test_no_wealth_is_expected_from_items_that_gain_nothing_in_all(gains, loss, taken):
    gains = np.array(gains) - np.mean(gains) - loss / 10
    orders = np.array(list(permutations(gains)))[:, : min(taken, len(gains) - 1)]
    wealth = np.exp(log_wealth(orders, np.full(len(orders), gains.min()), len(gains)))
    assert wealth.mean() <= 1 + 1e-5
    assert loss or wealth.mean() == pytest.approx(1, abs=1e-5)


def test_looking_after_every_item_keeps_the_error_rate():
    gains = np.repeat([1.0, -1.0, 0.0], [20, 20, 60])
    orders = np.random.default_rng(0).permuted(np.tile(gains, (1000, 1)), axis=1)
    peaks = np.max([log_wealth(orders[:, :n], np.full(1000, -1.0), 100) for n in range(1, 100)], axis=0)
    assert 0.05 < np.mean(peaks >= np.log(1 / 0.2)) <= 0.2


def test_a_lead_that_the_other_items_cannot_undo_is_certain():
    assert log_wealth(np.array([5.0, 5.0]), np.array(-1.0), 6) > np.log(1e6)
