"""Commit as many positions as a budget of entropy allows (the EB-Sampler)."""

import numpy as np

from maskfront.methods import Canvas, Choice, Look, Move, Range, Readout, Rule, parameter
from maskfront_workloads.rules.ordering import Score, best_first


class EntropyBound(Rule):
    gamma: float = parameter(
        0.1,
        "the nats of entropy that a step may commit, not counting the largest",
        search=Range(0.001, 3, "log"),
        ge=0,
    )
    order: Score = parameter(
        "entropy", "what ranks the positions", search=Choice("confidence", "margin", "entropy")
    )

    search_priority = 1

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.masked, ("entropy", "margin") if self.order == "margin" else ("entropy",))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        ranked = best_first(canvas, seen, self.order)
        entropy = seen.entropy[ranked].astype(np.float64)
        spent = entropy.cumsum() - np.maximum.accumulate(entropy)
        return Move(ranked[np.logical_and.accumulate(spent <= self.gamma)])
