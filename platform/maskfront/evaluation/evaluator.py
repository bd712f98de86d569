"""The one owner of a running sweep's pool and record. Work is keyed by trial, item and seed, and done once.

It lives in the driver, on an event loop of its own, because Tune needs the main thread.
"""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from maskfront.engine.request import Decoded, DecodeError, Request
from maskfront.errors import UserError
from maskfront.evaluation import metrics as figures
from maskfront.evaluation.cost_model import Prices
from maskfront.evaluation.splits import Case, fingerprint
from maskfront.evaluation.usage import UsageTracker
from maskfront.methods import Recipe
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Output, Split, Trial
from maskfront.runtime.backend import CHUNK as CHUNK
from maskfront.runtime.pool import Pool
from maskfront.runtime.scorer_pool import ScorerPool
from maskfront.tasks import Scored

if TYPE_CHECKING:
    from maskfront.sweeps.plan import Plan

_SCORING_S = 1
"""A chunk that takes longer to score is stored unscored first, so that a slow scorer puts none at risk."""


class Evaluator:
    def __init__(self, plan: "Plan", manifest: Manifest, pool: Pool, scoring: ScorerPool) -> None:
        self.plan, self.manifest, self.pool, self.scoring = plan, manifest, pool, scoring
        self.trials = plan.folder.trials()
        for trial in self.trials:  # Nothing works without the baseline, and its failure may have passed.
            if trial.status == "failed" and trial.recipe == plan.baseline.key:
                trial.status = "running"
        self.reprieved: list[Trial] = []
        """Stopped trials that no longer lose. They run on if there is time."""
        self._cases = {case.id: case for case in (*plan.items.search, *plan.items.holdout)}
        self.meter = UsageTracker(plan, manifest, pool)
        self._by_recipe = {trial.recipe: trial for trial in self.trials}
        self._turns = WeakValueDictionary[tuple[int, Split], asyncio.Lock]()
        self._of_baseline: list[Output] = []

    def knows(self, recipe: Recipe) -> bool:
        return recipe.key in self._by_recipe

    def enter(self, recipe: Recipe, origin: str) -> Trial:
        """The trial of a recipe: the stored one, or else a new one."""
        if (key := recipe.key) not in self._by_recipe:
            self._by_recipe[key] = trial = Trial(len(self.trials), key, origin)  # type: ignore[arg-type]
            self.trials.append(trial)
            self.plan.folder.write_trial(trial)
        return self._by_recipe[key]

    def recipe(self, trial: Trial) -> Recipe:
        try:
            return Recipe.model_validate(json.loads(trial.recipe))
        except ValueError as error:
            raise UserError(
                f"trial {trial.trial} of {self.plan.folder.location} has a recipe that cannot be built here: "
                f"{trial.recipe}. Install the package of its rule again, or use a new folder."
            ) from error

    def request(self, recipe: Recipe, case: Case, repeat: int = 0, *, memo: bool = False) -> Request:
        seed = (self.plan.spec.seed, int(case.id, 16), repeat)
        return Request(
            case.prompt_ids, recipe, seed, self.plan.part_of(recipe), memo, self.plan.part(recipe.steering)
        )

    async def evaluate(self, trial: Trial) -> None:
        """Run a trial on the search items, or finish it, and record it. A recipe that fails, fails alone."""
        try:
            outputs = await self.outputs(trial, "search", self.plan.items.search)
        except DecodeError as error:
            self.fail(trial, str(error))
            return
        await self.record(trial, outputs)

    @property
    def prices(self) -> tuple[Prices, Prices | None]:
        """Of a request alone, and under load if the spec asks about that."""
        prices, spec = self.manifest.prices, self.plan.spec
        return prices["1"], prices[str(spec.concurrency)] if spec.wants_throughput else None

    async def record(self, trial: Trial, outputs: Sequence[Output], stopped_by: int | None = None) -> None:
        """Give a trial the figures of its search outputs. A stopped one has those of the first items."""
        baseline = await self._baseline_outputs() if self.plan.spec.task.summary_metrics else []
        items = {output.item for output in outputs}
        found = self.means(outputs, [output for output in baseline if output.item in items])
        found |= figures.estimates(outputs, *self.prices)
        status = "complete" if stopped_by is None else "stopped"
        if (trial.status, trial.figures) != (status, found):
            trial.figures = found
            self.complete(trial, outputs, stopped_by)

    def complete(self, trial: Trial, outputs: Sequence[Output], stopped_by: int | None = None) -> None:
        """Record a trial as finished, with what its methods did on these outputs."""
        methods = self.recipe(trial).methods
        counts = Counter({name: 0 for method in methods for name in method.expected_mechanisms})
        for output in outputs:
            counts.update(output.counts)
        trial.status, trial.reason, trial.mechanisms = "complete", None, dict(counts)
        if stopped_by is not None:
            trial.stopped_by, trial.stopped_at = stopped_by, len({output.item for output in outputs})
            trial.status, trial.reason = (
                "stopped",
                f"beaten by trial {stopped_by} on {trial.stopped_at} items",
            )
        self.plan.folder.write_trial(trial)

    def reopen(self, trial: Trial) -> Trial:
        """Let a stopped trial run on. It keeps its outputs."""
        trial.status, trial.figures = "running", {}
        trial.reason = trial.stopped_by = trial.stopped_at = None
        self.plan.folder.write_trial(trial)
        return trial

    def fail(self, trial: Trial, reason: str) -> None:
        trial.status, trial.reason = "failed", reason
        trial.stopped_by = trial.stopped_at = None
        self.plan.folder.write_trial(trial)

    def close(self) -> None:
        self.meter.close()
        if self.trials:
            self.plan.folder.write_trials(self.trials)

    def means(self, outputs: Sequence[Output], baseline: Sequence[Output] = ()) -> dict[str, float]:
        spec = self.plan.spec
        asked = {int(name[5:]) for name in (*spec.objectives, *spec.constraints) if name.startswith("pass@")}
        means = figures.means(outputs, sorted(asked | ({1, spec.repeats} if spec.repeats > 1 else set())))
        return means | dict(spec.task.summarise(_scored(outputs), _scored(baseline or outputs)))

    async def outputs(
        self, trial: Trial, split: Split, cases: Sequence[Case], chunk: int = CHUNK
    ) -> list[Output]:
        """A trial's scored outputs for `cases`, in their order. Only what the folder lacks is decoded."""
        (outputs,) = [whole async for whole in self.prefixes(trial, split, cases, [len(cases)], chunk)]
        return outputs

    async def prefixes(
        self, trial: Trial, split: Split, cases: Sequence[Case], sizes: Sequence[int], chunk: int = CHUNK
    ) -> AsyncGenerator[list[Output], None]:
        """As `outputs`, for ever more of the cases. Nothing is decoded before it is asked for."""
        # Other trials may ask for the baseline's while it runs.
        async with self._turns.setdefault((trial.trial, split), asyncio.Lock()):
            known = {(output.item, output.repeat): output for output in await self._stored(trial, split)}
            for size in sizes:
                yield await self._outputs(trial, split, cases[:size], chunk, known)

    async def _baseline_outputs(self) -> list[Output]:
        if not self._of_baseline:
            baseline = self.enter(self.plan.baseline, "baseline")
            try:
                self._of_baseline = await self.outputs(baseline, "search", self.plan.items.search)
            except DecodeError as error:
                raise UserError(f"the baseline failed, so the search stops. It said: {error}") from error
        return self._of_baseline

    async def _outputs(
        self,
        trial: Trial,
        split: Split,
        cases: Sequence[Case],
        chunk: int,
        known: dict[tuple[str, int], Output],
    ) -> list[Output]:
        """`known` gains what is decoded."""
        recipe = self.recipe(trial)
        repeats = range(self.plan.spec.repeats if recipe.is_random else 1)
        wanted = [(case, repeat) for case in cases for repeat in repeats]
        missing = [(case, repeat) for case, repeat in wanted if (case.id, repeat) not in known]
        requests = [self.request(recipe, case, repeat, memo=split == "search") for case, repeat in missing]
        storing: list[asyncio.Task[list[Output]]] = []
        try:
            async with aclosing(self.pool.decode(requests, chunk)) as chunks:
                async for finished in chunks:
                    decodes = [(*missing[index], decoded) for index, decoded in finished]
                    storing.append(asyncio.create_task(self._store(trial, split, decodes)))
                    if any(task.done() and task.exception() for task in storing):
                        break  # A full disk or a broken scorer: decode no more.
        finally:  # Every chunk is awaited, so that none is still being written when a failure is recorded.
            stored = await asyncio.gather(*storing, return_exceptions=True)
        for result in stored:
            if isinstance(result, BaseException):
                raise result
            known |= {(output.item, output.repeat): output for output in result}
        return [known[case.id, repeat] for case, repeat in wanted]

    async def _store(
        self, trial: Trial, split: Split, decodes: list[tuple[Case, int, Decoded]]
    ) -> list[Output]:
        outputs = [
            Output(
                trial=trial.trial,
                split=split,
                item=case.id,
                repeat=repeat,
                text=decoded.text or "",
                ids=decoded.ids,
                answer_tokens=len(self.plan.model.answer_ids(decoded.ids)),
                work=decoded.work,
                counts=dict(decoded.counts),
                scores={},
                scorer="",
            )
            for case, repeat, decoded in decodes
        ]
        scoring = asyncio.ensure_future(self._score(outputs))
        try:
            if (await asyncio.wait([scoring], timeout=_SCORING_S))[1]:
                await self._write(outputs)
            await scoring
        finally:  # The decodes are kept even if the scorer fails. They are scored when the sweep resumes.
            scoring.cancel()
            await self._write(outputs)
        return outputs

    async def _write(self, outputs: Sequence[Output]) -> None:
        """A write that is cancelled is still finished, so two of one chunk never overlap."""
        writing = asyncio.get_running_loop().run_in_executor(
            None, self.plan.folder.write_chunk, [replace(one) for one in outputs]
        )
        try:
            await asyncio.shield(writing)
        finally:
            await asyncio.wait([writing])

    async def _stored(self, trial: Trial, split: Split) -> list[Output]:
        """The stored outputs, scored again wherever the scorer or the item's reference has changed."""
        chunks = self.plan.folder.chunks(trial.trial, split)
        for path, outputs in chunks.items():
            if stale := [o for o in outputs if o.item in self._cases and o.scorer != self._scorer_of(o.item)]:
                await self._score(stale)
                await asyncio.to_thread(self.plan.folder.write_chunk, outputs, path)
        return [output for outputs in chunks.values() for output in outputs]

    async def _score(self, outputs: Sequence[Output]) -> None:
        items = [self._cases[output.item].item for output in outputs]
        # As with passes, only the search shares. The noise floor must include the scorer's own noise.
        shares = self.plan.spec.workers.memo_mb and outputs[0].split == "search"
        scorer = self.scoring.score_once if shares else self.scoring.score
        scores = await scorer(items, [output.text for output in outputs])
        for output, score in zip(outputs, scores, strict=True):
            output.scores, output.scorer = dict(score), self._scorer_of(output.item)

    def _scorer_of(self, item: str) -> str:
        return fingerprint(self.plan.scorer_fingerprint, self._cases[item].item.reference)


def _scored(outputs: Sequence[Output]) -> list[Scored]:
    return [Scored(output.text, output.scores) for output in outputs]
