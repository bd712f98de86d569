"""The puzzles that `tiny` was trained on, drawn afresh and checked by their validators."""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random

import pydantic

from maskfront.tasks import Item, Pools, Score, Scorer, Task
from maskfront_workloads.tiny import puzzles


class Validators(Scorer):
    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        pairs = zip(items, outputs, strict=True)
        return [{"quality": float(puzzles.is_solved(str(item.prompt), output))} for item, output in pairs]


class Puzzles(Task):
    kinds: tuple[puzzles.Kind, ...] = pydantic.Field(tuple(puzzles.PUZZLES), min_length=1)
    size: puzzles.Length = 16
    """The canvas that the answers must fit. A larger one has longer lists to shuffle and to copy."""
    count: int = pydantic.Field(6000, ge=1, le=1_000_000)
    """Puzzles drawn, of which the repeats are then dropped."""

    @property
    def length(self) -> int:
        return self.size

    def load(self, *, chat: bool, seed: int) -> Pools:
        rng = Random(f"puzzles {seed}")
        drawn = dict(puzzles.draw(kind, rng, self.size) for kind in islice(cycle(self.kinds), self.count))
        return Pools([Item(prompt, answer) for prompt, answer in drawn.items()])

    def scorer(self) -> Scorer:
        return Validators()

    def ideal_output(self, item: Item) -> str:
        return item.reference
