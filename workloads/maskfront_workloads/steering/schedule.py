"""From when an attribute forms to when it is pushed."""

import numpy as np

from maskfront_workloads.steering.features import Array


def progress_bin(visible: int, length: int, bins: int) -> int:
    """The bin of a pass before which `visible` of the `length` generated positions are filled."""
    return min(visible * bins // length, bins - 1)


def commitment(activation: Array) -> Array:
    """Each bin's share of the growth of the activation. The last bin repeats its neighbour."""
    growth = np.maximum(np.diff(activation), 0)
    if not growth.any():
        return np.full(len(activation), 1 / len(activation))
    growth = np.append(growth, growth[-1])
    return growth / growth.sum()


def variance_shares(variance: Array) -> Array:
    """Each bin's share of the variance. They are equal if nothing varies."""
    return variance / variance.sum() if variance.any() else np.full(len(variance), 1 / len(variance))


def weights(shares: Array, cutoff: float, *, energy: bool = False) -> Array:
    """At most 1, like the uniform schedule. With `energy` they have its mean square instead."""
    relative = shares / shares.max()
    kept = np.where(relative < cutoff, 0, relative)
    return kept / np.sqrt(np.square(kept).mean()) if energy else kept


def dispersion(shares: Array) -> float:
    """The coefficient of variation."""
    return float(shares.std() / shares.mean())


def predicted_gain(shares: Array) -> float:
    """The control of the best schedule over that of the uniform one, at an equal sum of squared weights."""
    return float(np.hypot(1, dispersion(shares)))
