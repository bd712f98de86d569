"""Commit in parallel whatever is confident enough (Fast-dLLM; Wu et al., arXiv:2505.22618)."""

from maskfront.methods import Canvas, Move, Range, Readout, Rule, parameter


class Threshold(Rule):
    tau: float = parameter(0.9, "the confidence that commits a position", search=Range(0.5, 0.99), ge=0)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        return Move(canvas.masked[seen.confidence[canvas.masked] >= self.tau])
