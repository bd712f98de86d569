"""What a sweep's steering did: when it pushed, what it changed, and some of its texts."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import pydantic

from maskfront.errors import UserError
from maskfront.methods import Part, Steering, Timetable
from maskfront.methods.steering import AnySteering
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front, Point
from maskfront.records.report.disagreements import Case, paired_outputs
from maskfront.records.rows import Trial

SAMPLES = 8
_OF_EVERY_SWEEP = ("quality", "steps", "passes", "token_rows", "answer_tokens")


@dataclass(frozen=True)
class Profile:
    attribute: str
    commitment: Sequence[float]
    schedules: Mapping[int, Sequence[float]]
    """By trial. The commitment is the first one's."""

    @property
    def dispersion(self) -> float:
        return pstdev(self.commitment) / fmean(self.commitment)

    @property
    def predicted_gain(self) -> float:
        """In control, of a schedule that follows the commitment over a uniform one of the same energy."""
        return math.hypot(1, self.dispersion)


@dataclass(frozen=True)
class Steered:
    profiles: list[Profile]
    trouble: str | None
    """Why there are no profiles."""
    leader: Point | None
    """The recommended point if it steers, or else the best finalist that does."""
    samples: list[Case]
    metrics: list[str]


def steered(folder: SweepFolder, front: Front, trials: Sequence[Trial]) -> Steered | None:
    finalists = sorted(
        (point for point in front.points if "steering" in point.recipe),
        key=lambda point: (point.trial != front.recommended.trial, -point.quality),
    )
    complete = (trial for trial in trials if trial.status == "complete")
    recipes = {point.trial: point.recipe for point in finalists} | {
        trial.trial: json.loads(trial.recipe)
        for trial in sorted(complete, key=lambda trial: -trial.figures.get("quality", 0))
    }
    if not (settings := {trial: one["steering"] for trial, one in recipes.items() if "steering" in one}):
        return None
    try:
        profiles, trouble = _profiles(_timetables(folder, settings)), None
    except UserError as error:
        profiles, trouble = [], str(error)
    leader = next((point for point in finalists if point.trial != front.baseline.trial), None)
    # Item ids are hashes, so these are as good as a random sample.
    cases = sorted(paired_outputs(folder, front, leader), key=_position) if leader else []
    names = dict.fromkeys(name for point in front.points for name in point.metrics)
    metrics = sorted((name for name in names if name not in _OF_EVERY_SWEEP), key=lambda name: "." in name)
    return Steered(profiles, trouble, leader, cases[:SAMPLES], metrics)


def _position(case: Case) -> tuple[int, str]:
    return case.rival.repeat, case.rival.item


def _timetables(
    folder: SweepFolder, settings: Mapping[int, Any]
) -> Iterator[tuple[int, Mapping[str, Timetable]]]:
    read = cache(Part.read)
    for trial, one in settings.items():
        try:
            method: Steering = pydantic.TypeAdapter(AnySteering).validate_python(one)
        except pydantic.ValidationError:
            raise UserError(
                f"the method '{one['name']}' cannot be built here. Install it, and run `maskfront report`."
            ) from None
        if kind := method.needs.part:
            path = Path(method.part) if method.part else folder.part_path(kind)
            yield trial, method.timetables(read(path, kind, "Restore it, and run `maskfront report`."))


def _profiles(by_trial: Iterator[tuple[int, Mapping[str, Timetable]]]) -> list[Profile]:
    """Those of the best trial. If it pushes evenly, the best schedule that does not is set beside it."""
    shown: dict[int, Mapping[str, Timetable]] = {}
    for trial, timetables in by_trial:
        varies = any(len(set(each.schedule)) > 1 for each in timetables.values())
        if timetables and (varies or not shown):
            shown[trial] = timetables
        if varies:
            break
    profiles: dict[str, Profile] = {}
    for timetables in shown.values():
        for attribute, timetable in timetables.items():
            schedules = {trial: own[attribute].schedule for trial, own in shown.items() if attribute in own}
            profiles.setdefault(attribute, Profile(attribute, timetable.commitment, schedules))
    return list(profiles.values())
