"""Gaffke's test for the mean of a bounded variable, which assumes nothing about its distribution.

Add to the sample one item with the worst possible value, for whatever the sample has missed, and average
with weights drawn uniformly from the simplex. The p-value of "the mean is at most `bound`" is the chance
that this average is at most `bound`. On zeros and ones that is the exact binomial test.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log1p

from .evidence import Evidence
from .scores import Floats

_STEP = 0.4
_NODES = [(index + 0.5) * _STEP for index in range(15)]
_NEWTON_STEPS = 8  # At most; two are usual.


@dataclass(frozen=True, eq=False)
class BoundedSample(Evidence):
    """A sample with `counts[k]` of `values[k]`. Planning uses counts that are not whole."""

    values: Floats
    counts: Floats
    worst: float

    @classmethod
    def of(cls, sample: Floats, *, worst: float) -> Self:
        values, counts = np.unique(sample, return_counts=True)
        return cls(values, counts.astype(np.float64), worst)

    def p_value(self, bound: float) -> float:
        # Uniform weights are exponential draws over their sum: only the sign of sum(excess * draw) matters.
        present = self.counts > 0
        excess = np.append(self.values[present], self.worst) - bound
        counts = np.append(self.counts[present], 1.0)
        if counts @ excess > 0:
            return _chance_negative(excess, counts)
        return 1 - _chance_negative(-excess, counts)  # The integral is accurate in the smaller tail.


def _chance_negative(scales: Floats, shapes: Floats) -> float:
    """P(sum of scale * Gamma(shape) < 0), to about five digits and without random draws.

    It is the integral of M(s) / -s across the complex plane, M being the moment generating function. On the
    path of steepest descent the integrand is its peak times exp(-u^2 / 2), and a few nodes in u are enough.
    On a straight path it oscillates, and for many ties beside one loss it hardly decays.
    """
    if scales.min() > -1e-100:
        return 0.0
    scales = scales / -scales.min()  # Puts the nearest pole at s = -1.
    saddle = _saddle_point(scales, shapes)
    peak = math.exp(-shapes @ np.log1p(-saddle * scales)) / -saddle
    if peak == 0:
        return 0.0
    # At s = saddle + z the integrand is its peak over the product of (1 + z * rate) ** order.
    rates = np.append(-scales / (1 - saddle * scales), 1 / saddle)
    orders = np.append(shapes, 1.0)

    total = 0.0
    z = 1j * _NODES[0] / math.sqrt(orders @ rates**2)
    for u in _NODES:
        for _ in range(_NEWTON_STEPS):  # On log z, since z grows exponentially with u in a small sample.
            terms = z * rates
            slope = complex(orders @ (terms / (1 + terms)))
            correction = (u**2 / 2 - complex(orders @ log1p(terms))) / slope
            z *= cmath.exp(correction)
            if abs(correction) < 1e-7 * math.exp(u**2 / 3):  # Far nodes weigh little, so rough is enough.
                break
        total += math.exp(-(u**2) / 2) * (z * u / slope).imag
        z *= (1 + _STEP / u) ** (u**2 / slope)  # Along the tangent to the next node.
    return peak * total * _STEP / math.pi


def _saddle_point(scales: Floats, shapes: Floats) -> float:
    """Where M(s) / -s is least in -1 < s < 0."""
    from scipy.optimize import brentq  # Late, as in evidence.py.

    def slope_times_s(s: float) -> float:
        return s * float(shapes @ (scales / (1 - s * scales))) - 1

    return brentq(slope_times_s, -1 + 1e-15, 0.0, xtol=1e-300, rtol=1e-14, maxiter=500)
