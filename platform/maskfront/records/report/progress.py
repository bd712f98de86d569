"""How the search's front grew, trial by trial."""

from collections.abc import Sequence

import moocore
import numpy as np

from maskfront.records.report.objectives import Objective, losses
from maskfront.records.rows import Trial


def hypervolumes(trials: Sequence[Trial], goals: Sequence[Objective]) -> dict[int, float]:
    """By trial, the hypervolume of all trials up to it, as a share of the last.

    Each objective is scaled to the trials' range, and the reference lies a tenth beyond the worst.
    """
    points = losses(trials, goals)
    points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    reference = np.full(len(goals), 1.1)
    volumes = [moocore.hypervolume(points[: end + 1], ref=reference) for end in range(len(trials))]
    return {trial.trial: volume / volumes[-1] for trial, volume in zip(trials, volumes, strict=True)}
