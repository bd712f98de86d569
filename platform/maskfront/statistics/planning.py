"""How many items a margin needs, and what margin a number of items can certify.

A test has 80% power where it passes on an unlucky sample, one that four samples in five would beat. So
each question here builds that sample and puts it to the test that the holdout will face.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from .discordant import MAX_ITEMS, PassFailSample
from .evidence import Evidence
from .gaffke import BoundedSample
from .scores import Floats, check_alpha

DEFAULT_SPREAD = math.sqrt(0.15)
"""That of two recipes which disagree on 15% of pass/fail items. For most continuous scores it is cautious."""

_SMALLEST_GAP = 1e-6  # A mean this close to the margin would take some 10^12 items to tell from it.


def items_needed(
    margin: float,
    spread: float | None = None,
    *,
    binary: bool = True,
    alpha: float = 0.05,
    power: float = 0.8,
) -> int:
    """The holdout size at which a recipe equal to the baseline is confirmed with chance `power`.

    `spread` is the standard deviation of the paired differences: for pass/fail (`binary`), the square root
    of the share of items on which the two disagree. None stands for a share of 15%.
    """
    if not _SMALLEST_GAP <= margin <= 1:
        raise ValueError(
            f"To confirm an equal recipe the margin must lie in {_SMALLEST_GAP}..1, got {margin}."
        )
    spread = _checked_spread(spread, alpha, power)
    return _first_size(
        lambda items: _unlucky_equal(items, spread, binary, power).p_value(-margin) < alpha,
        guess=_rough_size(margin, spread, alpha, power),
    )


def certifiable_margin(
    items: int, spread: float | None = None, *, binary: bool = True, alpha: float = 0.05, power: float = 0.8
) -> float:
    """The margin at which `items` confirm an equal recipe with chance `power`: `items_needed` inverted."""
    if items < 1:
        raise ValueError(f"A holdout needs at least one item, got {items}.")
    limit = _unlucky_equal(items, _checked_spread(spread, alpha, power), binary, power).lower_limit(alpha)
    return min(1.0, 1e-9 - limit)  # The limit itself is the first bound that the test does not reject.


def items_to_settle(differences: Floats, margin: float, alpha: float, power: float = 0.8) -> int | None:
    """The size at which more differences like these fall clear of the margin, on the side they lean to.

    It plans for Gaffke's test whatever the scores, so for pass/fail it errs a little on the large side.
    """
    gap = float(differences.mean()) + margin
    if abs(gap) < _SMALLEST_GAP:
        return None
    side = math.copysign(1, gap)
    values, counts = np.unique(side * differences, return_counts=True)
    return _first_size(
        lambda items: (
            _unlucky(items, values, counts / differences.size, power).p_value(-side * margin) < alpha
        ),
        guess=_rough_size(abs(gap), float(differences.std()), alpha, power),
    )


def _checked_spread(spread: float | None, alpha: float, power: float) -> float:
    check_alpha(alpha)
    if not 0.5 <= power <= 0.999:
        raise ValueError(f"The power must lie in 0.5..0.999, got {power}.")
    if spread is not None and not spread >= 0:
        raise ValueError(f"The spread is a standard deviation and cannot be {spread}.")
    # No differences in -1..1 spread wider than 1, but an estimate from a few of them can.
    return DEFAULT_SPREAD if spread is None else min(spread, 1.0)


def _unlucky_equal(items: int, spread: float, binary: bool, power: float) -> Evidence:
    if binary and items <= MAX_ITEMS:
        return PassFailSample.unlucky(items, spread**2, power)
    # Equal recipes can swap places, so their differences are symmetric about zero.
    return _unlucky(items, np.array([-spread, spread]), np.array([0.5, 0.5]), power)


def _unlucky(items: int, values: Floats, shares: Floats, power: float) -> BoundedSample:
    """A sample from a distribution of differences, tilted so that its mean is beaten with chance `power`."""
    deviations = values - shares @ values
    scatter = math.sqrt(items * shares @ deviations**2)  # The standard deviation of the sample's sum.
    tilted = shares * np.maximum(1 - ndtri(power) * deviations / max(scatter, 1e-300), 0)
    # The spread may come from a few whole losses, which arrive in steps: allow for half of one more. Below a
    # scatter of 3/4 most samples have none, and the allowance fades.
    allowance = min(0.5, scatter * 2 / 3)
    return BoundedSample(
        np.append(values, -1), np.append(items * tilted / tilted.sum(), allowance), worst=-1.0
    )


def _rough_size(gap: float, spread: float, alpha: float, power: float) -> int:
    """The normal approximation, or if more, the size that rules out unseen losses at the rate `gap`."""
    return math.ceil(max(((ndtri(power) - ndtri(alpha)) * spread / gap) ** 2, -math.log(alpha) / gap))


def _first_size(enough: Callable[[int], bool], guess: int) -> int:
    """A size that is enough, next to one that is not (within 0.1% of it, for thousands of items)."""
    low, high = guess, guess
    while not enough(high):
        low, high = high, high + high // 8 + 1
    if low == high:
        low = 0
    while high - low > max(1, high // 1000):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
