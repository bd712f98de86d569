"""Measures what tuning gained: finds the cheapest untuned recipe within the margin, and times it.

That recipe is only a yardstick. Unless it is a finalist too, it is tested alone, and is never recommended.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from maskfront import statistics
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import Spec
from maskfront.engine.request import DecodeError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.metrics import item_qualities
from maskfront.records.front import Cost, Point
from maskfront.records.rows import Trial
from maskfront.sweeps.points import make_point
from maskfront.sweeps.timing import measure_side_by_side


def cost_metric(spec: Spec) -> Cost:
    """What the fastest point is fastest by."""
    return "throughput" if "throughput" in spec.objectives and "latency" not in spec.objectives else "latency"


async def compare_with_defaults(
    evaluator: Evaluator, points: Mapping[int, Point], recommended: Point, callback: SweepCallback
) -> tuple[Point, float]:
    """The best untuned recipe, which may be the baseline, and its cost over the recommendation's."""
    cost = cost_metric(evaluator.plan.spec)
    best, beside = points[evaluator.baseline.trial], recommended
    for trial in await _hopeful_defaults(evaluator):
        with suppress(DecodeError):  # A default that fails is no yardstick.
            found = points.get(trial.trial), recommended
            if found[0] is None:
                callback.on_stage(f"Measuring the untuned {evaluator.trials.recipe(trial).label}")
                found = await _measured(evaluator, trial, recommended, callback)
            if found[0] and _passes_alone(found[0], evaluator.plan.margin):
                if found[0].cost(cost) / found[1].cost(cost) < best.cost(cost) / recommended.cost(cost):
                    best, beside = found[0], found[1]
                break
    if evaluator.trials[recommended.trial].origin == "default" and best.cost(cost) > beside.cost(cost):
        return recommended, 1.0
    return best, best.cost(cost) / beside.cost(cost)


def _passes_alone(point: Point, margin: float) -> bool:
    return bool(point.comparison and point.comparison.interval[0] > -margin and not point.broken_constraints)


async def _hopeful_defaults(evaluator: Evaluator) -> list[Trial]:
    """Those that the search saw within the margin and cheaper than the baseline, the cheapest first."""
    names, shares = ("quality", cost_metric(evaluator.plan.spec)), {}
    baseline = await evaluator.item_losses(evaluator.baseline, names=names)
    for trial in evaluator.trials:
        is_untuned = trial.origin == "default" and evaluator.archive.is_eligible(trial)
        if is_untuned and trial.status in ("complete", "stopped"):
            losses = await evaluator.item_losses(trial, trial.stopped_at, names)
            (loss, cost), (baseline_loss, baseline_cost) = (
                losses.mean(1),
                baseline[:, : losses.shape[1]].mean(1),
            )
            if loss - baseline_loss <= evaluator.plan.margin and cost < baseline_cost:
                shares[trial.trial] = cost / baseline_cost
    return [evaluator.trials[number] for number in sorted(shares, key=shares.__getitem__)]


async def _measured(
    evaluator: Evaluator, trial: Trial, recommended: Point, callback: SweepCallback
) -> tuple[Point | None, Point]:
    """A default's point, or None if it misses the margin, and the recommendation as timed beside it."""
    plan, holdout, baseline = evaluator.plan, evaluator.plan.items.holdout, evaluator.baseline
    for size in (len(holdout) // 4, len(holdout) // 2, len(holdout)):
        cases = holdout[: max(1, size)]
        ours, theirs = [
            item_qualities(await evaluator.outputs.get(one, "holdout", cases)) for one in (trial, baseline)
        ]
        differences = np.subtract(ours, theirs)
        if differences.mean() + differences.std() / len(cases) ** 0.5 < -plan.margin:
            return None, recommended  # It can hardly pass any more.
    comparison = statistics.compare(ours, theirs, plan.margin)
    if not comparison.non_inferior:
        return None, recommended
    trials = {one.trial: one for one in (baseline, evaluator.trials[recommended.trial], trial)}
    timings = await measure_side_by_side(evaluator, list(trials.values()), callback)
    outputs = {number: await evaluator.outputs.get(one, "holdout", holdout) for number, one in trials.items()}
    finding = statistics.Finding("inconclusive", reached=False, better=False, comparison=comparison)
    return (
        make_point(evaluator, trial, outputs, timings, finding),
        make_point(evaluator, trials[recommended.trial], outputs, timings, None),
    )
