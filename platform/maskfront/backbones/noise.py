"""The log-linear schedule of MDLM and SEDD: at time t, a token is masked with probability 0.999 t."""

import math

import numpy as np
from numpy.typing import NDArray

LAST_TIME = 1e-5
"""Where the authors' samplers stop. At 0, SEDD's scores are infinite."""
_MOST_MASKED = 0.999


def noise(time: float) -> float:
    """The noise level sigma, which is what the networks are told."""
    return -math.log1p(-_MOST_MASKED * time)


def noise_rate(time: float) -> float:
    """The derivative of `noise`."""
    return _MOST_MASKED / (1 - _MOST_MASKED * time)


def implied_time(ids: NDArray[np.int64], mask_id: int) -> float:
    """The time at which this share of a sequence is masked on average, for rules that keep no clock."""
    return min(max(np.count_nonzero(ids == mask_id) / len(ids) / _MOST_MASKED, LAST_TIME), 1.0)
