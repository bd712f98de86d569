"""What must happen on the workers before the first trial: checks, prices and fitted parts."""

import asyncio
import json
from collections.abc import Callable

from maskfront.errors import UserError
from maskfront.runtime.pool import Pool
from maskfront.search.coordinator import Coordinator
from maskfront.search.costs import fit_prices
from maskfront.search.fits import cases_for, fit_part
from maskfront.search.observer import Observer
from maskfront.search.referee import review
from maskfront.tasks.checks import check_scorer


async def prepare(
    coordinator: Coordinator, observer: Observer, until_quiet: Callable[[], None] = lambda: None
) -> str:
    """Returns the kind of device that the workers use. `until_quiet` waits for the driver's own start-up."""
    plan, manifest, pool = coordinator.plan, coordinator.manifest, coordinator.pool
    observer.stage(f"Loading {plan.model.info.name} on {_size_of(pool)}")
    if plan.spec.workers.max is None and not pool.crew.is_our_own:
        observer.stage("Set `workers.max` to ask the cluster for more")
    loading = asyncio.ensure_future(pool.describe(observer.stage))
    items = [case.item for case in plan.items.search or plan.items.holdout]
    try:
        for note in await check_scorer(plan.spec.task, items, coordinator.scoring.score):
            observer.warn(note)
        manifest.notes = await coordinator.scoring.notes()
        for note in manifest.notes:
            observer.stage(note)
        worker = (await loading)[0]
    finally:
        if not (loading.cancel() or loading.cancelled()):
            loading.exception()  # Or asyncio would print it.
    if manifest.dtype not in (None, worker["dtype"]):
        raise UserError(
            f"{plan.folder.location} was decoded in {manifest.dtype}, but these workers use "
            f"{worker['dtype']}. Add --set dtype={manifest.dtype}, or choose another folder with --out."
        )
    if manifest.hardware != worker["hardware"]:
        manifest.prices = {}  # Every stored trial is then priced again, from its counted work.
    manifest.dtype, manifest.hardware = worker["dtype"], worker["hardware"]
    await asyncio.to_thread(until_quiet)
    await _calibrate(coordinator, observer)
    plan.folder.write_manifest(manifest)
    splits = {"search": plan.items.search, "holdout": plan.items.holdout}
    plan.folder.write_items(
        [
            {
                "item": case.id,
                "split": split,
                "prompt": case.prompt_text,
                "reference": json.dumps(case.item.reference),
            }
            for split, cases in splits.items()
            for case in cases
        ]
    )
    await _provide_parts(coordinator, observer)
    if plan.space and (ended := sum(one.status in ("complete", "stopped") for one in coordinator.trials)):
        observer.stage(f"Resuming after {ended} finished trials")
        await review(coordinator)
    return worker["device"]


def _size_of(pool: Pool) -> str:
    workers = f"{len(pool)} worker{'s' * (len(pool) > 1)}"
    return workers if pool.crew.is_our_own else f"{'up to ' * (len(pool) > 1)}{workers} with {pool.crew.seat}"


async def _calibrate(coordinator: Coordinator, observer: Observer) -> None:
    plan, prices = coordinator.plan, coordinator.manifest.prices
    loads = {1, plan.spec.concurrency if plan.spec.wants_throughput else 1} if plan.space else set()
    prompts = [case.prompt_ids for case in plan.items.search]
    for load in sorted(load for load in loads if str(load) not in prices):
        observer.stage("Pricing the work of a pass" + f" at concurrency {load}" * (load > 1))
        prices[str(load)] = fit_prices(
            await coordinator.pool.on_first("calibrate", prompts, plan.longest, load)
        )


async def _provide_parts(coordinator: Coordinator, observer: Observer) -> None:
    """Fit what is missing. The folder keeps a copy of every part, so that it stands alone."""
    plan = coordinator.plan
    for kind in plan.parts_to_fit:
        observer.stage(f"Fitting {kind}")
        fitter = plan.spec.fitter(kind)
        plan.parts[kind] = await fit_part(
            coordinator.pool,
            fitter,
            cases_for(fitter, plan.items, plan.longest),
            length=plan.longest,
            block=plan.widest,
            seed=plan.spec.seed,
            observer=observer,
            texts=plan.texts.get(kind),
            backbone=f"{plan.model.info.identity} {plan.spec.dtype}",
        )
        for line in fitter.findings(plan.parts[kind]):
            observer.stage(line)
        plan.folder.write_part(plan.parts[kind])
    for key, part in plan.parts.items():
        if key == part.kind and not plan.folder.part_path(key).exists():
            plan.folder.write_part(part)
