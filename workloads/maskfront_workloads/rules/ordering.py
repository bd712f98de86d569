"""The scores by which several rules rank masked positions."""

from typing import Literal

from maskfront.methods import Canvas, Floats, Positions, Readout, Signal

Score = Literal["confidence", "margin", "entropy"]
Order = Score | Literal["random"]
SIGNALS: dict[Order, tuple[Signal, ...]] = {
    "confidence": (),
    "margin": ("margin",),
    "entropy": ("entropy",),
    "random": (),
}


def score(seen: Readout, order: Score) -> Floats:
    """Higher is better."""
    return -seen.entropy if order == "entropy" else getattr(seen, order)


def best_first(canvas: Canvas, seen: Readout, order: Order) -> Positions:
    if order == "random":
        return canvas.rng.permutation(canvas.masked)
    return seen.ranked(canvas.masked, score(seen, order))
