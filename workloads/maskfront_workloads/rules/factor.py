"""A threshold that rises with the number of commits (Fast-dLLM; Wu et al., arXiv:2505.22618)."""

import numpy as np

from maskfront.methods import Canvas, Choice, Move, Range, Readout, Rule, parameter


class Factor(Rule):
    factor: float = parameter(1.0, "the allowed (n + 1)(1 - c) at rank n", search=Range(0.2, 2), ge=0)
    strict: bool = parameter(
        False, "do not let the last rank pass when it is the first to fail", search=Choice(False, True)
    )

    search_priority = 1

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        ranked = seen.ranked(canvas.masked)
        passes = seen.confidence[ranked] >= 1 - self.factor / (np.arange(1, len(ranked) + 1) + 1)
        passes[0] = True
        # It looks like an off-by-one, but the authors' code does it and their results include it.
        passes[-1] |= not self.strict
        return Move(ranked[np.logical_and.accumulate(passes)])
