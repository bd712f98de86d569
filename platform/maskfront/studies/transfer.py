"""Runs each task's winner on the other tasks, and finds the fastest recipe that is confirmed on all.

A winner was chosen by its own task's held-out items, so testing the winners alone would flatter them. What is
tested is each task's finalists, in an order that was fixed without any held-out item.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from statistics import geometric_mean
from typing import Any

from maskfront import statistics
from maskfront.config.spec import SEARCH_KEYS
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.metrics import item_qualities
from maskfront.methods import Recipe
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front, Point
from maskfront.statistics.across_tasks import confirm_across_tasks
from maskfront.studies.plan import (
    PlannedCell,
    item_keys,
    plan_beside_others,
    respecified,
    sweep_name,
)
from maskfront.studies.result import Candidate, StudyResult, TaskResult, Transfer
from maskfront.sweeps.confirmation.defaults import cost_metric
from maskfront.sweeps.planning.plan import Plan

_ALPHA = 0.05
RunComparison = Callable[[Plan, Callable[[Evaluator], None]], Front]
"""Runs fixed recipes, and calls its second argument before it decodes."""


def run_transfer(
    transfer: Transfer, cells: Sequence[PlannedCell], study: StudyResult, run: RunComparison
) -> None:
    """Fill in `transfer`, from finished cells of one model and seed."""
    candidates: dict[str, Candidate] = {}
    sequences = [_add_candidates(cell, candidates) for cell in cells]
    for cell in cells if candidates else ():
        task = cell.record.task
        transfer.folders[task] = f"{cell.record.folder}_transfer"
        front = _run_on(cell, list(candidates.values()), study, transfer.folders[task], run)
        transfer.exploratory |= _is_exploratory(front) or _is_exploratory(cell.record.front)
    searched = set[str]().union(*(cell.informed_by for cell in cells))
    transfer.exploratory |= any(searched & item_keys(cell.plan.items.holdout) for cell in cells if cell.plan)

    complete = {key: one for key, one in candidates.items() if not one.refusals}
    p_values = {key: [_evidence(result) for result in one.results.values()] for key, one in complete.items()}
    confirmed = confirm_across_tasks(sequences, p_values, _ALPHA)
    for key, candidate in complete.items():
        candidate.speedup = geometric_mean(result.speedup for result in candidate.results.values())
        candidate.confirmed = key in confirmed
    transfer.candidates = sorted(candidates.values(), key=lambda one: not one.winner_of)
    faster = [one for one in complete.values() if one.confirmed and (one.speedup or 0) > 1]
    transfer.recommended = max(faster, key=lambda one: one.speedup or 0, default=None)


def _is_exploratory(front: Front | None) -> bool:
    return bool(front and front.holdout and front.holdout.exploratory)


def _evidence(result: TaskResult) -> float:
    return 1.0 if result.verdict == "breaks a constraint" else result.p_value


def _add_candidates(cell: PlannedCell, candidates: dict[str, Candidate]) -> list[str]:
    """Add the finalists that are worth running on the other tasks. Returns the keys of the whole sequence."""
    front, plan = cell.record.front, cell.plan
    assert front
    assert plan

    def key_of(point: Point) -> str:
        """A part counts by its contents, since each sweep has its own copy of one that they share."""
        parts = filter(None, map(plan.part, Recipe.model_validate(point.recipe).fitted))
        recipe = _portable(point.recipe, front) | {"speculate": 0}
        return json.dumps([recipe, [part.digest for part in parts]], sort_keys=True)

    def has_a_chance(point: Point) -> bool:
        return bool(point.comparison and point.comparison.p_value < _ALPHA and not point.items)

    sequence, winner = _from_safe_to_bold(front, plan), front.recommended
    for point in {one.trial: one for one in (*takewhile(has_a_chance, sequence), winner)}.values():
        if point.trial != front.baseline.trial:
            new = Candidate(label=point.label, recipe=_portable(point.recipe_in(front.folder), front))
            candidate = candidates.setdefault(key_of(point), new)
            (candidate.winner_of if point.trial == winner.trial else candidate.finalist_of).append(
                cell.record.task
            )
    return [key_of(point) for point in sequence]


def _portable(recipe: dict[str, Any], front: Front) -> dict[str, Any]:
    """Without its length, unless that was searched."""
    is_searched = recipe["length"] != front.baseline.recipe["length"]
    return {key: value for key, value in recipe.items() if key != "length" or is_searched}


def _from_safe_to_bold(front: Front, plan: Plan) -> list[Point]:
    """A ladder as it is. Of other finalists, those that are faster than every safer one."""
    rivals = [point for point in front.front if point.trial != front.baseline.trial]
    if front.aim == "ship":
        estimated = {trial.trial: trial.figures.get("latency_est_s", 0) for trial in plan.folder.trials()}
        return sorted(rivals, key=lambda point: -estimated[point.trial])
    cost, order = cost_metric(plan.spec), {case.id: at for at, case in enumerate(plan.items.search)}

    def searched(point: Point) -> list[float]:
        outputs = [one for one in plan.folder.outputs(point.trial, "search") if one.item in order]
        return item_qualities(sorted(outputs, key=lambda one: order[one.item]))

    rivals.sort(key=lambda point: -point.cost(cost))  # Of equally safe ones, the slower comes first.
    kept = [front.baseline]
    for index in statistics.testing_order(list(map(searched, rivals)), searched(front.baseline), plan.margin):
        if rivals[index].cost(cost) < kept[-1].cost(cost):
            kept.append(rivals[index])
    return kept[1:]


def _run_on(
    cell: PlannedCell, candidates: Sequence[Candidate], study: StudyResult, folder: str, run: RunComparison
) -> Front | None:
    """Compare the candidates with a cell's baseline on its held-out items, as `maskfront eval` would."""
    own, swept, task = cell.plan, cell.record.front, cell.record.task
    assert own
    assert swept
    spec = respecified(
        own.spec,
        (*SEARCH_KEYS, "callbacks"),
        name=sweep_name(study.name, folder),
        baseline=swept.baseline.recipe_in(swept.folder),
        items=own.spec.items.model_copy(update={"search": 0, "holdout": len(own.items.holdout)}),
        margin=own.margin,
    )
    plan_for = partial(plan_beside_others, spec, study.location_of(folder))
    recipes = [Recipe.model_validate({"length": own.baseline.length, **one.recipe}) for one in candidates]
    runnable = list(zip(candidates, recipes, strict=True))
    try:
        plan = plan_for(recipes)
    except UserError:
        for candidate, recipe in runnable:
            try:
                plan_for([recipe])
            except UserError as error:
                candidate.refusals[task] = str(error)
        runnable = [pair for pair in runnable if task not in pair[0].refusals]
        plan = plan_for([recipe for _, recipe in runnable])
    front = run(plan, partial(_copy_outputs, own.folder))
    for (candidate, _), recipe in zip(runnable, plan.first, strict=True):
        point = next(one for one in front.points if one.recipe == json.loads(recipe.key))
        speedup = front.baseline.cost(cost_metric(spec)) / point.cost(cost_metric(spec))
        candidate.results[task] = _task_result(point, speedup, own.margin)
    return front


