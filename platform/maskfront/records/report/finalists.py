"""The recommendation and each finalist's verdict, in the report's words."""

from dataclasses import dataclass

from maskfront.records.front import Front, Point
from maskfront.records.report.numbers import counted


@dataclass(frozen=True)
class Finalist:
    point: Point
    role: str | None
    """`recommended`, `baseline` or `best untuned`."""
    verdict: str
    remarks: list[str]
    faults: list[str]
    """Why it cannot be recommended, whatever its verdict."""


def headline(front: Front) -> tuple[str, str]:
    """The advice, as what to do and why."""
    start = f"Use trial {front.recommended.trial}, {front.recommended.label}"  # A label may hold a colon.
    action = start if front.advice.startswith(f"{start}: ") else front.advice.partition(": ")[0]
    reason = front.advice[len(action) + 2 :]
    return action, reason[:1].upper() + reason[1:]


def finalists(front: Front) -> list[Finalist]:
    """The recommendation and the baseline, then the confirmed points, then the rest, each the best first."""
    untuned = {front.best_default.trial: front.best_default} if front.best_default else {}
    points = untuned | {point.trial: point for point in front.points}
    roles = dict.fromkeys(untuned, "best untuned") | {front.recommended.trial: "recommended"}
    roles[front.baseline.trial] = "baseline"

    def place(point: Point) -> tuple[bool, bool, bool, float]:
        gain = point.comparison.difference if point.comparison else point.quality
        is_other = point.trial != front.recommended.trial, point.trial != front.baseline.trial
        return *is_other, point.verdict != "confirmed", -gain

    return [
        Finalist(point, roles.get(point.trial), front.verdict_of(point), _remarks(point), _faults(point))
        for point in sorted(points.values(), key=place)
    ]


def _remarks(point: Point) -> list[str]:
    comparison, remarks = point.comparison, []
    if comparison and comparison.better:
        remarks.append("better than the baseline")
    if point.items:
        remarks.append(f"stopped at {counted(point.items, 'item')}")
    if comparison and comparison.tested and comparison.items_to_settle:
        remarks.append(f"{counted(comparison.items_to_settle, 'fresh item')} would settle it")
    return remarks


def _faults(point: Point) -> list[str]:
    faults = [f"breaks the limit on {name}" for name in point.broken_constraints]
    if point.replicas_if_not_held:
        faults.append(f"needs {counted(point.replicas_if_not_held, 'replica')} to hold the rate")
    return faults
