"""Set the threshold from past confidence, and take back the weakest tokens (Saber, arXiv:2510.18165)."""

import math
from typing import Literal

import numpy as np

from maskfront.methods import (
    MASKING,
    Canvas,
    Floats,
    Look,
    Move,
    Needs,
    Positions,
    Range,
    Readout,
    Rule,
    parameter,
)


def _opened(canvas: Canvas) -> Positions:
    return canvas.in_view[canvas.in_view < canvas.block_end]


class Saber(Rule):
    variant: Literal["llada", "dream"] = parameter("llada", "which of the authors' two samplers to follow")
    n: int = parameter(
        2,
        "the fewest commits in a step; the `dream` variant fixes it at 2",
        search=Range(1, 8),
        when=lambda chosen: chosen["variant"] == "llada",
        ge=1,
    )
    mu: int = parameter(8, "one token is revoked for this many commits", search=Range(2, 16), ge=1)

    mechanisms = ("threshold_steps", "revoked")
    _committed_at: Floats
    """The confidence that each position had when it was committed, or NaN."""
    _peak_before: Floats

    @property
    def needs(self) -> Needs:
        return (
            Needs(reach="everywhere", paradigms=MASKING) if self.variant == "llada" else Needs(blocks=False)
        )

    def start(self, canvas: Canvas) -> None:
        self._committed_at = np.full(len(canvas.ids), np.nan, np.float32)
        # In a later block's first step the rise is infinite, so its tokens are the last to be revoked.
        self._peak_before = np.full(len(canvas.ids), -np.inf, np.float32)
        self._peak_before[canvas.block] = 0

    def settled(self, canvas: Canvas) -> int:
        is_cached = canvas.backbone.info.has_exact_cache and not len(canvas.masked)
        return canvas.block_end if is_cached else int(canvas.in_view[0])

    def look(self, canvas: Canvas) -> Look:
        return Look(_opened(canvas), ("peak",) if self.variant == "llada" else ("held",))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        opened, record = _opened(canvas), self._committed_at
        known = record[~np.isnan(record)]
        theta = known.mean(dtype=np.float64) if len(known) else 1.0
        above = int((seen.confidence[canvas.masked] > theta).sum())
        commit = seen.ranked(canvas.masked)[: max(above, self.n)]
        canvas.count("threshold_steps", above >= self.n)

        if self.variant == "llada":
            record[commit] = seen.confidence[commit]
            standing = seen.peak - self._peak_before
            self._peak_before[opened] = seen.peak[opened]
        else:
            first = commit[np.isnan(record[commit])]
            record[first] = seen.confidence[first]
            standing = np.where(canvas.ids == canvas.mask_id, seen.confidence, seen.held)

        if len(commit) == len(canvas.masked):
            return Move(commit)
        count = min(len(commit) - 1, max(self.n // 2, math.ceil(len(commit) / self.mu)))
        canvas.count("revoked", count)
        return Move(commit, seen.ranked(np.union1d(canvas.visible_in(opened), commit), -standing)[:count])
