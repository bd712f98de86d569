"""Prepares the workers for the first trial: checks the scorer, prices the work and provides fitted parts."""

import asyncio
import json
from collections.abc import Callable

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.cost_model import CostModel
from maskfront.evaluation.evaluator import Evaluator
from maskfront.sweeps.parts.fit import cases_for, fit_part
from maskfront.tasks.checks import check_scorer


async def prepare(evaluator: Evaluator, callback: SweepCallback, wait_for_mlflow: Callable[[], None]) -> str:
    """Make all ready for the first trial, and return the kind of device that the workers use."""
    plan, manifest, backend = evaluator.plan, evaluator.manifest, evaluator.backend
    callback.on_stage(f"Loading {plan.model.info.name} on {backend.summary}")
    loading = asyncio.ensure_future(backend.describe())
    items = [case.item for case in plan.items.search or plan.items.holdout]
    try:
        for note in await check_scorer(plan.spec.task, items, evaluator.scorers.score):
            callback.on_warning(note)
        manifest.notes = await evaluator.scorers.notes()
        for note in manifest.notes:
            callback.on_stage(note)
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
    await asyncio.to_thread(wait_for_mlflow)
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
    ended = sum(trial.status in ("complete", "stopped") for trial in evaluator.trials)
    if plan.space and ended:
        callback.on_stage(f"Resuming after {ended} finished trials")
        await evaluator.refresh()
    return worker.device


async def _calibrate(evaluator: Evaluator, callback: SweepCallback) -> None:
    plan, prices = evaluator.plan, evaluator.manifest.prices
    loads = {1, plan.spec.concurrency if plan.spec.wants_throughput else 1} if plan.space else set()
    prompts = [case.prompt_ids for case in plan.items.search]
    for load in sorted(load for load in loads if str(load) not in prices):
        callback.on_stage("Pricing the work of a pass" + f" at concurrency {load}" * (load > 1))
        samples = await evaluator.backend.calibrate(prompts, plan.longest, load)
        prices[str(load)] = CostModel.fit(samples).prices


async def _provide_parts(evaluator: Evaluator, callback: SweepCallback) -> None:
    """Fit what is missing. The folder keeps a copy of every part, so that it stands alone."""
    plan, manifest = evaluator.plan, evaluator.manifest
    for kind, digest in manifest.parts.items():
        is_needed = kind in plan.parts_to_fit
        if is_needed or (kind in plan.parts and plan.parts[kind].digest != digest):
            raise UserError(
                f"{plan.folder.shown(plan.folder.part_path(kind))} is missing or changed, and the outputs "
                "were decoded with it. Restore it, or choose another folder with --out."
            )
    for kind in plan.parts_to_fit:
        callback.on_stage(f"Fitting {kind}")
        cases, texts = cases_for(plan.spec.fitter(kind), plan.items, plan.longest), plan.texts[kind]
        plan.parts[kind] = await fit_part(
            evaluator.backend,
            plan.spec,
            plan.model,
            kind,
            cases,
            texts,
            plan.longest,
            plan.widest(kind),
            callback,
        )
        plan.folder.write_part(plan.parts[kind])
    for key, part in plan.parts.items():
        if key == part.kind:
            if not plan.folder.part_path(key).exists():
                plan.folder.write_part(part)
            manifest.parts[key] = part.digest
    plan.folder.write_manifest(manifest)
