"""Opens a sweep folder for a run, and marks it as finished. To resume is to run again."""

import json
from collections.abc import Sequence

from maskfront.fingerprints import fingerprint
from maskfront.methods.method import EDITION
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.sweeps.planning.plan import Plan

_NOT_OF_THE_RESULT = ("workers", "model", "callbacks", "max_concurrent_trials")


def open_manifest(plan: Plan) -> Manifest:
    """The folder's manifest, or a new one, with this run's spec. The folder must be locked."""
    spec, info = plan.spec, plan.model.info
    manifest = plan.stored_manifest() or Manifest(
        name=spec.name,
        spec={},
        model=info.name,
        model_identity=info.identity,
        task=spec.task.name,
        search_fingerprint=plan.search_fingerprint,
        edition=EDITION,
    )
    _reopen_failures(plan, manifest)
    manifest.spec, manifest.task = spec.as_dict(), spec.task.name
    if plan.changed_sources(manifest):
        manifest.forget_timings()
    manifest.sources |= plan.sources  # This also pins the code that the workers will run.
    if manifest.concluded != _fingerprint(plan, manifest):
        manifest.concluded = None
    return manifest


def _reopen_failures(plan: Plan, stored: Manifest) -> None:
    """Let failed trials run again if their own code is new or has changed, or if the timeout is longer."""
    timeout_s = plan.spec.workers.timeout_seconds
    is_longer = timeout_s > stored.spec.get("workers", {}).get("timeout_seconds", timeout_s)
    names = [*plan.changed_sources(stored), *(plan.sources.keys() - stored.sources.keys())]
    if not stored.spec or not (is_longer or names):
        return
    for trial in plan.folder.trials(damaged=[]):
        if trial.status == "failed" and (
            is_longer or any(json.dumps(name) in trial.recipe for name in names)
        ):
            stored.concluded = None
            plan.folder.write_manifest(stored)
            plan.folder.write_trial(Trial(trial.trial, trial.recipe, trial.origin))


def conclude(plan: Plan, manifest: Manifest, front: Front) -> None:
    """Write `front.json`, and record what it is the result of."""
    front.gpu_hours, front.shifts = manifest.gpu_hours, manifest.shifts
    front.warnings += [*manifest.warnings, *_overspent(plan, front)]
    plan.folder.write_front(front)
    manifest.concluded, manifest.chunks = _fingerprint(plan, manifest), plan.folder.count_chunks()
    manifest.stage = None
    plan.folder.write_manifest(manifest)


def _overspent(plan: Plan, front: Front) -> Sequence[str]:
    cap = plan.spec.budget.gpu_hours
    if not cap or front.gpu_hours <= cap:
        return []
    return [
        f"The sweep took {front.gpu_hours:.3g} GPU-hours against a budget of {cap:g}: fitting, the "
        "baseline, the timing and the confirmation are never cut short."
    ]


def _fingerprint(plan: Plan, manifest: Manifest) -> str:
    settings = {key: value for key, value in manifest.spec.items() if key not in _NOT_OF_THE_RESULT}
    recipes = [recipe.key for recipe in (*plan.start.recipes, *plan.first)]
    return fingerprint(settings, recipes, plan.scorer_fingerprint, plan.data_fingerprint, plan.sources)
