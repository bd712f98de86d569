"""How far TRACELOCK's decisions are from those of the confidence threshold that imitates it best."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pydantic
from numpy.typing import NDArray

from benchmarks.methods.lab import Lab, Result
from benchmarks.methods.tuning import HALF, Point, around
from maskfront.methods import Canvas, Move, Readout
from maskfront_workloads.rules.tracelock.rule import TraceLock

_THRESHOLDS = np.concatenate([np.linspace(0, 0.99, 199), 1 - np.logspace(-2.1, -6, 40), [np.inf]])


class WatchedTraceLock(TraceLock):
    """Its trace has a row for each mask in the window at each step: step, confidence, barred, committed."""

    _rows: list[NDArray[Any]] = pydantic.PrivateAttr(default_factory=list)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        move = super().step(canvas, seen)
        masks = seen.ranked(canvas.masked[canvas.masked < self._window_end(canvas)])
        barred = canvas.is_end(seen.token[masks]) & ~canvas.is_end(canvas.ids[canvas.generated]).any()
        step = np.full(len(masks), canvas.steps)
        self._rows.append(
            np.column_stack([step, seen.confidence[masks], barred, np.isin(masks, move.commit)])
        )
        return move

    def trace(self, canvas: Canvas) -> Mapping[str, NDArray[Any]]:
        return {"masks": np.concatenate(self._rows)}


class Likeness(NamedTuple):
    tau: float
    steps: int
    same_steps: float
    """The share of the steps at which both would commit the same positions."""
    overlap: float
    """Commits that both would make, as a share of those that either would."""
    fallbacks: float
    """The share of the steps at which TRACELOCK accepted nothing."""


def likeness(lab: Lab, front: Sequence[Point]) -> Likeness:
    """The threshold is chosen on the search items, and compared on the held-out ones."""
    recipe = min(around(front, HALF), key=lambda point: abs(point.cost - HALF)).recipe
    watched = recipe.model_copy(update={"rule": WatchedTraceLock(**dict(recipe.rule))})
    (search,), (holdout,) = lab.on_search([watched]), lab.on_holdout([watched])
    most = watched.rule.max_commits
    best = int(agreement(_steps(search), most)[1].argmax())
    steps = _steps(holdout)
    same_steps, overlap = (float(column[best]) for column in agreement(steps, most))
    fallbacks = sum(output["counts"].get("fallbacks", 0) for output in holdout.outputs)
    return Likeness(float(_THRESHOLDS[best]), len(steps), same_steps, overlap, fallbacks / len(steps))


def agreement(steps: Sequence[NDArray[Any]], most: int | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """`same_steps` and `overlap` for each threshold, on TRACELOCK's own canvases.

    The threshold gets the same window, limit on commits and bar on the first end token, so only the score
    differs. A step has a row for each mask, most confident first: confidence, barred, committed.
    """
    same, both, either = np.zeros((3, len(_THRESHOLDS)))
    for confidence, barred, committed in (step.T for step in steps):
        chosen = (confidence >= _THRESHOLDS[:, None]) & (barred == 0)
        chosen[:, most or len(confidence) :] = False
        chosen[:, 0] |= ~chosen.any(1)
        same += (chosen == committed).all(1)
        both += (chosen & (committed == 1)).sum(1)
        either += (chosen | (committed == 1)).sum(1)
    return same / len(steps), both / either


def _steps(result: Result) -> list[NDArray[Any]]:
    traces = [np.array(output["trace"]["masks"]) for output in result.outputs]
    return [rows[rows[:, 0] == step, 1:] for rows in traces for step in np.unique(rows[:, 0])]
