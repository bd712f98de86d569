"""Guesses a decode's next canvases from its last readout, without knowing its rule."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Canvas, Readout

_AT_ONE_A_STEP = ([0], [0, 1], [0, 1, 2], [1], [0, 2], [0, 1, 2, 3], [0, 1, 3])
_AT_A_VARYING_PACE = ([0], [1], [0, 1], [0, 1, 2], [0, 2], [0, 1, 2, 3], [0, 1, 3])
"""Which proposals each guess fills in, by their rank in confidence. The likeliest guess comes first."""


class Guesser:
    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._seen: Readout | None = None
        self._paces: list[int] = []

    def observe(self, seen: Readout, committed: int) -> None:
        """Take note of a step that has just been applied."""
        self._seen = seen
        if len(self._canvas.masked):  # A block's last step takes only what is left.
            self._paces = [*self._paces[-2:], committed]

    def canvases(self, may_fill_block: bool) -> Iterator[NDArray[np.int64]]:
        """Canvases that may follow the present one, the likeliest first."""
        canvas, seen = self._canvas, self._seen
        if seen is None:
            return
        ranked = seen.ranked(canvas.masked[seen.token[canvas.masked] >= 0])
        for ranks in self._patterns(len(ranked)):
            if ranks[-1] < len(ranked) and (may_fill_block or len(ranks) < len(canvas.masked)):
                ids = canvas.ids.copy()
                ids[ranked[ranks]] = seen.token[ranked[ranks]]
                yield ids

    def _patterns(self, proposals: int) -> Iterator[list[int]]:
        """A rule that keeps committing several tokens a step is followed at its pace."""
        pace = self._paces[0] if len(set(self._paces)) == 1 else 0
        chain = (list(range(count + 1)) for count in range(proposals))
        if pace > 1 and len(self._paces) > 1:
            yield from islice(chain, pace - 1, None, pace)
        else:
            yield from _AT_ONE_A_STEP if pace == 1 else _AT_A_VARYING_PACE
            yield from islice(chain, 4, None)
