"""A sweep from start to finish. To resume is to run it again: each stage skips what the folder holds."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing

from maskfront.callbacks import SweepCallback
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.splits import fingerprint
from maskfront.records.front import Front, Replay
from maskfront.records.manifest import Manifest
from maskfront.records.report import write_report
from maskfront.runtime.backend import HardwareChanged
from maskfront.runtime.cluster import cluster
from maskfront.runtime.loop import BackgroundLoop
from maskfront.runtime.pool import Pool
from maskfront.runtime.scorer_pool import ScorerPool
from maskfront.runtime.signals import interrupt_on_sigterm, terminable
from maskfront.runtime.workers.worker import Worker
from maskfront.search.tune.searcher import Exploration
from maskfront.search.tune.trainable import Trials
from maskfront.sweeps.confirm import Confirmation
from maskfront.sweeps.parts.fit import fetch_weights
from maskfront.sweeps.plan import Plan
from maskfront.sweeps.prepare import prepare
from maskfront.tracking.sync_thread import SyncThread

_FRUITLESS_ROUNDS = 3


def run_sweep(plan: Plan, callback: SweepCallback | None = None, worker: type[Worker] = Worker) -> Front:
    """`worker` is the class of the backbone actors."""
    callback, folder, spec = callback or SweepCallback(), plan.folder, plan.spec
    with terminable(), folder.locked():
        manifest = _open(plan)
        settings = {key: value for key, value in manifest.spec.items() if key not in ("workers", "model")}
        recipes = [recipe.key for recipe in plan.first]
        question = fingerprint(
            settings, recipes, plan.scorer_fingerprint, plan.data_fingerprint, plan.sources
        )
        with closing(SyncThread(folder, manifest, callback.warn)) as mlflow_sync:
            front = folder.front() if manifest.concluded == question else None
            if front is None:
                manifest.concluded = None
                folder.write_manifest(manifest)
                if plan.space and len(folder.trials()) >= spec.budget.trials:
                    callback.stage(
                        f"The budget of {spec.budget.trials} trials is spent; raise it to search on"
                    )
                front = _run(plan, manifest, callback, mlflow_sync, worker)
                folder.write_front(front)
                manifest.concluded = question
                folder.write_manifest(manifest)
            write_report(folder)
            mlflow_sync.finish(folder.trials(), front)
    return front


def _open(plan: Plan) -> Manifest:
    spec, info = plan.spec, plan.model.info
    manifest = plan.stored_manifest() or Manifest(
        name=spec.name,
        spec={},
        model=info.name,
        model_identity=info.identity,
        task=spec.task.name,
        search_fingerprint=plan.search_fingerprint,
    )
    manifest.spec, manifest.task = spec.as_dict(), spec.task.name
    manifest.sources |= plan.sources
    return manifest


def _run(
    plan: Plan, manifest: Manifest, callback: SweepCallback, mlflow_sync: SyncThread, worker: type[Worker]
) -> Front:
    callback.stage(plan.prompt_format.removesuffix("."))
    fetch_weights(plan.model)
    callback.stage("Starting Ray")
    spec = plan.spec
    with ExitStack() as stack:
        stack.enter_context(cluster())
        interrupt_on_sigterm()
        pool = stack.enter_context(
            closing(
                Pool(
                    plan.model.checkpoint.source,
                    manifest.dtype or spec.dtype,
                    spec.workers,
                    worker,
                    on_news=callback.stage,
                    on_warning=callback.warn,
                )
            )
        )
        scoring = stack.enter_context(closing(ScorerPool(spec.task, pool)))
        evaluator = stack.enter_context(closing(Evaluator(plan, manifest, pool, scoring)))
        loop = stack.enter_context(closing(BackgroundLoop()))
        asyncio.run_coroutine_threadsafe(evaluator.meter.run(callback), loop.loop)
        while True:
            try:
                front = _stages(evaluator, loop, callback, mlflow_sync)
                break
            except HardwareChanged as change:  # As a resume on other hardware: nothing is decoded again.
                callback.warn(f"{change}. All latencies are taken again, on what there is now.")
    front.gpu_hours, front.shifts = manifest.gpu_hours, manifest.shifts
    if (cap := spec.budget.gpu_hours) and front.gpu_hours > cap:
        front.warnings.append(
            f"The sweep took {front.gpu_hours:.3g} GPU-hours against a budget of {cap:g}: fitting, the "
            "baseline, the timing and the confirmation are never cut short."
        )
    return front


def _stages(
    evaluator: Evaluator, loop: BackgroundLoop, callback: SweepCallback, mlflow_sync: SyncThread
) -> Front:
    plan = evaluator.plan
    device = loop.run(prepare(evaluator, callback, mlflow_sync.wait_until_warm))
    if plan.space:
        _search(evaluator, loop, callback, lambda: mlflow_sync.update(evaluator.trials), device != "cpu")
    else:
        for recipe in (plan.baseline, *plan.first):
            loop.call(evaluator.enter, recipe, "given")
    mlflow_sync.wait()  # Or it would run beside the timings.
    front = loop.run(Confirmation(evaluator, callback).run(device))
    plan.folder.write_replay(loop.run(_replay(evaluator, front)))
    return front


def _search(
    evaluator: Evaluator,
    loop: BackgroundLoop,
    callback: SweepCallback,
    on_trial: Callable[[], None],
    on_gpus: bool,
) -> None:
    exploration, fruitless = Exploration(evaluator, callback, loop.call, on_trial, on_gpus), 0
    if exploration.has_work:
        callback.stage("Searching")
        callback.standing(exploration.standing())
    while exploration.has_work:
        trials = Trials(min(exploration.at_once, evaluator.pool.max_workers + 1), exploration.at_once)
        with closing(trials), loop.running(trials.serve(exploration.evaluate)):
            fruitless = 0 if trials.run(exploration) else fruitless + 1
        exploration.gather()
        if fruitless == _FRUITLESS_ROUNDS:
            raise RuntimeError(
                "Tune's workers on the driver's node keep dying. Check its memory, and Ray's logs."
            )
    if exploration.error:
        raise exploration.error


async def _replay(evaluator: Evaluator, front: Front) -> Replay:
    plan, trial = evaluator.plan, evaluator.trials[front.recommended.trial]
    case = plan.timed[0]
    frames = await evaluator.pool.replay(evaluator.request(evaluator.recipe(trial), case))
    return Replay(
        trial=trial.trial, prompt=case.prompt_text, frames=[plan.model.pieces(ids) for ids in frames]
    )
