"""Decodes and scores recipes in this process, and keeps each result in a scratch folder."""

import json
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from benchmarks.methods.studies import SEED, Study
from maskfront.backbones.backbone import load_backbone
from maskfront.backbones.description import describe
from maskfront.config.spec import Items
from maskfront.engine.engine import Engine
from maskfront.evaluation.splits import Case, divide, fingerprint
from maskfront.fitting import Request, Workbench
from maskfront.fitting.fitter import fitter_class
from maskfront.methods import Part, Recipe
from maskfront.storage.atomic import write_atomically
from maskfront.tasks.task import AnyTask

_MEMO_BYTES = 2**30


@dataclass(frozen=True)
class Result:
    """One recipe on some items."""

    recipe: Recipe
    outputs: list[dict[str, Any]]

    def column(self, key: str) -> np.ndarray:
        return np.array([output[key] for output in self.outputs], float)

    def mean(self, key: str) -> float:
        return float(self.column(key).mean())

    def cost(self, baseline: "Result") -> float:
        """Token rows fed to the model, as a share of the baseline's."""
        return self.mean("rows") / baseline.mean("rows")


class Lab:
    """The model and the scorer load only when a result is missing."""

    def __init__(self, study: Study, scratch: Path) -> None:
        self.study, self.model, self._scratch = study, describe(study.model), scratch
        scratch.mkdir(parents=True, exist_ok=True)
        read = pydantic.TypeAdapter(AnyTask).validate_python
        self._tasks = {length: read(task) for length, task in study.tasks.items()}
        sizes = Items(search=study.search, holdout=max(study.holdout, study.longer))
        self._divisions = {
            length: divide(task, self.model, sizes, SEED) for length, task in self._tasks.items()
        }
        self._parts: dict[str, Part] = {}
        self._scores: dict[tuple[str, str], float] = {}

    def on_search(self, recipes: Sequence[Recipe]) -> list[Result]:
        return self._run(recipes, self._divisions[self.study.length].search)

    def on_holdout(self, recipes: Sequence[Recipe]) -> list[Result]:
        """The recipes share a length."""
        length = recipes[0].length
        count = self.study.holdout if length == self.study.length else self.study.longer
        return self._run(recipes, self._divisions[length].holdout[:count])

    def baseline(self, length: int) -> Result:
        return self.on_holdout([self.study.plain(length)])[0]

    def part(self, kind: str) -> Part:
        if kind not in self._parts:
            shipped = self.model.checkpoint.folder / "parts" / f"{kind}.safetensors"
            path = self._fitted(kind) if kind in self.study.fits else shipped
            self._parts[kind] = Part.load(path, kind, self.model.info)
        return self._parts[kind]

    @cached_property
    def _engine(self) -> Engine:
        return Engine(load_backbone(self.model, device="cpu", dtype="float32"), memo_bytes=_MEMO_BYTES)

    @cached_property
    def _scorer(self):
        return self._tasks[self.study.length].scorer()

    def _fitted(self, kind: str) -> Path:
        fitter = fitter_class(kind).model_validate(self.study.fits[kind])
        cases = self._divisions[self.study.length].for_fitting(fitter.prompts, self.study.length)
        name = fingerprint(self.model.info.identity, fitter.model_dump(), [case.id for case in cases])
        path = self._scratch / f"{kind}-{name}.safetensors"
        if not path.exists():
            prompts, length = [case.prompt_ids for case in cases], self.study.length
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                bench = Workbench(
                    self.model.info,
                    "cpu",
                    prompts,
                    length,
                    self.study.block or length,
                    SEED,
                    self._engine.decode,
                    Path(folder),
                )
                fitter.fit(bench).save(path)
            self._log(f"fitted {kind}")
        return path

    def _part_for(self, recipe: Recipe) -> Part | None:
        return self.part(kind) if (kind := recipe.rule.needs.part) else None

    def _path(self, recipe: Recipe) -> Path:
        part, task = self._part_for(recipe), self._tasks[recipe.length]
        name = fingerprint(self.model.info.identity, task.as_dict(), recipe.key, part and part.digest)
        return self._scratch / f"{name}.json"

    def _run(self, recipes: Sequence[Recipe], cases: Sequence[Case]) -> list[Result]:
        recipes = [recipe.resolved(self.model.info) for recipe in recipes]
        paths = [self._path(recipe) for recipe in recipes]
        distinct = dict(zip(paths, recipes, strict=True))
        known = {path: json.loads(path.read_bytes()) if path.exists() else {} for path in distinct}
        for outputs in known.values():
            self._scores |= {(id_, output["text"]): output["quality"] for id_, output in outputs.items()}
        # An item's recipes run side by side, where they can share passes.
        missing = [(path, case) for case in cases for path in distinct if case.id not in known[path]]
        for first in range(0, len(missing), self.study.decodes_at_once):
            chunk = missing[first : first + self.study.decodes_at_once]
            outputs = self._decode([(distinct[path], case) for path, case in chunk])
            for (path, case), output in zip(chunk, outputs, strict=True):
                known[path][case.id] = output
            for path in {path for path, _ in chunk}:
                write_atomically(path, json.dumps(known[path]).encode())
            self._log(f"{first + len(chunk)} of {len(missing)} decodes")
        return [Result(distinct[path], [known[path][case.id] for case in cases]) for path in paths]

    def _decode(self, pairs: Sequence[tuple[Recipe, Case]]) -> list[dict[str, Any]]:
        requests = (
            Request(case.prompt_ids, recipe, (SEED,), self._part_for(recipe)) for recipe, case in pairs
        )
        done = list(zip((case for _, case in pairs), self._engine.decode(requests), strict=True))
        new = {
            (case.id, one.text): case.item for case, one in done if (case.id, one.text) not in self._scores
        }
        scores = self._scorer.score(list(new.values()), [text for _, text in new])
        self._scores |= {key: score["quality"] for key, score in zip(new, scores, strict=True)}
        return [
            {
                "text": one.text,
                "quality": self._scores[case.id, one.text],
                "passes": one.passes,
                "rows": one.work.rows,
                "counts": {name: int(count) for name, count in one.counts.items()},
                "trace": {name: array.tolist() for name, array in one.trace.items()},
            }
            for case, one in done
        ]

    def _log(self, message: str) -> None:
        spent = f"{self._engine.passes_run} passes run, {time.process_time():.0f} s of CPU"
        print(f"{self.study.model}: {message} ({spent})", file=sys.stderr, flush=True)
