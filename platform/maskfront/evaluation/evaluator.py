"""Evaluates recipes on the search items, and records their trials and outputs, which nothing else writes.

It lives in the driver, on an event loop of its own, because Tune needs the main thread.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.evaluation import metrics
from maskfront.evaluation.archive import ParetoArchive
from maskfront.evaluation.cost_model import CostModel, LoadedCostModel
from maskfront.evaluation.method_screen import MethodScreen
from maskfront.evaluation.output_store import OutputStore
from maskfront.evaluation.screen import Screen
from maskfront.evaluation.trial_store import TrialStore
from maskfront.methods import Recipe
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Output, Trial
from maskfront.runtime.backend import Backend, Scorers
from maskfront.statistics.scores import Floats
from maskfront.tasks import Scored

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan


@dataclass(frozen=True)
class Evaluation:
    trial: Trial
    items: int
    metrics: dict[str, float]
    """On the first `items` search items. Empty if the trial has failed."""


class Evaluator:
    """Gives a recipe's metrics, and keeps the front and the screens up to date with the trials that end."""

    def __init__(self, plan: "Plan", manifest: Manifest, backend: Backend, scorers: Scorers) -> None:
        self.plan, self.manifest, self.backend, self.scorers = plan, manifest, backend, scorers
        self.trials = TrialStore(plan.folder)
        self.outputs = OutputStore(plan, self.trials, backend, scorers)
        self._reset_screens()
        self.baseline = self.trials.add(plan.baseline, "baseline")
        manifest.baseline_trial = self.baseline.trial
        if self.baseline.status == "failed":  # Nothing works without it, and its failure may have passed.
            self.trials.update(self.baseline)
        self._baseline_outputs: list[Output] = []
        self._partial: dict[int, int] = {}
        """For each running trial, the items that it has been evaluated on so far."""

    async def evaluate(self, recipe: Recipe, n_items: int | None = None) -> Evaluation:
        """Evaluate a recipe on the first `n_items` search items, or on all of them, which completes it.

        Only what the folder lacks is decoded, so any call can be repeated. A recipe that fails, fails alone.
        """
        trial, total = self.trials.add(recipe, "given"), len(self.plan.items.search)
        n_items = min(n_items or total, total)
        if trial.status == "stopped" and n_items > (trial.stopped_at or 0):
            self.trials.update(trial)
        outputs = await self._search_outputs(trial, n_items)
        if outputs is None:
            return Evaluation(trial, n_items, {})
        found = await self._search_metrics(outputs)
        if trial is not self.baseline:
            await self._screen_baseline()
        if n_items == total:
            self.record(trial, outputs, figures=found)
            self.archive.add(trial)
            self._screen_in(trial, outputs)
        elif trial.status == "running":
            self._partial[trial.trial] = max(n_items, self._partial.get(trial.trial, 0))
        return Evaluation(trial, n_items, found)

    async def stop(self, trial: Trial, beaten_by: int | None = None, cause: str | None = None) -> None:
        """End a running trial with the items that it has been evaluated on."""
        if trial.status == "running" and trial.trial in self._partial:
            cause = cause or ("stopped early" if beaten_by is None else f"beaten by trial {beaten_by}")
            n_items = self._partial[trial.trial]
            await self._record_stopped(trial, n_items, beaten_by, f"{cause} on {n_items} items")

    async def stop_all(self) -> None:
        for trial in self.trials:
            await self.stop(trial)

    async def refresh(self) -> None:
        """Compute the ended trials' metrics again, under the present scorer, prices and objectives."""
        self._reset_screens()
        await self._screen_baseline()
        for trial in self.trials:
            if trial.status == "complete":
                await self.evaluate(self.trials.recipe(trial))
            elif trial.status == "stopped" and trial.stopped_at:
                await self._record_stopped(trial, trial.stopped_at, trial.stopped_by, trial.reason)

    def screen_of(self, trial: Trial) -> Screen | None:
        """The screen that judges a trial: the sweep's, or with `aim: methods` its method's."""
        return self.screen or self.method_screens.get(trial.method)

    async def item_losses(
        self, trial: Trial, n_items: int | None = None, names: Sequence[str] = ()
    ) -> Floats:
        """[metric, item], on the first `n_items` search items. By default the metrics are the objectives."""
        outputs = await self.outputs.get(trial, "search", self.plan.items.search[:n_items])
        return metrics.item_losses(outputs, names or self.plan.spec.objectives, *self._cost_models())

    def means(self, outputs: Sequence[Output], baseline: Sequence[Output] = ()) -> dict[str, float]:
        """The task's metrics and the counted work, averaged over the outputs."""
        spec = self.plan.spec
        asked = {int(name[5:]) for name in (*spec.objectives, *spec.constraints) if name.startswith("pass@")}
        means = metrics.means(outputs, sorted(asked | ({1, spec.repeats} if spec.repeats > 1 else set())))
        return means | dict(spec.task.summarise(_scored(outputs), _scored(baseline or outputs)))

    def record(self, trial: Trial, outputs: Sequence[Output], **outcome: object) -> None:
        """Record a trial as ended, by default as complete, with what its methods did on these outputs."""
        methods = self.trials.recipe(trial).methods
        counts = Counter({name: 0 for method in methods for name in method.expected_mechanisms})
        for output in outputs:
            counts.update(output.counts)
        self.trials.update(trial, **{"status": "complete", "mechanisms": dict(counts), **outcome})
        self._partial.pop(trial.trial, None)
        self.outputs.release(trial)

    def _reset_screens(self) -> None:
        plan, spec = self.plan, self.plan.spec
        settings = (
            plan.margin,
            len(plan.items.holdout),
            spec.recommend == "best",
            [*spec.cost_limits.values()],
        )
        self.archive = ParetoArchive(plan)
        self.screen = Screen(*settings) if spec.aim == "ship" else None
        self.method_screens = {name: MethodScreen(*settings) for name in plan.methods}
        self._screens = [self.screen] if self.screen else list(self.method_screens.values())

    async def _record_stopped(
        self, trial: Trial, n_items: int, beaten_by: int | None, reason: str | None
    ) -> None:
        outputs = await self._search_outputs(trial, n_items)
        if outputs is None:
            return
        figures = await self._search_metrics(outputs)
        if trial.status in ("running", "stopped"):  # Another Tune trial of its recipe may have completed it.
            self.record(
                trial,
                outputs,
                status="stopped",
                reason=reason,
                figures=figures,
                stopped_by=beaten_by,
                stopped_at=n_items,
            )
            self._screen_in(trial, outputs)

    async def _screen_baseline(self) -> None:
        """The screen judges every trial beside the baseline, so that must have ended."""
        if self._screens and self._screens[0].baseline is None:
            await self.evaluate(self.plan.baseline)
            self.check_baseline()

    def _screen_in(self, trial: Trial, outputs: Sequence[Output]) -> None:
        if not self._screens:
            return
        losses = metrics.item_losses(outputs, self.plan.spec.screened, *self._cost_models())
        for screen in self._screens if trial is self.baseline else ():
            screen.set_baseline(trial.trial, losses)
        if own := self.screen_of(trial):
            own.add(trial.trial, losses, self.archive.is_contender(trial))

    async def _search_outputs(self, trial: Trial, n_items: int) -> list[Output] | None:
        """None if the trial has failed, now or before."""
        if trial.status == "failed":
            return None
        try:
            return await self.outputs.get(trial, "search", self.plan.items.search[:n_items])
        except DecodeError as error:
            self.trials.fail(trial, str(error))
            return None

    async def _search_metrics(self, outputs: Sequence[Output]) -> dict[str, float]:
        if self.plan.spec.task.summary_metrics and not self._baseline_outputs:
            found = await self._search_outputs(self.baseline, len(self.plan.items.search))
            self.check_baseline()
            self._baseline_outputs = found or []
        items = {output.item for output in outputs}
        baseline = [output for output in self._baseline_outputs if output.item in items]
        return self.means(outputs, baseline) | metrics.estimates(outputs, *self._cost_models())

    def check_baseline(self) -> None:
        if self.baseline.status == "failed":
            raise UserError(f"the baseline failed, so the search stops. It said: {self.baseline.reason}")

    def _cost_models(self) -> tuple[CostModel, CostModel | None]:
        """For a request's latency, alone or under the spec's `load`, and for its share of a batch."""
        prices, spec = self.manifest.prices, self.plan.spec
        under_load = CostModel(prices[str(spec.concurrency)]) if spec.wants_throughput else None
        if spec.load and under_load:
            return LoadedCostModel(prices["1"], under_load, spec.concurrency, spec.load), under_load
        return CostModel(prices["1"]), under_load


def _scored(outputs: Sequence[Output]) -> list[Scored]:
    return [Scored(output.text, output.scores) for output in outputs]
