"""A threshold that never commits close neighbours together, since those depend on each other most."""

import numpy as np

from maskfront.methods import Canvas, Move, Range, Readout, Rule, parameter


class Spaced(Rule):
    tau: float = parameter(0.7, "the confidence that commits a position", search=Range(0.4, 0.95), ge=0)
    gap: int = parameter(2, "the least distance between one step's commits", search=Range(1, 4), ge=1)

    mechanisms = ("put_off",)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        chosen: list[int] = []
        for position in seen.ranked(canvas.masked):
            if seen.confidence[position] < self.tau:
                break
            if all(abs(position - other) >= self.gap for other in chosen):
                chosen.append(position)
            else:
                canvas.count("put_off")
        return Move(np.array(chosen, np.int64))
