"""How many items a margin needs, and what margin a number of items can certify."""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import ndtri

from . import gaffke


def _reaches(items: int, mean: float, spread: float, bound: float, alpha: float, power: float) -> bool:
    unlucky = mean - ndtri(power) * spread / math.sqrt(items)
    values = np.clip([unlucky - spread, unlucky + spread], -1, 1)
    return bool(gaffke.p_value(values, [items / 2] * 2, bound, worst=-1.0) <= alpha)


def items_to_reject(mean: float, spread: float, bound: float, alpha: float, power: float = 0.8) -> int:
    return bisect_left(range(2**62), True, 1, key=lambda n: _reaches(n, mean, spread, bound, alpha, power))


def items_needed(
    margin: float,
    spread: float | None = None,
    *,
    binary: bool = True,
    alpha: float = 0.05,
    power: float = 0.8,
) -> int:
    """The holdout size at which a recipe equal to the baseline is confirmed with chance `power`."""
    return items_to_reject(0.0, math.sqrt(0.15) if spread is None else spread, -margin, alpha, power)


def certifiable_margin(
    items: int, spread: float | None = None, *, binary: bool = True, alpha: float = 0.05, power: float = 0.8
) -> float:
    """The smallest margin at which `items` confirm a recipe equal to the baseline with chance `power`."""
    width = math.sqrt(0.15) if spread is None else spread
    return (
        bisect_left(range(10_000), True, key=lambda m: _reaches(items, 0, width, -m / 1e4, alpha, power))
        / 1e4
    )
