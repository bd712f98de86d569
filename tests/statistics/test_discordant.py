import numpy as np
import pytest
from scipy.stats import multinomial

from maskfront.statistics.discordant import PassFailSample


@pytest.mark.parametrize(("wins", "losses", "bound"), [(0, 0, -0.1), (4, 1, 0), (2, 3, -0.3), (9, 0, 0.2)])
def test_the_p_value_is_the_greatest_chance_of_a_rank_as_high(wins, losses, bound):
    items = 14
    seen = PassFailSample.of(items, wins, losses)
    as_high = [
        (w, k, items - w - k)
        for w in range(items + 1)
        for k in range(items + 1 - w)
        if PassFailSample.of(items, w, k).rank >= seen.rank
    ]
    chances = [
        multinomial.pmf(as_high, items, [(rate + bound) / 2, (rate - bound) / 2, 1 - rate]).sum()
        for rate in np.linspace(abs(bound) + 1e-9, min(seen.rates[1], 1 - 1e-9), 200)
    ]
    assert seen.p_value(bound) == pytest.approx(max(chances), rel=2e-3)


@pytest.mark.parametrize(("items", "wins", "losses"), [(1, 1, 0), (30, 0, 0), (30, 0, 29), (400, 12, 20)])
def test_the_p_value_rises_with_the_bound(items, wins, losses):
    sample = PassFailSample.of(items, wins, losses)
    p_values = [sample.p_value(bound) for bound in np.linspace(-1, 1, 201)]
    assert np.diff(p_values).min() > -1e-9
    assert p_values[0] < 1e-5
    assert p_values[-1] == pytest.approx(1)
