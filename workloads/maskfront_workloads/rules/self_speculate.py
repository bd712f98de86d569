"""Nemotron's self-speculation: draft a block by diffusion, and keep what a causal pass agrees with."""

from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Canvas, Look, Move, Needs, Range, Readout, Rule, parameter


class SelfSpeculate(Rule):
    """A step is one round of drafting and checking. The text is that of autoregressive decoding."""

    tau: float = parameter(
        0.0, "the confidence that drafts a position; at 0, one pass drafts all", search=Range(0, 0.9), ge=0
    )

    mechanisms = ("accepted_drafts",)

    @property
    def needs(self) -> Needs:
        return Needs(paradigms=("hybrid",), unguided=True)

    def look(self, canvas: Canvas) -> Look:
        return _drafting(canvas, _blank_draft(canvas))

    def step(self, canvas: Canvas, seen: Readout) -> Generator[Look, Readout, Move]:
        first, draft = canvas.view.start, _blank_draft(canvas)
        while True:
            masks = seen.ranked(_drafting(canvas, draft).rows)
            chosen = masks[: max(1, int((seen.confidence[masks] >= self.tau).sum()))]
            draft[chosen - first] = seen.token[chosen]
            if len(chosen) == len(masks) or canvas.mask_id in seen.token[chosen]:
                break
            seen = yield _drafting(canvas, draft)

        following = first + 1 + np.arange(len(draft))
        checked = (yield Look(following, tokens=draft, causal=True)).token[following]
        accepted = int(np.logical_and.accumulate(draft[1:] == checked[:-1]).sum())
        kept = min(accepted + 1, canvas.end - first - 1)
        canvas.count("accepted_drafts", accepted)
        return Move(following[:kept], tokens=checked[:kept], next_block=first + kept)


def _blank_draft(canvas: Canvas) -> NDArray[np.int64]:
    """The block's first token, and masks. It is a whole block even at the end of the canvas."""
    return np.array([canvas.ids[canvas.view.start], *[canvas.mask_id] * (canvas.block_size - 1)])


def _drafting(canvas: Canvas, draft: NDArray[np.int64]) -> Look:
    return Look(canvas.view.start + np.flatnonzero(draft == canvas.mask_id), tokens=draft)
