"""Writes the warnings of `front.json`: what a reader should know before trusting the front."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from maskfront.methods import Recipe
from maskfront.records.front import Point
from maskfront.records.rows import Trial
from maskfront.sweeps.planning.plan import Plan

_UNREADABLE = 0.1
_WIDE_MARGIN = 0.1
_LEAST_FULL_TRIALS = 3
_MOST_NAMED = 25
_KEEP_THE_HOLDOUT = "keep its seed and leave --items out"


def cautions_before(plan: Plan) -> list[str]:
    """What is known before anything runs."""
    notes, spec = [], plan.spec
    if spec.margin is None and plan.margin > _WIDE_MARGIN:
        notes.append(
            f"{len(plan.items.holdout)} held-out items can confirm a recipe only within "
            f"{100 * plan.margin:.3g} points of the baseline, so that is the margin. Hold out more items, or "
            "set `margin`."
        )
    key, remedy = ("start_from: ", "set items.holdout_offset") if plan.space else ("", _KEEP_THE_HOLDOUT)
    notes += [
        f"{key}{source} searched {count} of the items that this sweep holds out, so the verdicts are "
        f"exploratory. For fresh items, {remedy}."
        for source, count in plan.overlaps.items()
    ]
    if "finalists" in spec.model_fields_set and spec.finalists < len(plan.methods):
        notes.append(
            f"finalists: with `aim: methods` the best of all {len(plan.methods)} methods are confirmed."
        )
    legacy = (
        note
        for recipe in _starts(plan)
        for note in recipe.legacy_notes(plan.part(recipe.rule), plan.part(recipe.steering))
    )
    return [*notes, *dict.fromkeys(legacy), *_tunes_nothing(plan)]


def _starts(plan: Plan) -> list[Recipe]:
    return list({one.key: one for one in (plan.baseline, *plan.start.recipes, *plan.first)}.values())


def _tunes_nothing(plan: Plan) -> list[str]:
    if not plan.space or plan.grid or plan.methods:
        return []
    budget, starts, trial = plan.spec.budget, _starts(plan), plan.decodes_per_trial
    if budget.decodes and budget.decodes < _LEAST_FULL_TRIALS * trial:
        return [
            f"A budget of {budget.decodes:,} decodes tunes nothing: the baseline takes {trial:,}, as does "
            f"each trial that is not stopped. Raise `budget.decodes` past {_LEAST_FULL_TRIALS * trial:,}."
        ]
    if len(starts) > budget.trials:
        unreached = ", ".join(recipe.label for recipe in starts[budget.trials :])
        return [
            f"A budget of {budget.trials} trials tunes nothing, and ends before these defaults have "
            f"run: {unreached}. Raise `budget.trials` past {len(starts)}, or list fewer under `space`."
        ]
    return []


def cautions(
    plan: Plan, trials: Sequence[Trial], points: Sequence[Point], recommended: Point, is_own_search: bool
) -> list[str]:
    notes = cautions_before(plan) + _idle_mechanisms(plan, trials, recommended) + _unequal(plan, trials)
    ran = {trial.recipe for trial in trials}
    unrun = [one.label for one in _starts(plan) if one.key not in ran and not plan.conflict(one)]
    if unrun and is_own_search and not _tunes_nothing(plan):
        notes.append(f"The budget ended before these had run: {_some_of(unrun)}. Raise it to try them.")
    if failed := [trial for trial in trials if trial.status == "failed"]:
        notes.append(
            f"{len(failed)} trials failed. The first, trial {failed[0].trial}, said: {failed[0].reason} "
            "(sweep.log has the tracebacks)"
        )
    shown = {point.method for point in points}
    if missing := [name for name in plan.methods if name not in shown]:
        notes.append(f"These methods have no complete trial, and so no result: {_some_of(missing)}.")
    numbers = {trial.trial for trial in failed}
    if orphans := sum(trial.stopped_by in numbers for trial in trials):
        notes.append(
            f"{orphans} trials lost their races to one that failed later, so the front may have a gap. "
            "Raise `budget.trials` by one, and they run on."
        )
    if overdue := [str(trial.trial) for trial in trials if trial.mechanisms.get("overdue_steps")]:
        notes.append(
            f"The rules of trials {', '.join(overdue)} did not finish some items, so the engine did."
        )
    if (share := points[0].metrics.get("unreadable", 0)) > _UNREADABLE:
        notes.append(
            f"{share:.0%} of the baseline's outputs hold no readable answer. Check the prompt and `length`."
        )
    if not points[0].quality:
        notes.append(
            "The baseline scores 0, so any recipe matches it. Check the prompt, `chat` and `length`."
        )
    load, needed = plan.spec.load, recommended.replicas_if_not_held
    if load and needed:
        notes.append(
            f"The rate of {load.rate:g} requests a second cannot be held by {load.replicas} "
            f"of these workers: the recommendation needs {needed} replicas, and its figures are those of one "
            f"of them. Set `load.replicas` to {needed} or more."
        )
    if broken := recommended.broken_constraints:
        notes.append(f"No confirmed recipe meets the constraints. The baseline breaks: {', '.join(broken)}.")
    return notes


def _unequal(plan: Plan, trials: Sequence[Trial]) -> list[str]:
    """Name the methods that had more than their share, in runs with another aim, space or budget."""
    if not plan.methods or plan.grid:
        return []
    most_trials, most_decodes = plan.method_share
    ahead = [
        name
        for name, own in plan.trials_by_method(trials).items()
        if len(own) > most_trials or plan.decodes_of(own) > most_decodes
    ]
    advice = "Raise the budget to let the others catch up."
    return [f"Earlier runs gave {_some_of(ahead)} more than an equal share. {advice}"] if ahead else []


def _some_of(labels: Sequence[str]) -> str:
    rest = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + f" and {rest:,} more" * (rest > 0)


def _idle_mechanisms(plan: Plan, trials: Sequence[Trial], recommended: Point) -> list[str]:
    """Name the mechanisms that never acted, which leaves a method a simpler one under another name.

    Only of the rules that the user named, and of the recommendation. The report has them all.
    """
    is_named = not plan.space or plan.space.names_its_rules
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        totals[json.loads(trial.recipe)["rule"]["name"]].update(trial.mechanisms)
    notes = [
        f"In no trial of {rule} did this mechanism ever fire: {', '.join(idle)}."
        for rule, counts in totals.items()
        if (idle := [name for name, count in counts.items() if not count])
        and (is_named or rule == recommended.recipe["rule"]["name"])
    ]
    counts = totals[recommended.recipe["rule"]["name"]]
    own = next(trial.mechanisms for trial in trials if trial.trial == recommended.trial)
    idle = [name for name, count in own.items() if not count and counts[name]]
    if idle:
        notes.append(f"In the recommended recipe this mechanism never fired: {', '.join(idle)}.")
    return notes
