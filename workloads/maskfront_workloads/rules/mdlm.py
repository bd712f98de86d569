"""MDLM's ancestral sampler: each mask is revealed at a random time (Sahoo et al., arXiv:2406.07524)."""

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.noise import LAST_TIME
from maskfront.methods import Canvas, Filter, Look, Move, Needs, Readout, Rule, parameter
from maskfront_workloads.rules.quota import step_budgets


def time_at(step: int, steps: int) -> float:
    """The clock falls evenly from 1, and stops just short of 0."""
    return max(1 - (1 - LAST_TIME) * step / steps, LAST_TIME)


class Mdlm(Rule):
    """A step from t to s reveals a mask with probability (t - s) / t, whatever the model says.

    So the time of each reveal is uniform. It is drawn beforehand, and a step without one costs no pass.
    """

    steps: int | None = parameter(None, "steps in all; by default, the length", search=step_budgets, ge=1)

    _due: NDArray[np.int64]
    """For each position, the step that reveals it. Step `steps` is the last pass, after the clock."""

    @property
    def needs(self) -> Needs:
        return Needs(blocks=False, randomness=True)

    def start(self, canvas: Canvas) -> None:
        steps, elapsed = self.steps or canvas.length, canvas.rng.random(len(canvas.ids))
        self._due = np.minimum(elapsed / (1 - LAST_TIME) * steps, steps).astype(np.int64)

    def look(self, canvas: Canvas) -> Look:
        steps, step = self.steps or canvas.length, int(self._due[canvas.masked].min())
        greedy = Filter(top_k=1) if step == steps else None
        return Look(canvas.masked[self._due[canvas.masked] == step], filter=greedy, time=time_at(step, steps))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        due = self._due[canvas.masked]
        return Move(canvas.masked[due == due.min()])
