"""An open sweep: its workers hold the model, trials can be run on them, and the front can be confirmed."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial
from ray.tune.schedulers import TrialScheduler

from maskfront.config.spec import EDGE, GRID
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.racing import rungs
from maskfront.evaluation.screen import Estimate, Screen
from maskfront.evaluation.usage import UsageTracker
from maskfront.records.front import Front
from maskfront.records.rows import Trial
from maskfront.runtime.backend import CHUNK, HardwareChanged
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.budget import SearchBudget
from maskfront.search.edge import EdgeSampler
from maskfront.search.samplers import SpaceSampler
from maskfront.search.space import Space
from maskfront.search.study import RecipeStudy
from maskfront.search.study_file import by_recipe, journal_storage, rebuild_study, stored_trials
from maskfront.search.tune.callbacks import MemoryCallback, ProgressCallback
from maskfront.search.tune.experiment import concurrent_trials, run_search
from maskfront.search.tune.kept import KeptTrialActors
from maskfront.search.tune.method_searcher import MethodSearcher
from maskfront.search.tune.scheduler import RacingScheduler, ScreeningScheduler, StoppingScheduler
from maskfront.search.tune.searcher import RecipeSearcher, SecondChance
from maskfront.search.tune.service import EvaluationService
from maskfront.search.tune.stoppers import FailureStopper
from maskfront.search.tune.trainable import RecipeTrainable
from maskfront.storage.atomic import written
from maskfront.storage.scratch import scratch_folder
from maskfront.sweeps.confirmation.confirm import Confirmation
from maskfront.sweeps.hooks import Hooks
from maskfront.sweeps.planning.start_from import Data
from maskfront.sweeps.prepare import prepare
from maskfront.sweeps.reporting import Reporter

_LIAR_FROM = 9
"""With this many trials running, TPE is told of them, or it would propose much the same for each."""


class SweepSession:
    """What `maskfront.open_sweep` yields. It can be used only within its `with` block."""

    def __init__(
        self,
        evaluator: Evaluator,
        hooks: Hooks,
        reporter: Reporter,
        conclude: Callable[[Front], None],
        wait_for_mlflow: Callable[[], None],
        trial_actors: KeptTrialActors | None,
    ) -> None:
        """`conclude` stores the result. `wait_for_mlflow` precedes timings, which its work would upset."""
        self.evaluator, self._plan, self._hooks, self._reporter = evaluator, evaluator.plan, hooks, reporter
        self._conclude, self._wait_for_mlflow, self._trial_actors = conclude, wait_for_mlflow, trial_actors
        self._usage = UsageTracker(evaluator)
        self._service: EvaluationService | None = None
        self._study: RecipeStudy | None = None
        self._front: Front | None = None
        self._device = ""
        self._is_open = False
        evaluator.manifest.search = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._save)
            self.loop = BackgroundLoop()
            stack.callback(self.loop.close)
            self.loop.spawn(self._usage.run(self._reporter))
            self._prepare()
            stack.callback(setattr, self, "_is_open", False)
            self._stack, self._is_open = stack.pop_all(), True
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._stack:
            if error_type is None and self._front is None:
                self._end_trials()

    @property
    def tune_path(self) -> str:
        """A `storage_path` for Tune's own files, within the sweep folder."""
        return str(self._plan.folder.path.absolute() / "tune")

    @property
    def trainable(self) -> type[RecipeTrainable]:
        """For a `Tuner` of your own. A config is a recipe, and the keys it leaves out are the baseline's."""
        self._check_is_open()
        if self._service is None:
            self._service = EvaluationService(self.evaluator, self.loop, self._rungs(), is_for_user=True)
        return self._service.trainable()

    def searcher(self) -> RecipeSearcher:
        """The sweep's own searcher, over the spec's `space` and within its `budget`."""
        return self._searcher(reopened=[])

    def scheduler(self) -> StoppingScheduler:
        """The sweep's own scheduler, which stops trials as the spec's `aim` and `racing` say."""
        self._check_is_open()
        kind = ScreeningScheduler if self._plan.spec.is_screened else RacingScheduler
        return kind(self.evaluator, self.loop, self._plan.spec.race_within(self._plan.margin))

    def search(self) -> None:
        """Run the search that the spec describes."""
        self._check_is_open()
        self.evaluator.manifest.search = self._hooks.names
        scheduler: TrialScheduler | None = self._hooks.scheduler
        reopened, second_chance = list[Trial](), None
        if scheduler is None:
            scheduler = self.scheduler()
            reopened = self.loop.run(scheduler.no_longer_beaten())
            second_chance = scheduler.second_chance if isinstance(scheduler, ScreeningScheduler) else None
        searcher = self._searcher(reopened, second_chance)
        if reopened:
            fate = "they run on" if searcher.has_work else "raise the budget to let them"
            self._reporter.note(f"{len(reopened)} stopped trials are no longer beaten; {fate}")
        if searcher.has_work:
            self._run_tune(searcher, scheduler)

    def confirm(self) -> Front:
        """Time the finalists, test them on the held-out items, and write `front.json` and the report."""
        while self._front is None:
            self._check_is_open()
            self._end_trials()
            self._wait_for_mlflow()
            try:
                self._front = self.loop.run(Confirmation(self.evaluator, self._reporter).run(self._device))
            except HardwareChanged as change:  # As a resume on other hardware: nothing is decoded again.
                self._reporter.on_warning(f"{change}. All latencies are taken again, on what there is now.")
                self._prepare()
                if self.evaluator.manifest.search is not None:
                    self.search()
            else:
                self._stack.close()
                self._conclude(self._front)
        return self._front

    def _check_is_open(self) -> None:
        if not self._is_open:
            raise UserError("this sweep is confirmed, or its `with` block has ended. Open it again.")

    def _searcher(self, reopened: list[Trial], second_chance: SecondChance | None = None) -> RecipeSearcher:
        self._check_is_open()
        plan, trials, screens = self._plan, self.evaluator.trials, self.evaluator.method_screens
        assert plan.space, "fixed recipes are compared without a search"
        samplers = {name: self._sampler(one.space, screens[name]) for name, one in plan.methods.items()}
        sampler = next(iter(samplers.values()), None) or self._sampler(plan.space, self.evaluator.screen)
        earlier = self._optuna_trials()
        plan.folder.study.unlink(missing_ok=True)  # An earlier searcher may still hold it open.
        journal = self._stack.enter_context(plan.folder.study.open("wb", buffering=0))
        study = RecipeStudy(plan.spec, plan.space, plan.model.info, sampler, journal_storage(journal))
        self._study = study
        again = {trial.trial for trial in reopened}
        study.add((one for one in trials if one.status != "running" and one.trial not in again), earlier)
        first_rung = self._rungs(self._concurrency())[0] if second_chance and plan.spec.race else None
        budget = SearchBudget(self.evaluator, self.loop, self._usage, self._reporter, first_rung)
        arguments = self.evaluator, self.loop, study, budget, self._reporter, reopened, second_chance
        return MethodSearcher(*arguments, samplers) if samplers else RecipeSearcher(*arguments)

    def _optuna_trials(self) -> dict[str, FrozenTrial]:
        """By recipe, as `study.log` has them. It is read only if this run has not written it."""
        if self._study:
            return by_recipe(self._study.study.get_trials(deepcopy=False))
        return stored_trials(self._plan.folder.study)

    def _sampler(self, space: Space, screen: Screen | None) -> BaseSampler:
        plan, chosen = self._plan, self._hooks.sampler
        seed = plan.spec.seed + len(self.evaluator.trials) - 1
        if not isinstance(chosen, str):
            return chosen
        if chosen == EDGE and screen:
            return EdgeSampler(screen, space, plan.model.info, seed, self._earlier_estimates)
        name = "random" if chosen == GRID else chosen  # A grid never asks it.
        return SpaceSampler(name, space, plan.model.info, seed, self._concurrency() >= _LIAR_FROM)

    @cached_property
    def _earlier_estimates(self) -> list[tuple[Data, Estimate]]:
        return self._plan.start.estimates()

    def _prepare(self) -> None:
        while True:
            with suppress(HardwareChanged):
                self._device = self.loop.run(prepare(self.evaluator, self._reporter, self._wait_for_mlflow))
                return

    def _run_tune(self, searcher: RecipeSearcher, scheduler: TrialScheduler) -> None:
        users_callbacks = self._hooks.tune_callbacks
        concurrency, is_raced = self._concurrency(), bool(self._plan.spec.race or self._hooks.scheduler)
        sizes = self._rungs(concurrency) if is_raced else [len(self._plan.items.search)]
        progress = ProgressCallback(self.evaluator, searcher.budget, self._reporter)
        is_watched = users_callbacks or self._hooks.scheduler  # They may read Tune's ended trials.
        self._reporter.on_stage("Searching")
        progress.report()
        with ExitStack() as stack:
            storage = Path(self.tune_path)  # Only a user's loggers write anything worth keeping.
            if not users_callbacks:
                storage = stack.enter_context(scratch_folder("tune"))
            run_search(
                partial(EvaluationService, self.evaluator, self.loop, sizes),
                searcher,
                scheduler,
                FailureStopper(self.evaluator, self.loop, self._reporter),
                [progress, *users_callbacks] if is_watched else [progress, MemoryCallback()],
                concurrency,
                storage,
                self._trial_actors,
            )
        self.loop.raise_failure()

    def _concurrency(self) -> int:
        spec, workers = self._plan.spec, self.evaluator.backend.max_workers
        is_raced, items = bool(spec.race or self._hooks.scheduler), len(self._plan.items.search)
        rung = spec.racing_settings.first if is_raced else items
        return spec.max_concurrent_trials or concurrent_trials(workers, items, rung, self._device != "cpu")

    def _rungs(self, concurrency: int | None = None) -> list[int]:
        """On GPUs the first rung grows until the running trials fill the batches, up to a quarter."""
        first, items = self._plan.spec.racing_settings.first, len(self._plan.items.search)
        if concurrency and self._device != "cpu":
            first = max(first, min(CHUNK * self.evaluator.backend.max_workers // concurrency, items // 4))
        return list(rungs(first, items))

    def _end_trials(self) -> None:
        """Record the trials that a user's own Tuner stopped, of which it does not tell us."""
        if self._service:
            self._service.close()
            self._service = None
        self.loop.run(self.evaluator.stop_all())

    def _save(self) -> None:
        """Give the workers back, and leave the trials, the study and the manifest in their final form."""
        evaluator, folder = self.evaluator, self._plan.folder
        evaluator.backend.close()
        self._usage.update()
        folder.write_manifest(evaluator.manifest)
        evaluator.trials.close()
        if self._plan.space:
            stored = self._optuna_trials()
            with written(folder.study) as file:
                rebuild_study(self._plan.spec, evaluator.trials.rows, stored, journal_storage(file))
            folder.upload(folder.study)
            self._study = None
        folder.upload(Path(self.tune_path))
