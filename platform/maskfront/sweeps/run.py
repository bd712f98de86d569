"""Runs a sweep from start to finish: locks the folder, starts Ray and the workers, and syncs MLflow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import product

from maskfront.callbacks import SweepCallback, SweepProgress
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest, Membership
from maskfront.records.repair import repair
from maskfront.records.report import write_report
from maskfront.runtime.cluster import cluster
from maskfront.runtime.pool import Pool, fetch_weights
from maskfront.runtime.scorer_pool import ScorerPool
from maskfront.runtime.signals import interrupt_on_sigterm, terminable
from maskfront.runtime.workers.kept import KeptWorkers
from maskfront.runtime.workers.worker import Worker
from maskfront.search.tune.kept import KeptTrialActors
from maskfront.sweeps.cautions import cautions_before
from maskfront.sweeps.hooks import Hooks, load_hooks
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.planning.sources import correction_notes
from maskfront.sweeps.reporting import PythonWarnings, Reporter, logging_to
from maskfront.sweeps.resume import conclude, open_manifest
from maskfront.sweeps.session import SweepSession
from maskfront.tracking.sync_thread import SyncThread

_logger = logging.getLogger(__name__)


class SharedRuntime(ExitStack):
    """What the sweeps of a study share: Ray and its actors. The first that needs them starts them."""

    def __init__(self, study: Membership) -> None:
        super().__init__()
        self.study, self.workers, self.trial_actors = study, KeptWorkers(), KeptTrialActors()
        self.is_connected = False

    def connect(self) -> None:
        if not self.is_connected:
            self.enter_context(cluster())
            self.callback(self.workers.close)
            self.callback(self.trial_actors.close)
            self.is_connected = True


@dataclass(frozen=True)
class _Run:
    plan: Plan
    manifest: Manifest
    hooks: Hooks
    reporter: Reporter
    mlflow: SyncThread
    shared: SharedRuntime | None


def run_sweep(
    plan: Plan,
    callback: SweepCallback | None = None,
    worker: type[Worker] = Worker,
    hooks: Hooks | None = None,
    shared: SharedRuntime | None = None,
    on_open: Callable[[Evaluator], None] = lambda evaluator: None,
) -> Front:
    """Search and confirm, unless the folder holds the result already.

    `worker` is the actors' class. `on_open` is called before anything is decoded, with the folder locked.
    """
    with _open_run(plan, callback, hooks, shared) as run:
        is_unsearched = plan.space and run.manifest.search is None
        front = plan.folder.front() if run.manifest.concluded and not is_unsearched else None
        if front is None:
            with _open_session(run, worker) as session:
                on_open(session.evaluator)
                if plan.space:
                    session.search()
                front = session.confirm()
        else:
            write_report(plan.folder)
        run.mlflow.finish(plan.folder.trials(), front)
    return front


@contextmanager
def open_sweep(plan: Plan, hooks: Hooks) -> Iterator[SweepSession]:
    """A session in which the caller runs the trials."""
    with _open_run(plan, None, hooks) as run:
        with _open_session(run, Worker) as session:
            yield session
        front = plan.folder.front() if run.manifest.concluded else None
        if front:
            run.mlflow.finish(plan.folder.trials(), front)
        else:
            run.mlflow.update(session.evaluator.trials.rows)
            run.mlflow.wait()


@contextmanager
def _open_run(
    plan: Plan, callback: SweepCallback | None, hooks: Hooks | None, shared: SharedRuntime | None = None
) -> Iterator[_Run]:
    hooks, folder = hooks or load_hooks(plan.spec), plan.folder
    with terminable(), folder.locked():
        corrections = correction_notes(plan.spec.task, folder)
        manifest = open_manifest(plan)
        manifest.warnings += corrections
        manifest.paradigm = plan.model.info.paradigm
        manifest.study = shared.study if shared else manifest.study
        repairs = repair(folder, manifest, plan.origin_of)
        reporter = Reporter(manifest, [callback or PythonWarnings(), *hooks.sweep_callbacks])
        with logging_to(folder), closing(SyncThread(folder, manifest, reporter.on_warning)) as mlflow:
            cautions = (*cautions_before(plan), *hooks.cautions(plan.spec, len(plan.items.search)))
            for text in (*corrections, *repairs, *cautions):
                reporter.on_warning(text)
            yield _Run(plan, manifest, hooks, reporter, mlflow, shared)


@contextmanager
def _open_session(run: _Run, worker: type[Worker]) -> Iterator[SweepSession]:
    plan, manifest, reporter, spec = run.plan, run.manifest, run.reporter, run.plan.spec
    manifest.concluded = None
    plan.folder.write_manifest(manifest)
    trials, budget = plan.folder.trials(), spec.budget
    if plan.space and not plan.grid and len(trials) >= budget.trials:
        reporter.note(f"The budget of {budget.trials} trials is spent; raise it to search on")
    elif plan.space and trials and not plan.fits_another(trials):
        reporter.note(
            f"The budget of {budget.decodes:,} decodes is spent; raise `budget.decodes` to search on"
        )
    reporter.note(plan.prompt_format.removesuffix("."))
    fetch_weights(plan.model)
    if not (run.shared and run.shared.is_connected):
        reporter.on_stage("Starting Ray")
    with ExitStack() as stack:
        if run.shared:
            run.shared.connect()
        else:
            stack.enter_context(cluster())
        interrupt_on_sigterm()
        source, dtype, warn = (
            plan.model.checkpoint.source,
            manifest.dtype or spec.dtype,
            reporter.warn_and_keep,
        )
        kept = run.shared.workers if run.shared else None
        if kept:
            kept.keep_only(plan.workers_key, manifest.dtype)
        pool = Pool(source, dtype, spec.workers, worker, kept=kept, on_news=reporter.note, on_warning=warn)
        stack.callback(pool.close)
        scorers = stack.enter_context(closing(ScorerPool(spec.task, pool, warn)))
        evaluator = Evaluator(plan, manifest, pool, scorers)
        reporter.add(_SyncAfterEachTrial(run.mlflow, evaluator))

        def wait_for_mlflow() -> None:
            run.mlflow.wait_until_warm()
            run.mlflow.wait()

        def finish(front: Front) -> None:
            conclude(plan, manifest, front)
            _logger.info(front.advice)
            write_report(plan.folder)
            for callback, text in product(run.hooks.sweep_callbacks, front.warnings):
                if text not in reporter.warned:
                    callback.on_warning(text)

        actors = run.shared.trial_actors if run.shared else None
        yield stack.enter_context(
            SweepSession(evaluator, run.hooks, reporter, finish, wait_for_mlflow, actors)
        )


class _SyncAfterEachTrial(SweepCallback):
    def __init__(self, mlflow: SyncThread, evaluator: Evaluator) -> None:
        self._mlflow, self._trials = mlflow, evaluator.trials

    def on_search_progress(self, progress: SweepProgress) -> None:
        self._mlflow.update(self._trials.rows)
