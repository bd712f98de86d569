"""The oracle that the filter learns to imitate: it knows the answer, and commits whatever agrees with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from maskfront.methods import Canvas, Floats, Look, Move, Readout, Rule
from maskfront_workloads.rules.learn2pd.network import padded


class Oracle(Rule):
    """Its trace is `steps`, [steps, 2, block]: the top probabilities, and 1 where the proposal is right."""

    reference: tuple[int, ...]
    """What plain decoding generates."""
    _steps: list[Floats] = pydantic.PrivateAttr(default_factory=list)
    _proposals: list[int] = pydantic.PrivateAttr(default_factory=list)

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.block, ("peak",))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        block, proposals = canvas.block, seen.token[canvas.block]
        reference = (
            proposals.copy()
        )  # Past the length, where a model rounds its canvas up, anything is right.
        known = self.reference[block[0] - canvas.start :][: len(block)]
        reference[: len(known)] = known
        right = proposals == reference
        self._steps.append(np.stack([padded(row, canvas.block_size) for row in (seen.peak[block], right)]))
        stuck = canvas.step > 0 and proposals.tolist() == self._proposals
        self._proposals = proposals.tolist()
        if stuck:
            seen.token[block] = reference  # A move commits proposals, so the reference stands in for them.
            return Move(canvas.masked)
        matches = canvas.masks_in(block[right])
        return Move(matches, hold=not len(matches))

    def trace(self, canvas: Canvas) -> Mapping[str, NDArray[Any]]:
        return {"steps": np.stack(self._steps)}
