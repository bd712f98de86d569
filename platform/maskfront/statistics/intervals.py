"""Confidence intervals for one recipe's quality and latency."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .gaffke import BoundedSample
from .scores import Scores, check_confidence, checked


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def mean_interval(scores: Scores, confidence: float = 0.95) -> Interval:
    """An interval for the mean score that holds at every size; on pass/fail it is Clopper and Pearson's."""
    check_confidence(confidence)
    sample, tail = checked(scores), (1 - confidence) / 2
    low, shortfall = (BoundedSample.of(side, worst=0.0).lower_limit(tail) for side in (sample, 1 - sample))
    return Interval(low, 1 - shortfall)


def latency_interval(seconds: Scores, confidence: float = 0.95) -> Interval:
    """An approximate interval for the mean of timings. One timing has no spread and gives a point.

    It is Student's interval for the logarithm of the mean, so it stays positive and leans, as timings do,
    to the slow side. Timings have no upper bound, and without one no interval is exact.
    """
    check_confidence(confidence)
    timings = np.asarray(seconds, dtype=np.float64)
    if timings.ndim != 1 or not timings.size or not np.all(np.isfinite(timings) & (timings >= 0)):
        raise ValueError("Expected at least one timing, each finite and not negative.")
    mean = float(timings.mean())
    if np.ptp(timings) == 0:
        return Interval(mean, mean)
    relative_error = timings.std(ddof=1) / np.sqrt(timings.size) / mean
    factor = float(np.exp(stdtrit(timings.size - 1, (1 + confidence) / 2) * relative_error))
    return Interval(mean / factor, mean * factor)
