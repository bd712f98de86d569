"""Fronts of loss vectors: less is better in every column."""

from collections.abc import Container, Sequence

import moocore
import numpy as np

Losses = Sequence[Sequence[float]]


def undominated(losses: Losses) -> list[int]:
    """Of equal points, the first."""
    first = {tuple(row): index for index, row in reversed(list(enumerate(losses)))}
    indexes = sorted(first.values())
    if not indexes:
        return []
    kept = moocore.is_nondominated(np.array([losses[index] for index in indexes], float))
    return [index for index, keep in zip(indexes, kept, strict=True) if keep]


def thinned(losses: Losses, most: int, favoured: Container[int] = ()) -> list[int]:
    """The front, cut to `most` points by dropping whichever adds the least hypervolume, again and again.

    The best point of each objective stays, and the `favoured` go last.
    """
    front = undominated(losses)
    while len(front) > most:
        points = np.array([losses[index] for index in front], float)
        points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
        gains = moocore.hv_contributions(points, ref=np.full(points.shape[1], 1.1))
        gains += [2 * (index in favoured) for index in front]  # No contribution reaches 2.
        gains[points.argmin(0)] = np.inf
        del front[int(gains.argmin())]
    return front
