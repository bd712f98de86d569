"""Decodes and scores steered text in this process, and keeps each result in a scratch folder."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.steering.fit import LENGTH, MODEL, sources
from maskfront.config.spec import Items
from maskfront.engine.request import Request
from maskfront.evaluation.splits import divide
from maskfront.fingerprints import fingerprint
from maskfront.methods import Part, Recipe
from maskfront.model import Model
from maskfront.storage.atomic import write_atomically
from maskfront.tasks import Scored
from maskfront_workloads.tasks.attributes import Attributes

PLAIN = {
    "rule": {"name": "quota", "order": "random"},
    "temperature": 1,
    "length": LENGTH,
    "stop_at_eos": False,
}
Targets = Mapping[str, str]


@dataclass(frozen=True)
class Draw:
    """Which samples to take. Each seed has prompts of its own, so samples are independent."""

    split: str
    prompts: int
    seeds: Sequence[int]


def mean(outputs: Sequence[Scored], score: str = "control") -> float:
    return fmean(output.scores[score] for output in outputs)


def error(outputs: Sequence[Scored], score: str = "control") -> float:
    return float(np.std([output.scores[score] for output in outputs], ddof=1) / np.sqrt(len(outputs)))


class Lab:
    def __init__(self, data: Path | None, part: Path, scratch: Path) -> None:
        self._model, self._scratch = Model(MODEL, device="cpu", dtype="float32"), scratch
        self.part = Part.load(part, "steering", self._model.description.info)
        self.task = Attributes(attributes=sources(data))
        self._items = divide(self.task, self._model.description, Items(), 0)
        assert {case.id for case in self._items.holdout}.isdisjoint(self.part.items)

    def run(self, steering: Mapping | None, targets: Targets, draw: Draw) -> list[Scored]:
        """Unsteered if `steering` is None, but scored against the targets all the same."""
        recipe = Recipe.model_validate({**PLAIN, "steering": steering}).aimed(targets)
        return [output for seed in draw.seeds for output in self._scored(recipe, targets, draw, seed)]

    @cached_property
    def _scorer(self):
        return self.task.scorer()

    def _scored(self, recipe: Recipe, targets: Targets, draw: Draw, seed: int) -> list[Scored]:
        pool = getattr(self._items, draw.split)
        cases = [pool[(seed * draw.prompts + index) % len(pool)] for index in range(draw.prompts)]
        requests = [
            Request(case.prompt_ids, recipe, (seed, int(case.id, 16)), steering_part=self.part)
            for case in cases
        ]
        what = (recipe.steering and self.part.digest, recipe.key, [case.id for case in cases], seed)
        texts = self._kept(what, lambda: [decoded.text for decoded in self._model.generate_many(requests)])
        items = [replace(case.item, reference=targets) for case in cases]
        scores = self._kept((what, targets), lambda: self._scorer.score(items, texts))
        outputs = list(map(Scored, texts, scores))
        print(
            f"{recipe.label} on {draw.split} {seed}: control {mean(outputs):.2f}", file=sys.stderr, flush=True
        )
        return outputs

    def _kept(self, what, compute):
        path = self._scratch / f"{fingerprint(what)}.json"
        if not path.exists():
            write_atomically(path, json.dumps(compute()).encode())
        return json.loads(path.read_bytes())
