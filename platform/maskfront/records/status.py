"""How a sweep stands, read from its folder. A running sweep brings that up to date every few seconds."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import pydantic

from maskfront.records.folder import open_folder
from maskfront.records.front import WorkerUsage
from maskfront.records.rows import Trial


class TrialSummary(pydantic.BaseModel):
    """A trial's figures on the search items."""

    trial: int
    recipe: dict[str, Any]
    quality: float
    latency_est_s: float


class Status(pydantic.BaseModel):
    name: str
    folder: str
    model: str
    task: str
    state: Literal["running", "stopped", "finished"]
    stage: str | None
    """What it is doing, or was doing when it stopped."""
    trials: dict[str, int]
    """How many have each status."""
    budget: int
    """Of trials."""
    budget_decodes: int | None
    workers: list[WorkerUsage]
    """Of all runs of the folder."""
    gpu_hours: float
    baseline: TrialSummary | None
    best: TrialSummary | None
    """What the search items would recommend. It is not confirmed."""
    advice: str | None
    """The recommendation of a finished sweep."""


def read_status(path: Path | str) -> Status:
    folder, manifest = open_folder(path)
    trials, is_running = folder.trials(), folder.is_locked()
    front = folder.front() if manifest.concluded else None
    counts = Counter(trial.status for trial in trials)
    complete = {trial.trial: trial for trial in trials if trial.status == "complete" and trial.figures}
    is_search = manifest.spec.get("items", {}).get("search") != 0
    return Status(
        name=manifest.name,
        folder=folder.location,
        model=manifest.model,
        task=manifest.task,
        state="finished" if front else "running" if is_running else "stopped",
        stage=manifest.stage,
        trials={status: counts[status] for status in ("complete", "stopped", "failed", "running")},
        budget=manifest.spec["budget"]["trials"] if is_search else len(trials),
        budget_decodes=manifest.spec["budget"].get("decodes"),
        workers=[
            worker if is_running else worker.model_copy(update={"ended": worker.ended or "lost"})
            for worker in manifest.shifts
        ],
        gpu_hours=manifest.gpu_hours,
        baseline=_summary(complete, manifest.baseline_trial),
        best=_summary(complete, manifest.best_trial),
        advice=front.advice if front else None,
    )


def _summary(complete: dict[int, Trial], number: int | None) -> TrialSummary | None:
    if number is None or not (trial := complete.get(number)):
        return None
    figures = {name: trial.figures[name] for name in ("quality", "latency_est_s")}
    return TrialSummary(trial=trial.trial, recipe=json.loads(trial.recipe), **figures)
