"""Reads the curves at equal fluency, and prints the tables. ± is a standard error over the seeds."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats
from scipy.interpolate import PchipInterpolator

from benchmarks.steering.timing import language
from benchmarks.steering.timing.curves import ATTRIBUTES, FLAT, TASKS, UNIFORM, costs, limits
from maskfront_workloads.steering.schedule import predicted_gain


def control_within(curve: Sequence[dict], cost: str, limit: float) -> float:
    """The most control at any strength that keeps `cost` within the limit, between the measured ones too."""
    strengths = [point["strength"] for point in curve]
    measured = np.column_stack([[point["control"] for point in curve], costs(curve)[cost]])
    controls, paid = PchipInterpolator(strengths, measured)(np.linspace(0, strengths[-1], 10_001)).T
    return float(controls[paid <= limit].max())


def profiles(results: Sequence[dict], formation_AS: np.ndarray) -> Iterator[str]:
    """Cells are the mean step at which the attribute forms, and the profile's overlap with the true one."""
    steps_S = np.arange(1, language.LENGTH + 1)
    yield from _head("Profile", ATTRIBUTES)
    yield _row("language", [f"{step:.1f}" for step in formation_AS @ steps_S])
    for name in results[0]["profiles"]:
        by_attribute = np.array([result["profiles"][name] for result in results]).swapaxes(0, 1)
        cells = []
        for found, true in zip(by_attribute, formation_AS, strict=True):
            step, overlap = (found @ steps_S).mean(1), np.minimum(found, true).sum(2).mean(1)
            cells.append(f"{_with_error(step, '.1f')}, {_with_error(overlap)}")
        yield _row(name, cells)


def comparison(results: Sequence[dict], cost: str) -> Iterator[str]:
    """The uniform schedule's control, and each other's lead over it, paired by seed."""

    def controls(task: str, name: str) -> np.ndarray:
        limit = limits(TASKS[task])[cost]
        return np.array([control_within(result["curves"][task][name], cost, limit) for result in results])

    curves = results[0]["curves"]
    yield from _head(f"At equal {cost}", list(TASKS))
    yield _row(UNIFORM, [_with_error(controls(task, UNIFORM), ".3f") for task in TASKS])
    for name in [name for name in curves["all three"] if name != UNIFORM]:
        cells = [
            _with_error(controls(task, name) - controls(task, UNIFORM), "+.3f")
            if name in curves[task]
            else ""
            for task in TASKS
        ]
        yield _row(name, cells)
    lead = controls("all three", "variance") - controls("all three", FLAT)
    yield _row(f"variance over {FLAT}", [""] * len(ATTRIBUTES) + [_with_error(lead, "+.3f")])


def remarks(results: Sequence[dict], formation_AS: np.ndarray) -> Iterator[str]:
    yield "Predicted gains: " + ", ".join(f"{predicted_gain(true):.2f}" for true in formation_AS)
    unsteered = [result["curves"]["late"][UNIFORM][0]["divergence"] for result in results]
    yield "Each model's divergence from the language, in nats: " + ", ".join(
        f"{one:.2f}" for one in unsteered
    )


def _with_error(values: Sequence[float], form: str = ".2f") -> str:
    return f"{np.mean(values):{form}} ± {stats.sem(values):{form.lstrip('+')}}"


def _head(corner: str, columns: Sequence[str]) -> Iterator[str]:
    yield _row(corner, columns)
    yield "|---" * (len(columns) + 1) + "|"


def _row(name: str, cells: Sequence[str]) -> str:
    return f"| {' | '.join([name, *cells])} |"
