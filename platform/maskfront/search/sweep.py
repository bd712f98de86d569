"""A sweep from start to finish. To resume is to run it again: each stage skips what the folder holds."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing

from maskfront.records.front import Front, Replay
from maskfront.records.manifest import Manifest
from maskfront.records.mirroring import Mirroring
from maskfront.records.report import write_report
from maskfront.runtime.cluster import cluster
from maskfront.runtime.loop import BackgroundLoop
from maskfront.runtime.pool import HardwareChanged, Pool
from maskfront.runtime.scoring import Scoring
from maskfront.runtime.signals import interrupt_on_sigterm, terminable
from maskfront.runtime.trials import Trials
from maskfront.runtime.worker import Worker
from maskfront.search.coordinator import Coordinator
from maskfront.search.exploration import Exploration
from maskfront.search.finals import Finals
from maskfront.search.fits import fetch_weights
from maskfront.search.items import fingerprint
from maskfront.search.observer import Observer
from maskfront.search.plan import Plan
from maskfront.search.preparation import prepare

_FRUITLESS_ROUNDS = 3


def run_sweep(plan: Plan, observer: Observer | None = None, worker: type[Worker] = Worker) -> Front:
    """`worker` is the class of the backbone actors."""
    observer, folder, spec = observer or Observer(), plan.folder, plan.spec
    with terminable(), folder.locked():
        manifest = _open(plan)
        settings = {key: value for key, value in manifest.spec.items() if key not in ("workers", "model")}
        recipes = [recipe.key for recipe in plan.first]
        question = fingerprint(
            settings, recipes, plan.scorer_fingerprint, plan.data_fingerprint, plan.sources
        )
        with closing(Mirroring(folder, manifest, observer.warn)) as mirroring:
            front = folder.front() if manifest.concluded == question else None
            if front is None:
                manifest.concluded = None
                folder.write_manifest(manifest)
                if plan.space and len(folder.trials()) >= spec.budget.trials:
                    observer.stage(
                        f"The budget of {spec.budget.trials} trials is spent; raise it to search on"
                    )
                front = _run(plan, manifest, observer, mirroring, worker)
                folder.write_front(front)
                manifest.concluded = question
                folder.write_manifest(manifest)
            write_report(folder)
            mirroring.finish(folder.trials(), front)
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
    plan: Plan, manifest: Manifest, observer: Observer, mirroring: Mirroring, worker: type[Worker]
) -> Front:
    observer.stage(plan.prompt_format.removesuffix("."))
    fetch_weights(plan.model)
    observer.stage("Starting Ray")
    spec = plan.spec
    with ExitStack() as stack:
        stack.enter_context(cluster())
        interrupt_on_sigterm()
        pool = stack.enter_context(
            closing(Pool(plan.model.checkpoint.source, spec.dtype, spec.workers, worker))
        )
        scoring = stack.enter_context(closing(Scoring(spec.task, pool)))
        coordinator = stack.enter_context(closing(Coordinator(plan, manifest, pool, scoring)))
        loop = stack.enter_context(closing(BackgroundLoop()))
        asyncio.run_coroutine_threadsafe(coordinator.meter.run(observer), loop.loop)
        while True:
            try:
                front = _stages(coordinator, loop, observer, mirroring)
                break
            except HardwareChanged as change:  # As a resume on other hardware: nothing is decoded again.
                observer.warn(f"{change}. All latencies are taken again, on what there is now.")
    front.gpu_hours, front.shifts = manifest.gpu_hours, manifest.shifts
    if (cap := spec.budget.gpu_hours) and front.gpu_hours > cap:
        front.warnings.append(
            f"The sweep took {front.gpu_hours:.3g} GPU-hours against a budget of {cap:g}: fitting, the "
            "baseline, the timing and the confirmation are never cut short."
        )
    return front


def _stages(
    coordinator: Coordinator, loop: BackgroundLoop, observer: Observer, mirroring: Mirroring
) -> Front:
    plan = coordinator.plan
    device = loop.run(prepare(coordinator, observer, mirroring.wait_until_warm))
    if plan.space:
        _search(coordinator, loop, observer, lambda: mirroring.update(coordinator.trials), device != "cpu")
    else:
        for recipe in (plan.baseline, *plan.first):
            loop.call(coordinator.enter, recipe, "given")
    mirroring.wait()  # Or it would run beside the timings.
    front = loop.run(Finals(coordinator, observer).run(device))
    plan.folder.write_replay(loop.run(_replay(coordinator, front)))
    return front


def _search(
    coordinator: Coordinator,
    loop: BackgroundLoop,
    observer: Observer,
    on_trial: Callable[[], None],
    on_gpus: bool,
) -> None:
    exploration, fruitless = Exploration(coordinator, observer, loop.call, on_trial, on_gpus), 0
    if exploration.has_work:
        observer.stage("Searching")
        observer.standing(exploration.standing())
    while exploration.has_work:
        trials = Trials(min(exploration.at_once, len(coordinator.pool) + 1), exploration.at_once)
        with closing(trials), loop.running(trials.serve(exploration.evaluate)):
            fruitless = 0 if trials.run(exploration) else fruitless + 1
        exploration.gather()
        if fruitless == _FRUITLESS_ROUNDS:
            raise RuntimeError(
                "Tune's workers on the driver's node keep dying. Check its memory, and Ray's logs."
            )
    if exploration.error:
        raise exploration.error


async def _replay(coordinator: Coordinator, front: Front) -> Replay:
    plan, trial = coordinator.plan, coordinator.trials[front.recommended.trial]
    case = plan.timed[0]
    frames = await coordinator.pool.on_any("replay", coordinator.request(coordinator.recipe(trial), case))
    return Replay(
        trial=trial.trial, prompt=case.prompt_text, frames=[plan.model.pieces(ids) for ids in frames]
    )
