"""A task is items, a prompt for each, and a scorer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from maskfront import plugins, user_code
from maskfront.backbones.tokenizer import Prompt
from maskfront.config.settings import Settings, named
from maskfront.errors import UserError
from maskfront.tasks.outputs import read_outputs
from maskfront.tasks.prompt_template import PromptTemplate

Score = Mapping[str, float]
"""One output's marks by metric. `unreadable` is 1 where no answer could be found in the output."""
Labelled = Mapping[str, Mapping[str, Sequence[str]]]
"""Texts by attribute and class."""


@dataclass(frozen=True)
class Item:
    prompt: Prompt
    """Text, or chat messages."""
    reference: Any = None
    """What the scorer checks against. It must survive JSON."""
    prefill: str = ""
    """The start of the reply, written for the model. Outputs do not include it."""
    place: str = ""
    """Where a user finds the item, for messages: `items.csv, line 7`."""


@dataclass(frozen=True)
class Pools:
    test: Sequence[Item]
    """Held-out items come from here, and so do the search items if there is no `train`."""
    train: Sequence[Item] = ()


@dataclass(frozen=True)
class Scored:
    text: str
    scores: Score


@dataclass(frozen=True)
class Published:
    """A score that somebody else reported, with the protocol that `maskfront check` repeats."""

    model: str
    settings: Mapping[str, Any]
    """Of the task."""
    recipe: Mapping[str, Any]
    quality: float
    items: int
    """How many items the score was measured on."""
    source: str


class Scorer:
    """Scores outputs. It is made where the scoring runs, so it may hold a model."""

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> Sequence[Score]:
        raise NotImplementedError

    def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        """The rank of each of several recipes' outputs, 1 being best, if this scorer compares directly."""
        return None

    def notes(self) -> Sequence[str]:
        """What a reader of the scores should know, such as a classifier's own accuracy."""
        return ()


class Task(Settings):
    """The base class of tasks. Its fields are the keys that a spec gives under `task`."""

    chat: bool | None = None
    """Whether prompts go through the chat template. By default they do unless the model is a base model."""

    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {"quality": "max"}
    """Every `Score` has these. `quality` runs from 0 to 1. A recipe's figure is the mean over the items."""
    summary_metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {}
    """Figures of all of a recipe's outputs together, which `summarise` gives. They can be objectives too."""
    compares_with_baseline: ClassVar[bool] = False
    """Whether the scorer is given the text of the baseline's output on an item as that item's `reference`."""
    published: ClassVar[Sequence[Published]] = ()
    scorer_corrections: ClassVar[Sequence[str]] = ()
    """A sentence for each correction of the scorer, oldest first. A new one re-scores stored sweeps."""

    @property
    def name(self) -> str:
        return plugins.name_of("tasks", type(self))

    @property
    def length(self) -> int:
        """The positions to generate, where the recipe or the spec does not say."""
        return 256

    @property
    def isolation(self) -> Literal["none", "process", "model"]:
        """Where the scorer runs. One that waits on a process or a network, or holds a model, gets actors."""
        return "none"

    def load(self, *, chat: bool, seed: int) -> Pools:
        """Read and check the items. `chat` says which prompt protocol applies; `seed` draws any shots."""
        raise NotImplementedError

    def prompt_template(self, *, chat: bool, seed: int) -> PromptTemplate | None:
        """What `load` makes of a question, for a server to apply or to check. None if the task cannot say."""
        return None

    def load_inputs(self, source: str, *, chat: bool, seed: int) -> list[tuple[Item, Mapping[str, Any]]]:
        """The items in a file of `maskfront generate`, each with the keys to repeat beside its output."""
        if "data" not in type(self).model_fields:
            raise UserError(f"the task '{self.name}' reads no file. Leave out --task, or choose another.")
        items = self.model_copy(update={"data": source}).load(chat=chat, seed=seed).test
        return [(item, {"place": item.place, "reference": item.reference}) for item in items]

    def load_outputs(self, source: str, column: str | None) -> list[tuple[Item, str]]:
        """The items and outputs in a file of `maskfront score`. `column` is its --output-column."""
        return [
            (Item(row.get("prompt") or "", row.get("reference", row.get("answer")), place=row.place), output)
            for row, output in read_outputs(source, column, ["reference", "answer"])
        ]

    def scorer(self) -> Scorer:
        raise NotImplementedError

    def summarise(self, outputs: Sequence[Scored], baseline: Sequence[Scored]) -> Mapping[str, float]:
        """The `summary_metrics` of a recipe's outputs. `baseline` holds the baseline's, on the same items."""
        return {}

    def steering_targets(self) -> Mapping[str, str]:
        """The class wanted of each attribute. Steering that names no targets of its own takes these."""
        return {}

    def labelled(self) -> Labelled:
        """The texts that steering may be fitted on. The scorer must not have learnt from them."""
        return {}

    def ideal_output(self, item: Item) -> str | None:
        """An output that must get full marks, if one is known. A sweep checks that before it starts."""
        return None

    def scorer_source(self) -> bytes:
        """The code that scores, with its imports. When it or the settings change, a sweep re-scores.

        maskfront's own files are left out, or every upgrade would make a confirmed front a second look.
        A release that corrects one of its scorers must add to that task's `scorer_corrections`.
        """
        tasks = (kind for kind in type(self).__mro__ if issubclass(kind, Task))
        own = [kind for kind in tasks if not user_code.comes_with_maskfront(kind.__module__)]
        return user_code.class_source(self.name, own) if own else b""

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, **self.model_dump(mode="json", exclude_none=True)}


def task_class(name: str) -> type[Task]:
    return plugins.subclass("tasks", name, Task)


def _build(value: Any) -> Any:
    if isinstance(value, Task):
        return value
    name, settings = named(value)
    return task_class(name).model_validate(settings)


AnyTask = Annotated[Task, pydantic.BeforeValidator(_build)]
