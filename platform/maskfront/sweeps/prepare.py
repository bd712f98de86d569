"""What must happen on the workers before the first trial: checks, prices and fitted parts."""

import asyncio
import json
from collections.abc import Callable

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.cost_model import fit_prices
from maskfront.evaluation.evaluator import Evaluator
from maskfront.search.tune.scheduler import review
from maskfront.sweeps.parts.fit import cases_for, fit_part
from maskfront.tasks.checks import check_scorer


async def prepare(
    evaluator: Evaluator, callback: SweepCallback, until_quiet: Callable[[], None] = lambda: None
) -> str:
    """Returns the kind of device that the workers use. `until_quiet` waits for the driver's own start-up."""
    plan, manifest, pool = evaluator.plan, evaluator.manifest, evaluator.pool
    callback.stage(f"Loading {plan.model.info.name} on {pool.summary}")
    loading = asyncio.ensure_future(pool.describe())
    items = [case.item for case in plan.items.search or plan.items.holdout]
    try:
        for note in await check_scorer(plan.spec.task, items, evaluator.scoring.score):
            callback.warn(note)
        manifest.notes = await evaluator.scoring.notes()
        for note in manifest.notes:
            callback.stage(note)
        worker = await loading
    finally:
        if not (loading.cancel() or loading.cancelled()):
            loading.exception()  # Or asyncio would print it.
    if manifest.dtype not in (None, worker.dtype):
        raise UserError(
            f"{plan.folder.location} was decoded in {manifest.dtype}, but these workers use "
            f"{worker.dtype}. Add --set dtype={manifest.dtype}, or choose another folder with --out."
        )
    if manifest.hardware != worker.hardware:
        manifest.prices = {}  # Every stored trial is then priced again, from its counted work.
    manifest.dtype, manifest.hardware = worker.dtype, worker.hardware
    await asyncio.to_thread(until_quiet)
    await _calibrate(evaluator, callback)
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
    await _provide_parts(evaluator, callback)
    if plan.space and (ended := sum(one.status in ("complete", "stopped") for one in evaluator.trials)):
        callback.stage(f"Resuming after {ended} finished trials")
        await review(evaluator)
    return worker.device


async def _calibrate(evaluator: Evaluator, callback: SweepCallback) -> None:
    plan, prices = evaluator.plan, evaluator.manifest.prices
    loads = {1, plan.spec.concurrency if plan.spec.wants_throughput else 1} if plan.space else set()
    prompts = [case.prompt_ids for case in plan.items.search]
    for load in sorted(load for load in loads if str(load) not in prices):
        callback.stage("Pricing the work of a pass" + f" at concurrency {load}" * (load > 1))
        prices[str(load)] = fit_prices(await evaluator.pool.calibrate(prompts, plan.longest, load))


async def _provide_parts(evaluator: Evaluator, callback: SweepCallback) -> None:
    """Fit what is missing. The folder keeps a copy of every part, so that it stands alone."""
    plan = evaluator.plan
    for kind in plan.parts_to_fit:
        callback.stage(f"Fitting {kind}")
        fitter = plan.spec.fitter(kind)
        plan.parts[kind] = await fit_part(
            evaluator.pool,
            fitter,
            cases_for(fitter, plan.items, plan.longest),
            length=plan.longest,
            block=plan.widest,
            seed=plan.spec.seed,
            callback=callback,
            texts=plan.texts.get(kind),
            backbone=f"{plan.model.info.identity} {plan.spec.dtype}",
        )
        for line in fitter.findings(plan.parts[kind]):
            callback.stage(line)
        plan.folder.write_part(plan.parts[kind])
    for key, part in plan.parts.items():
        if key == part.kind and not plan.folder.part_path(key).exists():
            plan.folder.write_part(part)