def _copy_outputs(source: SweepFolder, evaluator: Evaluator) -> None:
    """Take the held-out outputs that the cell has already, among them the baseline's, which cost the most."""
    numbers, plan = {trial.recipe: trial.trial for trial in source.trials()}, evaluator.plan
    for recipe in (plan.baseline, *plan.first):
        trial, number = evaluator.trials.add(recipe, "given"), numbers.get(recipe.speculating(0).key)
        outputs = [] if number is None else source.outputs(number, "holdout")
        if outputs and not plan.folder.chunks(trial.trial, "holdout"):
            plan.folder.write_chunk([replace(one, trial=trial.trial, recipe=trial.recipe) for one in outputs])


def _task_result(point: Point, speedup: float, margin: float) -> TaskResult:
    """A recipe that is this task's baseline has no comparison, and is within the margin by definition."""
    paired = point.comparison
    result = TaskResult(
        quality=point.quality,
        difference=paired.difference if paired else 0,
        interval=paired.interval if paired else (0, 0),
        p_value=paired.p_value if paired else 0,
        speedup=speedup,
        verdict="within the margin",
    )
    if point.broken_constraints or point.replicas_if_not_held:
        result.verdict = "breaks a constraint"
    elif result.p_value >= _ALPHA:
        result.verdict = "worse" if result.interval[1] < -margin else "inconclusive"
    return result
