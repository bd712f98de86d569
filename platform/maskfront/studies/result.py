"""The contents of `study.json`: a study's sweeps, and how their winners did on each other's tasks."""

import uuid
from typing import Any, Literal

import pydantic

from maskfront.records.front import FORMAT, Bounds, Front
from maskfront.studies.spec import Paper

__all__ = ["Candidate", "Cell", "StudyResult", "TaskResult", "Transfer"]


class Cell(pydantic.BaseModel):
    """One sweep of a study."""

    model: str
    task: str
    seed: int
    folder: str
    """Its name within the study's folder. For sweeps that were joined, a whole path or URI."""
    key: str = ""
    """A hash of its model, task and seed, by which it keeps its folder when it is given another label."""
    state: Literal["waiting", "running", "stopped", "failed", "finished"] = "waiting"
    error: str | None = None
    is_autoregressive: bool = False
    start_from: list[str] | None = None
    """The folders of the cells that it started from. None until it has begun."""
    front: Front | None = None
    """Read from its own folder, if it has finished."""

    @property
    def title(self) -> str:
        return f"{self.model} on {self.task}, seed {self.seed}"


class TaskResult(pydantic.BaseModel):
    """A recipe against one task's baseline, on that task's held-out items."""

    quality: float
    difference: float
    interval: Bounds
    p_value: float
    speedup: float
    verdict: Literal["within the margin", "worse", "inconclusive", "breaks a constraint"]
    """Of this test alone."""


class Candidate(pydantic.BaseModel):
    """A recipe that was run on every task of a model."""

    label: str
    recipe: dict[str, Any]
    """Without a `length`, unless that was searched: each task keeps its own."""
    winner_of: list[str] = []
    finalist_of: list[str] = []
    results: dict[str, TaskResult] = {}
    """By task."""
    refusals: dict[str, str] = {}
    """By task, why it cannot run there."""
    speedup: float | None = None
    """The geometric mean over the tasks, if it ran on all."""
    confirmed: bool = False
    """On every task, with the error controlled over all the candidates."""


class Transfer(pydantic.BaseModel):
    model: str
    seed: int
    tasks: list[str]
    folders: dict[str, str] = {}
    """By task, the name of the folder that holds the candidates' outputs and timings."""
    candidates: list[Candidate] = []
    recommended: Candidate | None = None
    exploratory: bool = False
    """Whether held-out items had been used before, so that the error of 5% no longer holds."""
    error: str | None = None

    @property
    def advice(self) -> str:
        """The recommendation in one sentence."""
        best, tasks = self.recommended, f"all {len(self.tasks)} tasks"
        if self.error:
            return f"{self.model}: the winners were not compared across tasks, since {self.error}"
        if best is None:
            return (
                f"{self.model}: no recipe that is faster than the baseline was confirmed on {tasks}. Use "
                "each task's own."
            )
        return (
            f"{self.model}: use {best.label} for {tasks}. It is confirmed within the margin on each, and "
            f"{best.speedup:.1f} times as fast as the baseline on average"
            + "; exploratory, as held-out items were used before" * self.exploratory
            + "."
        )


class StudyResult(pydantic.BaseModel):
    format: int = FORMAT
    id: str = pydantic.Field(default_factory=lambda: uuid.uuid4().hex)
    name: str
    folder: str | None = None
    """None for sweeps that were joined."""
    state: Literal["running", "stopped", "finished"] = "running"
    """A finished study may have cells that failed."""
    cells: list[Cell]
    transfers: list[Transfer] = []
    paper: Paper | None = None
    warnings: list[str] = []

    @property
    def has_failures(self) -> bool:
        return any(one.error for one in self.cells) or any(one.error for one in self.transfers)

    def location_of(self, folder: str) -> str:
        """The path or URI of a cell's or a transfer's `folder`."""
        return f"{self.folder}/{folder}" if self.folder else folder
