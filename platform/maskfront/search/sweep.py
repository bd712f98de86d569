"""A sweep from start to finish. To resume is to run it again: each stage skips what the folder holds."""

import asyncio
from contextlib import ExitStack, closing

from maskfront.records.front import Front, Replay
from maskfront.records.manifest import Manifest
from maskfront.records.mirroring import Mirroring
from maskfront.records.report import write_report
from maskfront.runtime.cluster import cluster
from maskfront.runtime.loop import BackgroundLoop
from maskfront.runtime.pool import Pool
from maskfront.runtime.scoring import Scoring
from maskfront.runtime.trials import Trials
from maskfront.search.coordinator import Coordinator
from maskfront.search.exploration import Exploration
from maskfront.search.finals import Finals
from maskfront.search.items import fingerprint
from maskfront.search.observer import Observer
from maskfront.search.plan import Plan
from maskfront.search.preparation import prepare

_MOST_TRIALS_AT_ONCE = 8
"""Each is a Tune worker, which costs seconds to start and over 100 MB."""


def run_sweep(plan: Plan, observer: Observer | None = None) -> Front:
    observer, folder, spec = observer or Observer(), plan.folder, plan.spec
    with folder.locked():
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
                front = _run(plan, manifest, observer, mirroring)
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


def _run(plan: Plan, manifest: Manifest, observer: Observer, mirroring: Mirroring) -> Front:
    plan.model.checkpoint.shards()  # Downloaded here, where its progress and its errors can be seen.
    observer.stage("Starting Ray")
    with ExitStack() as stack:
        stack.enter_context(cluster())
        pool = stack.enter_context(
            closing(Pool(plan.model.checkpoint.source, plan.spec.dtype, plan.spec.workers))
        )
        scoring = stack.enter_context(closing(Scoring(plan.spec.task)))
        loop = stack.enter_context(closing(BackgroundLoop()))
        coordinator = Coordinator(plan, manifest, pool, scoring)
        device = loop.run(prepare(coordinator, observer))
        if plan.space:
            _search(coordinator, loop, observer, mirroring)
        else:
            for recipe in (plan.baseline, *plan.first):
                coordinator.enter(recipe, "given")
        mirroring.wait()  # Or it would run beside the timings.
        front = loop.run(Finals(coordinator, observer).run(device))
        plan.folder.write_replay(loop.run(_replay(coordinator, front)))
        return front


def _search(coordinator: Coordinator, loop: BackgroundLoop, observer: Observer, mirroring: Mirroring) -> None:
    exploration = Exploration(coordinator, observer, loop.call, lambda: mirroring.update(coordinator.trials))
    if not exploration.has_work:
        return
    observer.stage("Searching")
    observer.standing(exploration.standing())
    with closing(Trials(min(_MOST_TRIALS_AT_ONCE, len(coordinator.pool) + 1))) as trials:
        serving = asyncio.run_coroutine_threadsafe(trials.serve(exploration.evaluate), loop.loop)
        try:
            trials.run(exploration)
        finally:
            serving.cancel()
    if exploration.error:
        raise exploration.error


async def _replay(coordinator: Coordinator, front: Front) -> Replay:
    plan, trial = coordinator.plan, coordinator.trials[front.recommended.trial]
    case = plan.timed[0]
    frames = await coordinator.pool.on_first("replay", coordinator.request(coordinator.recipe(trial), case))
    return Replay(
        trial=trial.trial, prompt=case.prompt_text, frames=[plan.model.pieces(ids) for ids in frames]
    )
