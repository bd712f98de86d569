"""Confirms a search: times the finalists, freezes the front, and tests it on the held-out items.

The best of many equal recipes looks better than it is. So everything that decides which points are tested,
and in what order, is settled before any held-out item is decoded.
"""

import asyncio
from collections.abc import Sequence
from importlib.metadata import version
from statistics import fmean

from maskfront import checkout, statistics
from maskfront.callbacks import SweepCallback
from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.evaluation import pareto
from maskfront.evaluation.archive import ParetoArchive
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.ladder import ladder
from maskfront.evaluation.metrics import item_qualities
from maskfront.fingerprints import fingerprint
from maskfront.methods import Recipe
from maskfront.records.front import Changes, Environment, Front, GridCell, Holdout, NoiseFloor, Point, Replay
from maskfront.records.manifest import HoldoutUse, Timing
from maskfront.records.report.numbers import counted
from maskfront.records.rows import Output, Trial
from maskfront.runtime.backend import CHUNK
from maskfront.sweeps.cautions import cautions
from maskfront.sweeps.confirmation.defaults import (
    compare_with_defaults,
    cost_metric,
    doubts_about_gain,
    ran_a_default,
)
from maskfront.sweeps.confirmation.holdout import run_until_settled
from maskfront.sweeps.confirmation.methods import best_trials, method_searches
from maskfront.sweeps.confirmation.points import make_point
from maskfront.sweeps.confirmation.timing import TimingError, deciding_metrics, measure_latency

_PACKAGES = ("torch", "transformers", "ray", "optuna", "mlflow")
_Tested = tuple[dict[int, list[Output]], Sequence[statistics.Finding | None]]
"""The final outputs by trial, the baseline's too, and the findings in the order of the tests."""


class _FinalistFailed(Exception):
    """It is on record as failed, and the front must be frozen again without it."""


