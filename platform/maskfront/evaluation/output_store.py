"""A trial's scored outputs: read from the folder, and decoded and scored only where they are missing."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from maskfront.engine.request import Decoded, DecodeError, Request
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case
from maskfront.evaluation.trial_store import TrialStore
from maskfront.fingerprints import fingerprint
from maskfront.methods import Recipe
from maskfront.records.rows import Output, Split, Trial
from maskfront.runtime.backend import CHUNK, Backend, Scorers

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan

_AT_RISK_S = 1
"""Decodes wait at most this long for others to share a file with, and as long again for their scores."""
_CACHED_TRIALS = 256
_Known = dict[tuple[str, int], Output]
"""By item and repeat."""


class OutputStore:
    def __init__(self, plan: "Plan", trials: TrialStore, backend: Backend, scorers: Scorers) -> None:
        self._plan, self._trials, self._backend, self._scorers = plan, trials, backend, scorers
        self._cases = {case.id: case for case in (*plan.items.search, *plan.items.holdout)}
        self._locks = WeakValueDictionary[tuple[int, Split], asyncio.Lock]()
        self._cache: dict[int, _Known] = {}
        """The search outputs of running trials, so that a rung does not read the earlier ones again."""
        self._baseline_key = plan.baseline.key
        self._baseline_texts: dict[tuple[str, int], str] = {}
        """By item and repeat, for a task that compares outputs with the baseline's."""

    async def get(
        self, trial: Trial, split: Split, cases: Sequence[Case], chunk: int = CHUNK
    ) -> list[Output]:
        """The outputs for `cases`, in their order. Raises `DecodeError` if the recipe fails."""
        recipe = self._trials.recipe(trial)
        repeats = range(self._plan.spec.repeats if recipe.is_random else 1)
        wanted = [(case, repeat) for case in cases for repeat in repeats]
        async with self._locks.setdefault((trial.trial, split), asyncio.Lock()):
            known = self._cache.pop(trial.trial, None) if split == "search" else None
            known = known or await self._read(trial, split)
            missing = [(case, repeat) for case, repeat in wanted if (case.id, repeat) not in known]
            if missing:
                await self._fetch_references(trial, split, [case.id for case, _ in missing])
                known |= _by_item(await self._decode(trial, recipe, split, missing, chunk))
            if split == "search" and trial.status == "running":
                self._cache[trial.trial] = known
                if len(self._cache) > _CACHED_TRIALS:
                    del self._cache[next(iter(self._cache))]
        return [known[case.id, repeat] for case, repeat in wanted]

    def release(self, trial: Trial) -> None:
        self._cache.pop(trial.trial, None)

    def request(self, recipe: Recipe, case: Case, repeat: int = 0, *, memo: bool = False) -> Request:
        plan = self._plan
        seed = (plan.spec.seed, int(case.id, 16), repeat)
        return Request(
            case.prompt_ids, recipe, seed, plan.part(recipe.rule), memo, plan.part(recipe.steering)
        )

    async def _read(self, trial: Trial, split: Split) -> _Known:
        """The stored outputs, scored again wherever the scorer or the item's reference has changed."""
        folder, known = self._plan.folder, _Known()
        chunks = folder.chunks(trial.trial, split)
        await self._fetch_references(trial, split, [one.item for chunk in chunks.values() for one in chunk])
        for path, outputs in chunks.items():
            stale = [one for one in outputs if self._is_in_use(one) and one.scorer != self._scorer_of(one)]
            if stale:
                await self._score(stale)
                keyed = [replace(output, recipe=trial.recipe) for output in outputs]
                await asyncio.to_thread(folder.write_chunk, keyed, path)
            known |= _by_item(outputs)
        return known

    def _is_in_use(self, output: Output) -> bool:
        """The folder may also hold outputs from a spec with other items or more repeats."""
        return output.item in self._cases and output.repeat < self._plan.spec.repeats

    async def _fetch_references(self, trial: Trial, split: Split, items: Sequence[str]) -> None:
        """If the task compares outputs with the baseline's, read or decode those first."""
        plan, texts = self._plan, self._baseline_texts
        if not plan.spec.task.compares_with_baseline or self._is_reference(trial.recipe, split):
            return
        cases = [self._cases[id_] for id_ in dict.fromkeys(items) if id_ in self._cases]
        cases = [case for case in cases if (case.id, 0) not in texts]
        if not cases:
            return
        baseline = self._trials.add(plan.baseline, "baseline")
        try:
            outputs = await self.get(baseline, "search" if split == "search" else "holdout", cases)
        except DecodeError as error:  # It is no fault of this trial's.
            raise UserError(f"the baseline failed, so nothing can be scored. It said: {error}") from error
        texts.update({(output.item, output.repeat): output.text for output in outputs})

    def _is_reference(self, recipe: str, split: Split) -> bool:
        """Whether these outputs are the baseline's first. Its rerun is scored against them too."""
        return recipe == self._baseline_key and split != "rerun"

    def _reference(self, output: Output) -> Any:
        if not self._plan.spec.task.compares_with_baseline:
            return self._cases[output.item].item.reference
        if self._is_reference(self._trials[output.trial].recipe, output.split):
            return output.text
        # A baseline that samples has an output for each repeat. A greedy one has just one.
        texts = self._baseline_texts
        return texts.get((output.item, output.repeat), texts[output.item, 0])

    async def _decode(
        self, trial: Trial, recipe: Recipe, split: Split, missing: Sequence[tuple[Case, int]], chunk: int
    ) -> list[Output]:
        """Decode, score and store. Results that arrive close together are stored as one chunk."""
        if refusal := self._plan.untracked(recipe):
            raise DecodeError(refusal)
        requests = [self.request(recipe, case, repeat, memo=split == "search") for case, repeat in missing]
        arrived: list[Output] = []
        storing: list[asyncio.Task[list[Output]]] = []

        def flush() -> None:
            if arrived:
                storing.append(asyncio.create_task(self._store(arrived.copy())))
                arrived.clear()

        try:
            async with aclosing(self._backend.decode(requests, chunk)) as results:
                async for finished in results:
                    if not arrived:
                        asyncio.get_running_loop().call_later(_AT_RISK_S, flush)
                    arrived += [self._output(trial, split, *missing[at], one) for at, one in finished]
                    if len(arrived) >= chunk:
                        flush()
                    if any(task.done() and task.exception() for task in storing):
                        break  # A full disk or a broken scorer: decode no more.
        finally:  # Every chunk is awaited, so that none is still being written when a failure is recorded.
            flush()
            await asyncio.gather(*storing, return_exceptions=True)
        return [output for task in storing for output in task.result()]

    def _output(self, trial: Trial, split: Split, case: Case, repeat: int, decoded: Decoded) -> Output:
        return Output(
            trial=trial.trial,
            split=split,
            item=case.id,
            repeat=repeat,
            text=decoded.text or "",
            ids=decoded.ids,
            answer_tokens=len(self._plan.model.answer_ids(decoded.ids)),
            work=decoded.work,
            counts=dict(decoded.counts),
            scores={},
            scorer="",
            recipe=trial.recipe,
        )

    async def _store(self, outputs: list[Output]) -> list[Output]:
        scoring = asyncio.ensure_future(self._score(outputs))
        try:
            await asyncio.wait([scoring], timeout=_AT_RISK_S)
            if not scoring.done():
                await self._write(outputs)
            await scoring
        finally:  # The decodes are kept even if the scorer fails. They are scored when the sweep resumes.
            scoring.cancel()
            await self._write(outputs)
        return outputs

    async def _write(self, outputs: Sequence[Output]) -> None:
        """Write a chunk. A write that is cancelled is still finished, so two of one chunk never overlap."""
        writing = asyncio.get_running_loop().run_in_executor(
            None, self._plan.folder.write_chunk, [replace(one) for one in outputs]
        )
        try:
            await asyncio.shield(writing)
        finally:
            await asyncio.wait([writing])

    async def _score(self, outputs: Sequence[Output]) -> None:
        items = [replace(self._cases[one.item].item, reference=self._reference(one)) for one in outputs]
        # As with passes, only the search shares. The noise floor must include the scorer's own noise.
        shares = self._plan.spec.workers.memo_mb and outputs[0].split == "search"
        scorer = self._scorers.score_once if shares else self._scorers.score
        scores = await scorer(items, [output.text for output in outputs])
        for output, score in zip(outputs, scores, strict=True):
            output.scores, output.scorer = dict(score), self._scorer_of(output)

    def _scorer_of(self, output: Output) -> str:
        return fingerprint(self._plan.scorer_fingerprint, self._reference(output))


def _by_item(outputs: Sequence[Output]) -> _Known:
    return {(output.item, output.repeat): output for output in outputs}
