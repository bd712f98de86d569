"""Measures what tuning gained: finds the cheapest untuned recipe within the margin, and times it.

That recipe is only a yardstick. Unless it is a finalist too, it is tested alone, and is never recommended.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from maskfront.callbacks import SweepCallback
from maskfront.config.spec import Spec
from maskfront.engine.request import DecodeError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.screen import Screen
from maskfront.records.front import Cost, Point
from maskfront.records.rows import Trial
from maskfront.sweeps.confirmation.holdout import run_until_settled
from maskfront.sweeps.confirmation.points import make_point
from maskfront.sweeps.confirmation.timing import measure_side_by_side

_CLEAR_GAIN, _SAME_WORK = 1.1, 1.02


def cost_metric(spec: Spec) -> Cost:
    """What the fastest point is fastest by."""
    return "throughput" if "throughput" in spec.objectives and "latency" not in spec.objectives else "latency"


def ran_a_default(evaluator: Evaluator) -> bool:
    """Whether there was a search, and it ran one of the defaults that it had beside the baseline."""
    plan = evaluator.plan
    others = {recipe.key for recipe in plan.first} - {plan.baseline.key}
    return bool(plan.space) and (not others or any(map(evaluator.trials.find, others)))


async def compare_with_defaults(
    evaluator: Evaluator, points: Mapping[int, Point], recommended: Point, callback: SweepCallback
) -> tuple[Point, float]:
    """The best untuned recipe, which may be the baseline, and its cost over the recommendation's."""
    cost = cost_metric(evaluator.plan.spec)
    best, beside = points[evaluator.baseline.trial], recommended
    for trial in await _hopeful_defaults(evaluator):
        with suppress(DecodeError):  # A default that fails is no yardstick.
            found = points.get(trial.trial), recommended
            if found[0] is None or (found[0].items and found[0].is_untested):
                callback.on_stage(f"Measuring the untuned {evaluator.trials.recipe(trial).label}")
                found = await _measured(evaluator, trial, recommended, callback)
            if found[0] and _passes_alone(found[0], evaluator.plan.margin):
                if found[0].cost(cost) / found[1].cost(cost) < best.cost(cost) / recommended.cost(cost):
                    best, beside = found[0], found[1]
                break
    if evaluator.trials[recommended.trial].origin == "default" and best.cost(cost) > beside.cost(cost):
        return recommended, 1.0
    return best, best.cost(cost) / beside.cost(cost)


def doubts_about_gain(evaluator: Evaluator, best: Point, recommended: Point, gain: float) -> list[str]:
    """A warning if the clock shows a gain on the best default, and their counted work shows none."""
    ours, theirs = (evaluator.trials[point.trial].figures["latency_est_s"] for point in (recommended, best))
    is_like = best.recipe.get("speculate") == recommended.recipe.get("speculate")
    if gain < _CLEAR_GAIN or theirs / ours > _SAME_WORK or not is_like:
        return []
    return [
        f"Trials {recommended.trial} and {best.trial} do about the same work, so the gain from tuning may be "
        "noise in the timing. Time them on an idle machine, or raise `items.timing` or `load.requests`."
    ]


def _passes_alone(point: Point, margin: float) -> bool:
    is_within = point.comparison and point.comparison.interval[0] > -margin
    return bool(is_within and not point.items and not point.broken_constraints)


async def _hopeful_defaults(evaluator: Evaluator) -> list[Trial]:
    """Those that the search saw within the margin and cheaper than the baseline, the cheapest first."""
    names, trials = ("quality", cost_metric(evaluator.plan.spec)), evaluator.trials
    untuned = [one for one in trials if one.origin == "default" and evaluator.archive.is_eligible(one)]
    ended = [evaluator.baseline, *(one for one in untuned if one.status in ("complete", "stopped"))]
    screen = Screen(evaluator.plan.margin, 0, seeks_quality=False)
    for trial in ended:
        losses = await evaluator.item_losses(trial, trial.stopped_at, names)
        screen.set_baseline(trial.trial, losses)
        screen.add(trial.trial, losses)

    def is_hopeful(trial: Trial) -> bool:
        """One that was stopped for its cost gets the benefit of the doubt."""
        seen = screen.estimates[trial.trial]
        doubt = (seen.variance / seen.items) ** 0.5 if trial.stopped_at else 0
        return seen.loss - doubt <= screen.margin and seen.log_cost < 0

    return sorted(filter(is_hopeful, ended[1:]), key=lambda trial: screen.estimates[trial.trial].log_cost)


async def _measured(
    evaluator: Evaluator, trial: Trial, recommended: Point, callback: SweepCallback
) -> tuple[Point | None, Point]:
    """A default's point, or None if it misses the margin, and the recommendation as timed beside it."""
    holdout, baseline = evaluator.plan.items.holdout, evaluator.baseline
    _, finding = await run_until_settled(evaluator, trial)
    if finding.verdict != "confirmed":
        return None, recommended
    trials = {one.trial: one for one in (baseline, evaluator.trials[recommended.trial], trial)}
    timings = await measure_side_by_side(evaluator, list(trials.values()), callback)
    outputs = {number: await evaluator.outputs.get(one, "holdout", holdout) for number, one in trials.items()}
    finding = replace(finding, verdict="inconclusive", reached=False, better=False)
    return (
        make_point(evaluator, trial, outputs, timings, finding),
        make_point(evaluator, trials[recommended.trial], outputs, timings, None),
    )