class Confirmation:
    """Turns the trials of a folder into a `Front`."""

    def __init__(self, evaluator: Evaluator, callback: SweepCallback) -> None:
        self._evaluator, self._callback = evaluator, callback
        self._plan, self._spec = evaluator.plan, evaluator.plan.spec
        self._baseline = evaluator.baseline

    async def run(self, device: str) -> Front:
        if self._plan.space:
            await self._evaluator.evaluate(self._plan.baseline)  # A user's own Tuner may not have run it.
            self._evaluator.check_baseline()
        while True:
            try:
                front = await self._attempt(device)
                self._plan.folder.write_replay(await self._replay(front))
            except DecodeError as error:
                raise UserError(f"a finalist could not be decoded or scored: {error}") from error
            except _FinalistFailed:
                if self._plan.methods:
                    await self._evaluator.refresh()  # The failed trial's method gets its next leader.
            else:
                return front

    async def _replay(self, front: Front) -> Replay:
        """Decode one prompt step by step with every point. Each has decoded it before, when it was timed."""
        evaluator, case, frames = self._evaluator, self._plan.timed[0], {}
        for point in front.points:
            request = evaluator.outputs.request(Recipe.model_validate(point.recipe), case)
            steps = await evaluator.backend.replay(request)
            frames[point.trial] = [self._plan.model.pieces(ids) for ids in steps]
        trial = front.recommended.trial
        others = {number: Changes.of(own) for number, own in frames.items() if number != trial}
        return Replay(trial=trial, prompt=case.prompt_text, frames=frames[trial], others=others)

    async def _attempt(self, device: str) -> Front:
        plan, baseline = self._plan, self._baseline
        timings, front = await self._freeze()
        rivals = [trial for trial in front if trial is not baseline]
        is_ladder = self._evaluator.screen and self._spec.recommend == "fastest" and plan.items.holdout
        rivals = rivals if is_ladder else await self._in_testing_order(rivals)
        holdout = self._note_look(rivals)
        outputs, findings = await (self._test_in_sequence if is_ladder else self._test_in_full)(rivals)
        noise_floor = await self._noise_floor(outputs[baseline.trial])
        if not plan.items.search:
            for trial in (baseline, *rivals):
                self._evaluator.record(trial, outputs[trial.trial])
        points = {
            trial.trial: make_point(self._evaluator, trial, outputs, timings, finding)
            for trial, finding in zip([baseline, *rivals], [None, *findings], strict=True)
        }
        methods = method_searches(self._evaluator)
        for method in methods:
            if method.best is not None:
                points[method.best].method = method.name
        await self._rank(points, outputs)
        eligible = [p for p in points.values() if p.verdict == "confirmed" and not p.broken_constraints]
        recommended = min(eligible, key=self._loss, default=points[baseline.trial])
        best_default, gain, doubts = None, None, []
        if holdout and self._spec.recommend == "fastest" and ran_a_default(self._evaluator):
            best_default, gain = await compare_with_defaults(
                self._evaluator, points, recommended, self._callback
            )
            doubts = doubts_about_gain(self._evaluator, best_default, recommended, gain)
        is_own_search = bool(plan.space) and self._evaluator.manifest.search is not None
        return Front(
            name=self._spec.name,
            folder=plan.folder.location,
            environment=self._environment(device),
            objectives=list(self._spec.objectives),
            minimised=[name for name in self._spec.objectives if self._spec.goal(name).sign > 0],
            concurrency=self._spec.concurrency,
            load=self._spec.load and self._spec.load.model_dump(exclude_none=True),
            recommend=self._spec.recommend,
            aim=self._spec.aim or "front",
            trials=len(self._evaluator.trials),
            search_items=len(plan.items.search),
            timed_items=len(plan.timed),
            holdout=holdout,
            noise_floor=noise_floor,
            baseline=points[baseline.trial],
            recommended=recommended,
            best_default=best_default,
            gain_over_defaults=gain,
            methods=methods,
            grid=self._grid(),
            constraints=list(self._spec.constraints),
            front=sorted((points[trial.trial] for trial in front), key=lambda point: point.cost("latency")),
            warnings=cautions(
                plan, self._evaluator.trials.rows, list(points.values()), recommended, is_own_search
            )
            + doubts,
            notes=self._evaluator.manifest.notes,
        )

    def _grid(self) -> list[GridCell]:
        found = ((cell, self._evaluator.trials.find(cell.recipe.key)) for cell in self._plan.grid)
        return [GridCell(values=cell.values, trial=trial.trial) for cell, trial in found if trial]

    async def _freeze(self) -> tuple[dict[int, Timing], list[Trial]]:
        """The ladder, each method's best, all fixed recipes, or the front by quality and measured cost."""
        evaluator, spec, screen = self._evaluator, self._spec, self._evaluator.screen
        if screen:
            others = (one for one in evaluator.trials if one is not self._baseline)
            contenders = [one.trial for one in others if evaluator.archive.is_contender(one)]
            finalists = [evaluator.trials[number] for number in ladder(screen, contenders, spec.finalists)]
        elif self._plan.methods:
            finalists = list(best_trials(evaluator).values())
        elif self._plan.space:
            finalists = ParetoArchive(self._plan, evaluator.trials).finalists()
        else:
            finalists = [evaluator.trials.add(recipe, "given") for recipe in self._plan.first]
        timed = list({trial.trial: trial for trial in (self._baseline, *finalists)}.values())
        try:
            timings = await measure_latency(evaluator, timed, self._callback)
        except TimingError as error:
            if error.trial is self._baseline or not self._plan.space:
                raise
            self._fail(error.trial, f"while it was timed: {error.reason}")
            raise _FinalistFailed from error
        if self._plan.methods:
            return timings, finalists
        if screen or not self._plan.space:
            return timings, timed
        figures = [trial.figures | deciding_metrics(timings[trial.trial]) for trial in finalists]
        losses = [[goal.sign * known[goal.measured] for goal in spec.goals] for known in figures]
        return timings, [finalists[index] for index in pareto.undominated(losses)]

    def _fail(self, trial: Trial, reason: str) -> None:
        self._evaluator.trials.fail(trial, reason)
        self._callback.on_warning(f"trial {trial.trial} failed {reason}")

    async def _in_testing_order(self, rivals: list[Trial]) -> list[Trial]:
        if not (self._plan.space and self._plan.items.holdout):
            return rivals
        searched = [
            item_qualities(await self._evaluator.outputs.get(trial, "search", self._plan.items.search))
            for trial in (self._baseline, *rivals)
        ]
        return [
            rivals[index] for index in statistics.testing_order(searched[1:], searched[0], self._plan.margin)
        ]

    def _note_look(self, rivals: list[Trial]) -> Holdout | None:
        """Count this use of the held-out items before they are decoded, so an interrupted run counts."""
        plan, manifest = self._plan, self._evaluator.manifest
        if not (items := [case.id for case in plan.items.holdout]):
            return None
        recipes = [trial.recipe for trial in (self._baseline, *rivals)]
        question = fingerprint(recipes, plan.margin, plan.scorer_fingerprint, plan.data_fingerprint)
        if all(look.question != question for look in manifest.looks):
            manifest.looks.append(HoldoutUse(question=question, items=items))
            plan.folder.write_manifest(manifest)
        looks = sum(not set(items).isdisjoint(look.items) for look in manifest.looks)
        looks += len(plan.overlaps)
        return Holdout(items=len(items), margin=plan.margin, looks=looks, exploratory=looks > 1)

    async def _test_in_sequence(self, rungs: list[Trial]) -> _Tested:
        """Test a ladder from its safe end. No recipe runs more items than its verdict needs."""
        items, findings = self._plan.items.holdout, list[statistics.Finding]()
        self._callback.on_stage(
            f"Confirming {counted(len(rungs), 'recipe')} on up to {len(items)} held-out items"
        )
        outputs = {self._baseline.trial: await self._evaluator.outputs.get(self._baseline, "holdout", items)}
        for trial in rungs:
            self._callback.on_progress("recipes", len(findings), len(rungs))
            is_reached = all(finding.verdict == "confirmed" for finding in findings)
            try:
                outputs[trial.trial], finding = await run_until_settled(
                    self._evaluator, trial, len(rungs), is_reached
                )
            except DecodeError as error:
                self._fail(trial, f"on a held-out item: {error}")
                raise _FinalistFailed from error
            findings.append(finding)
        return outputs, findings

    async def _test_in_full(self, rivals: list[Trial]) -> _Tested:
        plan, outputs = self._plan, await self._final_outputs([self._baseline, *rivals])
        if not plan.items.holdout:
            return outputs, [None] * len(rivals)
        baseline, *others = (item_qualities(outputs[trial.trial]) for trial in (self._baseline, *rivals))
        test = statistics.confirm if plan.space and not plan.methods else statistics.confirm_each
        return outputs, test(others, baseline, plan.margin)

    async def _final_outputs(self, trials: list[Trial]) -> dict[int, list[Output]]:
        items, outputs = self._plan.items, dict[int, list[Output]]()
        if items.holdout:
            self._callback.on_stage(
                f"Confirming {counted(len(trials), 'recipe')} on {len(items.holdout)} held-out items"
            )

        async def decode(trial: Trial) -> None:
            cases = items.holdout or items.search
            try:
                outputs[trial.trial] = await self._evaluator.outputs.get(
                    trial, "holdout" if items.holdout else "search", cases
                )
            except DecodeError as error:
                if trial is self._baseline or not self._plan.space:
                    raise
                self._fail(trial, f"on a held-out item: {error}")
            self._callback.on_progress("recipes", len(outputs), len(trials))

        await asyncio.gather(*map(decode, trials))
        if len(outputs) < len(trials):
            raise _FinalistFailed
        return outputs

    async def _noise_floor(self, first: list[Output]) -> NoiseFloor | None:
        holdout = self._plan.items.holdout
        if not holdout:
            return None
        # Alone, backwards and in small chunks: other neighbours, other shapes, and other workers.
        cases = holdout[: max(8, min(200, len(holdout) // 4))][::-1]
        again = await self._evaluator.outputs.get(self._baseline, "rerun", cases, CHUNK // 5)
        before = {(output.item, output.repeat): output for output in first}
        pairs = [(before[output.item, output.repeat], output) for output in again]
        return NoiseFloor(
            items=len(cases),
            outputs_changed=sum(old.text != new.text for old, new in pairs),
            quality_difference=fmean(new.scores["quality"] - old.scores["quality"] for old, new in pairs),
        )

    async def _rank(self, points: dict[int, Point], outputs: dict[int, list[Output]]) -> None:
        """Average ranks, for a scorer that compares outputs directly. It costs a call for each pair."""
        texts = [{output.item: output.text for output in reversed(outputs[trial])} for trial in points]
        cases = (self._plan.items.holdout or self._plan.items.search)[
            : min(self._spec.items.ranking, *map(len, texts))
        ]
        ranks = []
        for case in cases if len(points) > 1 else ():
            if (
                ranked := await self._evaluator.scorers.rank(case.item, [by[case.id] for by in texts])
            ) is None:
                return
            ranks.append(ranked)
            self._callback.on_progress("items ranked", len(ranks), len(cases))
        for point, own in zip(points.values(), zip(*ranks, strict=True), strict=False):
            point.average_rank = fmean(own)

    def _loss(self, point: Point) -> tuple[int, float]:
        """Points that hold the rate come first, and then those that need the fewest replicas."""
        if self._spec.recommend == "best":  # By the search items, so that the held-out figure stays unbiased.
            return point.replicas_if_not_held, -(
                point.quality if point.search_quality is None else point.search_quality
            )
        return point.replicas_if_not_held, point.cost(cost_metric(self._spec))

    def _environment(self, device: str) -> Environment:
        plan, manifest = self._plan, self._evaluator.manifest
        return Environment(
            model=plan.model.info.name,
            model_identity=plan.model.info.identity,
            task=self._spec.task.as_dict(),
            data_fingerprint=plan.data_fingerprint,
            scorer_fingerprint=plan.scorer_fingerprint,
            hardware=manifest.hardware or "",
            device=device,
            dtype=manifest.dtype or "",
            workers=self._evaluator.backend.usage().peak,
            versions={"maskfront": checkout.distribution().version}
            | {package: version(package) for package in _PACKAGES},
        )
