"""Commit positions that are confident and whose distribution has stopped moving (KLASS, arXiv:2511.05664)."""

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Canvas, Look, Move, Range, Readout, Rule, parameter


class Klass(Rule):
    tau: float = parameter(
        0.6,
        "the confidence that a position must exceed",
        search=Range(0.5, 0.95),
        family_defaults={"dream": 0.9},
        ge=0,
    )
    epsilon: float = parameter(
        0.015,
        "a position is calm while its KL divergence from the step before is below this",
        search=Range(1e-4, 0.1, "log"),
        family_defaults={"dream": 0.001},
        ge=0,
    )
    history: int = parameter(
        2, "the calm steps in a row that make a position ready", search=Range(1, 4), ge=1
    )

    mechanisms = ("ready_commits",)
    _calm_steps: NDArray[np.int64]

    def start(self, canvas: Canvas) -> None:
        self._calm_steps = np.zeros(len(canvas.ids), np.int64)

    def look(self, canvas: Canvas) -> Look:
        # The authors track later blocks too, but then wait `history` steps in each, which comes to the same.
        return Look(canvas.masks_in(canvas.block), ("drift",))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        watched, masked, calm_steps = canvas.masks_in(canvas.block), canvas.masked, self._calm_steps
        calm_steps[watched] = np.where(seen.drift[watched] < self.epsilon, calm_steps[watched] + 1, 0)
        ready = masked[(calm_steps[masked] >= self.history) & (seen.confidence[masked] > self.tau)]
        canvas.count("ready_commits", len(ready))
        return Move(ready)
