"""Per-item scores and error rates as they come in, checked before anything is concluded from them."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Scores: TypeAlias = Sequence[float] | NDArray[np.floating | np.integer | np.bool_]


def checked(scores: Scores) -> Floats:
    """The scores as an array. Every guarantee in this package rests on their lying in 0..1."""
    array = np.asarray(scores, dtype=np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"Expected one score per item for at least one item, got shape {array.shape}.")
    if (outside := np.flatnonzero(~((array >= 0) & (array <= 1)))).size:
        raise ValueError(f"Scores must lie in 0..1, but item {outside[0]} has {array[outside[0]]}.")
    return array


def paired_differences(candidate: Scores, baseline: Scores) -> Floats:
    """Candidate minus baseline, item by item."""
    ours, theirs = checked(candidate), checked(baseline)
    if ours.size != theirs.size:
        raise ValueError(f"A paired test needs the same items, got {ours.size} and {theirs.size} scores.")
    return ours - theirs


def check_margin(margin: float) -> None:
    if not 0 <= margin <= 1:
        raise ValueError(f"The margin must lie in 0..1, got {margin}.")


def check_alpha(alpha: float) -> None:
    if not 1e-5 <= alpha < 0.5:
        raise ValueError(f"alpha must be at least 0.00001 and below 0.5, got {alpha}.")


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise ValueError(f"The confidence must be above 0 and below 1, got {confidence}.")
