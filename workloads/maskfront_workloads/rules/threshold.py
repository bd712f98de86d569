"""Commit in parallel whatever is confident enough (Fast-dLLM; Wu et al., arXiv:2505.22618)."""

from maskfront.methods import Canvas, Move, Range, Readout, Rule, parameter


class Threshold(Rule):
    tau: float = parameter(0.9, "the confidence that commits a position", search=Range(0.5, 0.99), ge=0)
    per_step: int | None = parameter(None, "the fewest commits in a step; by default 1", ge=1)

    search_priority = 2

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        confident = canvas.masked[seen.confidence[canvas.masked] >= self.tau]
        if self.per_step is None or len(confident) >= self.per_step:
            return Move(confident)
        return Move(seen.ranked(canvas.masked)[: self.per_step])
