"""Starts a cell from earlier cells of its own seed.

Each seed thus repeats the whole study by itself. Its spread is that of independent searches, and the items
that another seed searched, which this one may hold out, have no part in it.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from maskfront.studies.plan import PlannedCell, StudyPlan, item_keys
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.planning.start_from import read_start_from


def warm_start(cell: PlannedCell, study: StudyPlan) -> None:
    """Choose a cell's sources, and read what they found.

    A cell that has begun keeps its sources, so that it stays finished when a failed cell is mended. If it has
    since come to hold out what they searched, its verdicts are exploratory.
    """
    plan, record = cell.plan, cell.record
    assert plan
    if record.start_from is None:
        peers = [one for one in study.cells if one.record.seed == record.seed and one.record.front]
        chosen = _sources(cell, peers) if study.spec.settings.warm_start else []
        record.start_from = [one.record.folder for one in chosen]
    sources = [one for one in study.cells if one.record.folder in record.start_from]
    if finished := [study.result.location_of(one.record.folder) for one in sources if one.record.front]:
        spec = plan.spec.model_copy(update={"start_from": (*plan.spec.start_from, *finished)})
        # The user's own sources have been warned of, and that another cell's recipe may not fit is expected.
        with warnings.catch_warnings(action="ignore"):
            plan.start = read_start_from(replace(plan, spec=spec))
        plan.overlaps = plan.start.overlaps(plan.items.holdout)
    for source in sources:
        cell.informed_by |= source.informed_by
        if seen := sum(not source.informed_by.isdisjoint(item_keys([case])) for case in plan.items.holdout):
            plan.overlaps[study.result.location_of(source.record.folder)] = seen


def _sources(cell: PlannedCell, peers: Sequence[PlannedCell]) -> list[PlannedCell]:
    """The model's latest other task and the task's latest other model, of those that saw no held-out item."""
    plan, record = cell.plan, cell.record
    if not plan or plan.grid or record.is_autoregressive:
        return []
    held_out = item_keys(plan.items.holdout)
    usable = [
        one for one in peers if not one.record.is_autoregressive and held_out.isdisjoint(one.informed_by)
    ]
    same_model = [one for one in usable if one.record.model == record.model]
    return same_model[-1:] + [one for one in usable if one.record.task == record.task][-1:]


def share_parts(cell: PlannedCell, earlier: Sequence[PlannedCell]) -> None:
    """Take a part that an earlier cell of this seed fitted on the same labelled texts, and so on no item."""
    plan = cell.plan
    assert plan
    for kind in plan.parts_to_fit:
        if not plan.spec.fitter(kind).reads_labels or plan.folder.manifest():
            continue
        for other in (one.plan for one in earlier if one.plan and kind in one.plan.parts):
            if _fit_inputs(other, kind) == _fit_inputs(plan, kind):
                plan.parts[kind] = other.parts[kind]


def _fit_inputs(plan: Plan, kind: str) -> tuple[object, ...]:
    model = plan.model.info.identity, plan.spec.dtype
    return (
        model,
        plan.spec.seed,
        plan.spec.fitter(kind),
        plan.longest,
        plan.widest(kind),
        plan.texts.get(kind),
    )
