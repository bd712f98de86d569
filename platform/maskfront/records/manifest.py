"""The contents of `sweep.json`: what a folder's trials were run on, and what it has spent."""

import uuid
from typing import Any

import pydantic

from maskfront.records.front import FORMAT, UnderLoad, WorkerUsage


class HoldoutUse(pydantic.BaseModel):
    """One use of held-out items."""

    question: str
    """A hash of the recipes, their order, the margin and the scorer. Asking the same again is no new look."""
    items: list[str]


class Timing(pydantic.BaseModel):
    seconds: list[float] = []
    answer_tokens: int = 0
    throughput_rps: float | None = None
    under_load: UnderLoad | None = None
    speculate: int | None = None
    """What it was timed with, if the sweep chose that."""


class Membership(pydantic.BaseModel):
    """The study that a sweep is a part of."""

    id: str
    name: str


class Manifest(pydantic.BaseModel):
    format: int = FORMAT
    id: str = pydantic.Field(default_factory=lambda: uuid.uuid4().hex)
    name: str
    spec: dict[str, Any]
    """The spec of the latest run."""
    model: str
    model_identity: str
    paradigm: str | None = None
    """How the model writes, such as `masked` or `autoregressive`."""
    task: str
    study: Membership | None = None
    search_fingerprint: str
    """Of the search prompts, as token ids, and the seeds that they are decoded with."""
    edition: int = 1
    """Of the built-in methods, when the folder was begun."""
    dtype: str | None = None
    hardware: str | None = None
    prices: dict[str, dict[str, float]] = {}
    """By concurrency, the seconds that each unit of counted work takes on `hardware`."""
    sources: dict[str, str] = {}
    """Hashes of the user's own methods and of the parts that recipes name, by name or path."""
    timed: str | None = None
    """A hash of the finalists, items and hardware of `timings`."""
    timings: dict[int, Timing] = {}
    """By trial. They decide the frozen front, which must not change when its confirmation is resumed."""
    search_s: float = 0.0
    shifts: list[WorkerUsage] = []
    notes: list[str] = []
    """What the scorer says of itself."""
    warnings: list[str] = []
    """Those of the workers and the scorer."""
    parts: dict[str, str] = {}
    """By kind, the digest of the fitted part that the outputs were decoded with."""
    stage: str | None = None
    """What the latest run was doing."""
    search: dict[str, str] | None = {}
    """The sampler and the scheduler of the latest run. None if a user's own Tuner ran its trials."""
    baseline_trial: int = 0
    best_trial: int | None = None
    """The one that the search items would recommend."""
    looks: list[HoldoutUse] = []
    concluded: str | None = None
    """A hash of the spec, scorer and items that `front.json` is the finished result of."""
    chunks: int | None = None
    """How many output files there were then."""

    def forget_timings(self) -> None:
        self.timed, self.timings = None, {}

    @property
    def gpu_hours(self) -> float:
        return sum(shift.gpus * shift.seconds for shift in self.shifts) / 3600
