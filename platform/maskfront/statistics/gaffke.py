"""Gaffke's test for the mean of a bounded variable, which assumes nothing about its distribution.

Add to the sample one item with the worst possible value, for whatever the sample has missed, and average
with weights drawn uniformly from the simplex. The p-value of "the mean is at most `bound`" is the chance
that this average is at most `bound`. On zeros and ones that is the exact binomial test.
"""

import numpy as np
from numpy.typing import ArrayLike

from .scores import Floats

_STEP = 0.125
_NODES = np.arange(32) * _STEP


def p_value(values: ArrayLike, counts: ArrayLike, bound: float, *, worst: float) -> Floats:
    """The p-value of "the mean is at most `bound`" for a sample with `counts[..., k]` of `values[k]`.

    Leading axes of `counts` are separate samples. `worst` is the lowest value that the variable can take.
    """
    excess_K = np.append(values, worst) - bound
    counts = np.asarray(counts, dtype=np.float64)
    counts_BK = np.insert(counts.reshape(-1, counts.shape[-1]), counts.shape[-1], 1, axis=1)
    # Uniform weights are exponential draws over their sum, so only the sign of sum(excess * draw) matters.
    # The inversion is accurate in the smaller tail: mirror the samples whose smaller tail is the upper one.
    excess_BK = np.where(counts_BK > 0, excess_K, 0)
    mirrored_B = (counts_BK @ excess_K) <= 0
    excess_BK[mirrored_B] *= -1
    tail_B = np.zeros(len(counts_BK))
    if (open_B := excess_BK.min(axis=1) < 0).any():
        tail_B[open_B] = _chance_negative(excess_BK[open_B], counts_BK[open_B])
    return np.where(mirrored_B, 1 - tail_B, tail_B).reshape(counts.shape[:-1])


def lower_limit(sample: Floats, alpha: float, *, worst: float) -> float:
    """The highest bound on the mean that the test rejects at level `alpha`."""
    from scipy.optimize import brentq  # Late: it would double the time that importing this package takes.

    values, counts = np.unique(sample, return_counts=True)
    if values[-1] <= worst:
        return worst
    return brentq(lambda bound: p_value(values, counts, bound, worst=worst) - alpha, worst, values[-1])


def _chance_negative(scale_BK: Floats, shape_BK: Floats) -> Floats:
    """P(sum of scale * Gamma(shape) < 0), to about ten digits and without random draws.

    It is the integral of M(s) / s up a vertical line, M being the moment generating function. Through the
    saddle point the integrand hardly oscillates, and with t = width * sinh(u) a plain trapezoid converges.
    """
    scale_BK = scale_BK / -scale_BK.min(axis=1, keepdims=True)  # Puts the nearest pole at s = -1.
    s_B1 = _saddle_point(scale_BK, shape_BK)
    tilted_BK = scale_BK / (1 - s_B1 * scale_BK)
    width_B1 = ((shape_BK * tilted_BK**2).sum(axis=1, keepdims=True) + s_B1**-2) ** -0.5
    log_peak_B = -(shape_BK * np.log1p(-s_B1 * scale_BK)).sum(axis=1)

    total_B = np.full(len(scale_BK), -0.5)  # The node at zero has value one and counts half.
    u_T = _NODES
    while True:
        t_BT = width_B1 * np.sinh(u_T)
        slope_BTK = t_BT[:, :, None] * tilted_BK[:, None, :]
        decay_BT = np.einsum("btk,bk->bt", np.log1p(slope_BTK**2), shape_BK) + np.log1p((t_BT / s_B1) ** 2)
        phase_BT = np.einsum("btk,bk->bt", np.arctan(slope_BTK), shape_BK) - np.arctan(t_BT / s_B1)
        size_BT = np.exp(-decay_BT / 2) * np.cosh(u_T)
        total_B += (size_BT * np.cos(phase_BT)).sum(axis=1)
        if size_BT[:, -1].max() < 1e-12:
            return np.exp(log_peak_B) * total_B * _STEP * (width_B1 / -s_B1)[:, 0] / np.pi
        u_T = u_T + len(_NODES) * _STEP


def _saddle_point(scale_BK: Floats, shape_BK: Floats) -> Floats:
    """Where M(s) / -s is least in -1 < s < 0. Any point gives the same integral, so near is enough."""
    # Bisect on the log-odds of -s: a large sample puts the saddle very close to one end or the other.
    odds_B1 = np.zeros((len(scale_BK), 1))
    for step in 2.0 ** np.arange(4, -10, -1):
        s_B1 = -1 / (1 + np.exp(-odds_B1))
        slope_B1 = (shape_BK * scale_BK / (1 - s_B1 * scale_BK)).sum(axis=1, keepdims=True) - 1 / s_B1
        odds_B1 += np.copysign(step, slope_B1)
    return -1 / (1 + np.exp(-odds_B1))
