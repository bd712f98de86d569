"""A sweep's objectives. Each has two faces that are never mixed: in the search, and among the finalists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from maskfront.records.front import Bounds, Front, Point
from maskfront.records.report.numbers import duration, figure
from maskfront.records.rows import Trial


@dataclass(frozen=True)
class Objective:
    name: str
    search_key: str
    search_title: str
    final_key: str
    final_title: str
    sign: int
    """1 if less is better, -1 if more is."""
    is_cost: bool
    is_quality: bool = False
    """Whether it is `quality`, under that name or another."""

    @property
    def is_time(self) -> bool:
        return self.final_key.endswith("_s") and self.is_cost

    @property
    def heading(self) -> str:
        return self.name[:1].upper() + self.name[1:]

    def shown(self, value: float) -> str:
        if self.is_quality:
            return f"{value:.3f}"
        return duration(value) if self.is_time else figure(value)

    def of_trial(self, trial: Trial) -> float:
        return trial.figures.get(self.search_key, math.nan)

    def of_point(self, point: Point) -> float:
        own = {
            "quality": point.quality,
            "latency_s": point.latency_s,
            "latency_p95_s": point.latency_p95_s,
            "throughput_rps": point.throughput_rps,
        }
        under_load = point.under_load.metrics if point.under_load else {}
        value = {**point.metrics, **own, **under_load}.get(self.final_key)
        return math.nan if value is None else value

    def interval(self, point: Point) -> Bounds | None:
        if self.is_quality:
            return point.quality_interval
        return point.latency_interval if self.final_key == "latency_s" and not point.under_load else None


_TIMED = {
    "latency": ("latency_est_s", "latency_s", "latency", 1),
    "latency_p95": ("latency_p95_est_s", "latency_p95_s", "p95 latency", 1),
    "throughput": ("throughput_est_rps", "throughput_rps", "throughput (requests/s)", -1),
}
_COUNTED = ("passes", "steps")


def objectives(front: Front) -> list[Objective]:
    """The task's metrics first, then the costs."""
    return sorted((_objective(name, front) for name in front.objectives), key=lambda goal: goal.is_cost)


def pairs(goals: Sequence[Objective]) -> list[tuple[Objective, Objective]]:
    """The axes, x then y, of the plots that together show every objective."""
    if goals[-1].is_cost and not goals[-2].is_cost:
        between_metrics = [(goal, goals[0]) for goal in goals[1:-1]]
        return [*between_metrics, *((goals[-1], goal) for goal in goals[:-1])]
    return [(goal, goals[0]) for goal in goals[1:]]


def searched(trials: Sequence[Trial], goals: Sequence[Objective], status: str = "complete") -> list[Trial]:
    """The trials of this status that have a search figure for every objective."""
    return [
        trial
        for trial in trials
        if trial.status == status and all(math.isfinite(goal.of_trial(trial)) for goal in goals)
    ]


def losses(trials: Sequence[Trial], goals: Sequence[Objective]) -> NDArray[np.float64]:
    """[trial, objective]; less is better in every column."""
    rows = [[goal.sign * goal.of_trial(trial) for goal in goals] for trial in trials]
    return np.array(rows, float).reshape(len(trials), len(goals))


def is_quality(name: str, front: Front) -> bool:
    """A task may offer its quality under a name that says more, such as `control`."""
    return name == "quality" or (
        name not in front.minimised
        and all(point.metrics.get(name) == point.quality for point in front.points)
    )


def _objective(name: str, front: Front) -> Objective:
    if name in _TIMED:
        estimated, measured, words, sign = _TIMED[name]
        words += f" at {front.traffic}" * bool(front.load and name != "throughput")
        return Objective(name, estimated, f"Estimated {words}", measured, f"Measured {words}", sign, True)
    is_cost = name in _COUNTED
    final = f"{'Held-out' if front.holdout else 'Search'} {name}"
    sign = 1 if is_cost or name in front.minimised else -1
    return Objective(name, name, f"Search {name}", name, final, sign, is_cost, is_quality(name, front))
