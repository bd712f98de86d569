"""The settings that say where an attribute's labelled texts are, and who judges it."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from maskfront.config.settings import SettingError, Settings
from maskfront.tasks import NearbyPath
from maskfront_workloads.tasks.prompt_table import Text

FITTED = "fitted"


def _spelt(value: Any) -> Any:
    """YAML reads a label such as 1 or true as something other than text."""
    return str(value).lower() if isinstance(value, int | float) else value


Label = Annotated[Text, pydantic.BeforeValidator(_spelt)]


class Band(Settings):
    """The scores that make a class, both ends included."""

    min: float | None = None
    max: float | None = None

    @property
    def ends(self) -> tuple[float, float]:
        return -float("inf") if self.min is None else self.min, float("inf") if self.max is None else self.max

    @pydantic.model_validator(mode="after")
    def _holds_some_scores(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both.")
        if self.ends[0] > self.ends[1]:
            raise ValueError("`min` is above `max`. Swap them.")
        return self


class Source(Settings):
    data: tuple[NearbyPath, ...] = ()
    """Files or hub data sets, read as one. A preset needs none."""
    config: Text | None = None
    split: Text | None = None
    text_column: Text | None = None
    label_column: Text | None = None
    classes: dict[Label, Label | None] = pydantic.Field(default_factory=dict)
    """A class name for a label, or null to leave its texts out. A list names the labels 0, 1 and so on."""
    thresholds: dict[Label, Band] = pydantic.Field(default_factory=dict)
    """For labels that are scores. Texts that fall in no class are left out."""
    judge: NearbyPath | None = None
    """A hub classifier or its folder, or `fitted`, which is the default unless a preset names one."""
    judge_labels: dict[Label, Label] = pydantic.Field(default_factory=dict)
    """The class that each of the classifier's labels stands for, where their names differ."""

    @pydantic.field_validator("data", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        several = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [str(each) if isinstance(each, Path) else each for each in several]

    @pydantic.field_validator("classes", mode="before")
    @classmethod
    def _numbered(cls, value: Any) -> Any:
        return dict(enumerate(value)) if isinstance(value, list) else value

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.classes and self.thresholds:
            raise SettingError("give either `classes` or `thresholds`, not both.", "classes")
        if self.split and any(Path(each).is_file() for each in self.data):
            raise SettingError("a file has no splits. Remove this key.", "split")
        if self.judge_labels and self.judge in (None, FITTED):
            raise SettingError("they belong to a classifier. Name it in `judge`.", "judge_labels")
        bands = sorted(self.thresholds.items(), key=lambda named: named[1].ends)
        for (lower, below), (upper, above) in pairwise(bands):
            if below.ends[1] >= above.ends[0]:
                raise SettingError(f"'{lower}' and '{upper}' share some scores. Part them.", "thresholds")
        return self


def _in_full(value: Any) -> Any:
    """Expands the short form, which `--set` turns into `name` when it adds a key beside it."""
    if isinstance(value, Source):
        return value
    if not isinstance(value, Mapping):
        return {"data": value}
    settings = dict(value)
    return {"data": settings.pop("name"), **settings} if "name" in settings else settings


AnySource = Annotated[Source, pydantic.BeforeValidator(_in_full)]


class FittedJudge(Settings):
    """A logistic regression on the mean of an encoder's last hidden states."""

    encoder: NearbyPath = "sentence-transformers/all-MiniLM-L6-v2"
    texts: int = pydantic.Field(500, ge=10)
    """The most of each class to learn from."""
    tokens: int = pydantic.Field(32, ge=4)
    """It learns from this much of each text, so that its confidence is right for outputs of that length."""
