"""The exact unconditional test for paired pass/fail scores.

Each item is a win, a loss or a tie. Outcomes are ranked by the lower limit of their score interval, and the
p-value is the chance of a rank at least as high as the one seen. That chance depends on the unknown rate of
disagreement, so it is maximised over every rate that the data leave possible.

The ranking only has to be sensible: the chances are exact, whatever it is. It does not depend on the bound
under test, so the p-value rises with the bound and the test and its interval cannot disagree.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betainc, betaincinv, gammaln, xlog1py, xlogy

from .evidence import Evidence
from .scores import Floats

MAX_ITEMS = 20_000
"""Beyond this size the enumeration is slow, and Gaffke's test is nearly as sharp."""

_Z = 1.645  # Of the score interval that ranks outcomes. The test is sharpest near alpha = 0.05.
_RATE_MISSED = 1e-6  # The chance that the true rate is outside those tried. Every p-value includes it.
_RATE_GRID = np.linspace(0, 1, 33)


@dataclass(frozen=True, eq=False)
class PassFailSample(Evidence):
    items: int
    rank: float
    rates: tuple[float, float]
    """The lowest and the highest rate of disagreement to try."""
    worst = -1.0

    @classmethod
    def of(cls, items: int, wins: int, losses: int) -> Self:
        rank = _highest_rank(lambda rank: bool(_outranks(items, wins, losses, rank)))
        return cls(items, rank, _possible_rates(items, wins + losses, wins + losses))

    @classmethod
    def unlucky(cls, items: int, rate: float, power: float) -> Self:
        """A sample that an equal recipe, which disagrees at `rate`, matches or beats with chance `power`."""
        counts = _likely_counts(items, rate, rate)
        weights = _binomial(counts, items, np.array([rate]))
        # Leave out the rarest numbers of disagreements, which would widen the rates to try, as failures.
        usual = weights[0] > 1e-5
        counts, weights = counts[usual], weights[:, usual]

        def reached(rank: float) -> bool:
            fewest_wins = _fewest_wins(items, counts, rank)
            return _chance_of_wins(fewest_wins, counts, weights, np.array([0.5]))[0] >= power

        return cls(items, _highest_rank(reached), _possible_rates(items, counts[0], counts[-1]))

    def p_value(self, bound: float) -> float:
        low, high = self.rates
        if self.rank <= -1:
            return 1.0
        if bound < -high:  # So large a loss takes more disagreement than there can be.
            return _RATE_MISSED
        bound = min(bound, high)
        rates = _rate_grid(max(low, abs(bound)), high, floor=abs(bound))
        win_shares = np.clip(0.5 + bound / np.maximum(2 * rates, 1e-300), 0, 1)
        counts, fewest_wins = self._frontier
        chances = _chance_of_wins(fewest_wins, counts, _binomial(counts, self.items, rates), win_shares)
        return min(1.0, float(chances.max()) + _RATE_MISSED)

    @cached_property
    def _frontier(self) -> tuple[Floats, Floats]:
        """Numbers of disagreements, and for each the fewest wins that rank as high as this sample."""
        counts = _likely_counts(self.items, *self.rates)
        return counts, _fewest_wins(self.items, counts, self.rank)


def _outranks(items: int, wins: Floats | int, losses: Floats | int, rank: float) -> Floats:
    """Whether the score test rejects a mean difference of `rank`."""
    # The likeliest loss rate under that mean is the larger root of a quadratic.
    linear = wins + losses - (2 * items - wins + losses) * rank
    discriminant = np.maximum(linear**2 + 8 * items * losses * rank * (1 - rank), 0)
    loss_rate = (linear + np.sqrt(discriminant)) / (4 * items)
    variance = np.maximum(2 * loss_rate + rank * (1 - rank), 0)
    return wins - losses - items * rank > _Z * np.sqrt(items * variance)


def _highest_rank(reached: Callable[[float], bool]) -> float:
    """The highest rank that is reached, rounded down so that a sample always reaches its own."""
    rank = -1.0
    for halvings in range(28):
        if reached(trial := rank + 0.5**halvings):
            rank = trial
    return rank


def _fewest_wins(items: int, counts: Floats, rank: float) -> Floats:
    """For each number of disagreements, the fewest wins that reach `rank`; one too many if none do."""
    # Start from a lead of items * rank, which falls short. A lead _Z * sqrt(items) greater never does.
    short = np.clip(np.floor((counts + items * rank) / 2), -1, counts)
    for power in reversed(range(math.ceil(math.log2(_Z * math.sqrt(items) / 2 + 2)))):
        trial = np.minimum(short + 2**power, counts)
        short = np.where(_outranks(items, trial, counts - trial, rank), short, trial)
    return short + 1


def _chance_of_wins(fewest_wins_C: Floats, counts_C: Floats, weights_RC: Floats, shares_R: Floats) -> Floats:
    """For each rate, the chance of enough wins, given how likely each count is and the share of wins."""
    rate, count = np.nonzero((weights_RC > 1e-12) & (fewest_wins_C <= counts_C))
    wins = fewest_wins_C[count]
    enough = np.where(wins > 0, betainc(np.maximum(wins, 1), counts_C[count] - wins + 1, shares_R[rate]), 1)
    return np.bincount(rate, weights_RC[rate, count] * enough, len(shares_R)).astype(np.float64)


def _possible_rates(items: int, fewest: float, most: float) -> tuple[float, float]:
    """The exact binomial limits on the rate of disagreement, for a count from `fewest` to `most`."""
    low = betaincinv(fewest, items - fewest + 1, _RATE_MISSED / 2) if fewest > 0 else 0
    high = betaincinv(most + 1, items - most, 1 - _RATE_MISSED / 2) if most < items else 1
    return float(low), float(high)


def _rate_grid(low: float, high: float, *, floor: float) -> Floats:
    """Rates that are evenly spaced in standard errors, and so crowd towards `floor` and towards 1."""
    if floor >= 1:
        return np.ones(1)
    start, end = (math.asin(math.sqrt((rate - floor) / (1 - floor))) for rate in (low, high))
    return np.minimum(floor + (1 - floor) * np.sin(start + (end - start) * _RATE_GRID) ** 2, 1)


def _likely_counts(items: int, low: float, high: float) -> Floats:
    """Every number of disagreements that is not vanishingly rare at all rates from `low` to `high`."""
    below, above = (7 * math.sqrt(items * rate * (1 - rate)) + 12 for rate in (low, high))
    first, last = max(0, int(items * low - below)), min(items, int(items * high + above))
    return np.arange(first, last + 1, dtype=np.float64)


def _binomial(counts_C: Floats, items: int, rates_R: Floats) -> Floats:
    ways_C = gammaln(items + 1) - gammaln(counts_C + 1) - gammaln(items - counts_C + 1)
    return np.exp(ways_C + xlogy(counts_C, rates_R[:, None]) + xlog1py(items - counts_C, -rates_R[:, None]))
