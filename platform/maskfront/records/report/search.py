"""The course of a search: how its front grew, and what each method's mechanisms did."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import moocore
import numpy as np

from maskfront.records.report.objectives import Objective, losses
from maskfront.records.report.recipes import method_names
from maskfront.records.rows import Trial


@dataclass
class Activity:
    times: int = 0
    trials_active: int = 0
    trials_enabled: int = 0


def mechanisms(trials: Sequence[Trial]) -> dict[str, dict[str, Activity]]:
    """By methods and mechanism. A trial counts its rule's and its guidance's together, so they are one."""
    found: dict[str, dict[str, Activity]] = defaultdict(lambda: defaultdict(Activity))
    for trial in trials:
        for name, times in trial.mechanisms.items():
            activity = found[method_names(json.loads(trial.recipe))][name]
            activity.times += times
            activity.trials_active += times > 0
            activity.trials_enabled += 1
    return {methods: dict(found[methods]) for methods in sorted(found)}


def hypervolumes(trials: Sequence[Trial], goals: Sequence[Objective]) -> dict[int, float]:
    """By trial, the hypervolume of all trials up to it, as a share of the last.

    Each objective is scaled to the trials' range, and the reference lies a tenth beyond the worst.
    """
    points = losses(trials, goals)
    points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    reference = np.full(len(goals), 1.1)
    volumes = [moocore.hypervolume(points[: end + 1], ref=reference) for end in range(len(trials))]
    return {trial.trial: volume / volumes[-1] for trial, volume in zip(trials, volumes, strict=True)}
