"""What the public benchmarks share: where their rows come from, and how shots are kept apart from items."""

from collections.abc import Sequence
from random import Random
from typing import ClassVar

import pydantic

from maskfront.errors import UserError
from maskfront.tasks import Item, NearbyPath, Pools, Row, Score, Scorer, Task
from maskfront_workloads.tasks.layout import Example, Layout


class Benchmark(Task):
    data: NearbyPath | None = None
    """The test items, in the benchmark's own format. With this given, nothing is downloaded."""
    train_data: NearbyPath | None = None
    """The items to search on and to take shots from."""
    shots: int | None = pydantic.Field(None, ge=0)
    """By default, as many as the protocol uses."""

    hub: ClassVar[str] = ""
    hub_has_train: ClassVar[bool] = True

    def layout(self, *, chat: bool) -> Layout:
        raise NotImplementedError

    def rows(self, source: str, split: str) -> Sequence[Row]:
        """The `test` or `train` split of a data set, or the whole of a file."""
        raise NotImplementedError

    def example(self, row: Row) -> Example:
        raise NotImplementedError

    def splits(self, seed: int) -> tuple[list[Example], list[Example]]:
        """The test and the training examples."""
        return self._read(self.data or self.hub, "test"), self._read(self.train_source, "train")

    def choose_shots(self, candidates: Sequence[Example], count: int, rng: Random) -> list[Example]:
        return rng.sample(candidates, count)

    @property
    def train_source(self) -> str | None:
        return self.train_data or (self.hub if self.hub_has_train and not self.data else None)

    def load(self, *, chat: bool, seed: int) -> Pools:
        layout = self.layout(chat=chat)
        count = layout.shots if self.shots is None else self.shots
        test, train = self.splits(seed)
        candidates = list({example.question: example for example in train or test}.values())
        if count > len(candidates) - (not train):
            raise UserError(
                f"{self.name}: {len(candidates)} different {'training' if train else 'test'} items are too "
                f"few to spare {count} shots. Lower `shots`, or give more items in `train_data`."
            )
        shots = self.choose_shots(candidates, count, Random(f"shots {seed}"))
        shown = {shot.question for shot in shots}

        def items(examples: Sequence[Example]) -> list[Item]:
            return [layout.item(each, shots, chat=chat) for each in examples if each.question not in shown]

        return Pools(items(test), items(train))

    def _read(self, source: str | None, split: str) -> list[Example]:
        return [self.example(row) for row in self.rows(source, split)] if source else []


class ItemScorer(Scorer):
    """Scores one output at a time."""

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return [self.score_one(item, output) for item, output in zip(items, outputs, strict=True)]

    def score_one(self, item: Item, output: str) -> Score:
        raise NotImplementedError


def marks(quality: float | None) -> Score:
    """None stands for an output in which no answer could be found."""
    return {"quality": float(quality or 0), "unreadable": float(quality is None)}


def malformed(reference: object, place: str, wanted: str) -> UserError:
    problem = f"the reference should be {wanted}, not {reference!r:.80}. Fix it."
    return UserError(f"{place}: {problem}" if place else problem)
