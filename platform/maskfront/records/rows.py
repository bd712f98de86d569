"""The rows of a sweep folder's tables."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from functools import lru_cache
from typing import Any, Literal, Self

import pyarrow as pa

from maskfront.engine.request import Work

Split = Literal["search", "holdout", "rerun"]
"""`rerun` is the baseline again on held-out items, for the noise floor."""
Origin = Literal["baseline", "default", "search", "given"]
"""`default` is a method at its declared defaults. `given` comes from `eval`, or from a user's own Tuner."""
_WORK = tuple(item.name for item in fields(Work))
METHOD_NAME_KEYS = ("rule", "guidance", "steering")
"""The keys of a recipe whose names make up its method's."""


@lru_cache(maxsize=10_000)
def method_of(recipe: str) -> str:
    """The method of a recipe's key, such as `threshold` or `quota+focore`."""
    data = json.loads(recipe)
    return "+".join(data[key]["name"] for key in METHOD_NAME_KEYS if key in data)


@dataclass
class Trial:
    trial: int
    recipe: str
    """As JSON."""
    origin: Origin
    status: Literal["running", "complete", "stopped", "failed"] = "running"
    reason: str | None = None
    mechanisms: dict[str, int] = field(default_factory=dict)
    """How often each of its methods' mechanisms acted, over the search items that it ran."""
    figures: dict[str, float] = field(default_factory=dict)
    """Means over those items. Each is a column of its own."""
    stopped_by: int | None = None
    """The trial that beat it in a race. None if a user's scheduler or the budget stopped it."""
    stopped_at: int | None = None
    """After how many items."""

    @property
    def method(self) -> str:
        return method_of(self.recipe)

    def as_row(self) -> dict[str, Any]:
        row = asdict(self)
        figures = row.pop("figures")
        return {**row, "mechanisms": json.dumps(self.mechanisms), **figures}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        own = {item.name: row.pop(item.name) for item in fields(cls) if item.name in row}
        figures = {name: value for name, value in row.items() if value is not None}
        return cls(**{**own, "mechanisms": json.loads(own["mechanisms"])}, figures=figures)


@dataclass
class Output:
    trial: int
    split: Split
    item: str
    repeat: int
    text: str
    ids: list[int]
    answer_tokens: int
    work: Work
    counts: dict[str, int]
    scores: dict[str, float]
    scorer: str
    """The fingerprint of the scorer that gave `scores`."""
    recipe: str | None = None
    """Its trial's, by which a lost trial is rebuilt. Release 0.1.0 did not store it."""

    def as_row(self) -> dict[str, Any]:
        row = {**vars(self), **vars(self.work), "quality": self.scores.get("quality", math.nan)}
        del row["work"]
        return {**row, "counts": json.dumps(self.counts), "scores": json.dumps(self.scores)}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        own = {item.name: row.get(item.name) for item in fields(cls)}
        nested = {"counts": json.loads(row["counts"]), "scores": json.loads(row["scores"])}
        return cls(**{**own, **nested, "work": Work(**{name: row.get(name) or 0 for name in _WORK})})


def trials_table(trials: list[Trial]) -> pa.Table:
    figures = dict.fromkeys(name for trial in trials for name in trial.figures)
    texts = ("recipe", "origin", "status", "reason", "mechanisms")
    columns = {
        "trial": pa.int64(),
        **dict.fromkeys(texts, pa.string()),
        **dict.fromkeys(figures, pa.float64()),
        **dict.fromkeys(("stopped_by", "stopped_at"), pa.int64()),
    }
    return pa.Table.from_pylist([trial.as_row() for trial in trials], pa.schema(columns))
