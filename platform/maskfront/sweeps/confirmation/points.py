"""Builds a point of `front.json` from a trial's final outputs, its timing and its test."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from statistics import fmean

from maskfront import statistics
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.metrics import item_qualities
from maskfront.fitting.store import file_named_by
from maskfront.methods import Method
from maskfront.records.folder import SweepFolder
from maskfront.records.front import Comparison, Point
from maskfront.records.manifest import Timing
from maskfront.records.rows import Output, Trial
from maskfront.sweeps.confirmation.load import priced
from maskfront.sweeps.confirmation.timing import measured_metrics, timed_recipe


def make_point(
    evaluator: Evaluator,
    trial: Trial,
    outputs_by_trial: Mapping[int, Sequence[Output]],
    timings: Mapping[int, Timing],
    finding: statistics.Finding | None,
) -> Point:
    """A trial's row of the front. Both mappings hold the baseline too."""
    plan, baseline = evaluator.plan, evaluator.baseline
    timing, outputs = timings[trial.trial], outputs_by_trial[trial.trial]
    recipe = timed_recipe(evaluator, trial, timing)
    items = {output.item for output in outputs}
    metrics = evaluator.means(outputs, [one for one in outputs_by_trial[baseline.trial] if one.item in items])
    under_load = priced(timing.under_load, plan.spec.price_per_hour)
    figures = metrics | measured_metrics(timing) | (under_load.metrics if under_load else {})
    if under_load and not under_load.held:  # The queue would grow without end.
        figures |= {name: math.inf for name in under_load.metrics if name.endswith("_s")}
    limits = plan.spec.constraints.items()
    untested = "confirmed" if trial is baseline and plan.items.holdout else "inconclusive"
    return Point(
        trial=trial.trial,
        recipe=json.loads(trial.recipe) | ({"speculate": recipe.speculate} if recipe.speculate else {}),
        label=recipe.label,
        part=_part_in_folder(plan.folder, recipe.rule),
        steering_part=_part_in_folder(plan.folder, recipe.steering),
        quality=metrics["quality"],
        quality_interval=astuple(statistics.mean_interval(item_qualities(outputs))),
        items=len(items) if len(items) < len(plan.items.holdout) else None,
        search_quality=trial.figures.get("quality"),
        latency_interval=astuple(statistics.latency_interval(timing.seconds)),
        speedup=fmean(timings[baseline.trial].seconds) / fmean(timing.seconds),
        tokens_per_s=timing.answer_tokens / sum(timing.seconds),
        under_load=under_load,
        changed=_share_changed(outputs, outputs_by_trial[baseline.trial]),
        metrics=metrics,
        verdict=finding.verdict if finding else untested,
        comparison=_comparison(finding) if finding else None,
        broken_constraints=[
            name for name, limit in limits if limit.excess(figures[plan.spec.goal(name).measured]) > 0
        ],
        **measured_metrics(timing),
    )


def _share_changed(outputs: Sequence[Output], baseline: Sequence[Output]) -> float:
    """A baseline that does not sample has one output for each item, which stands for all its seeds."""
    texts = {(one.item, one.repeat): one.text for one in baseline}
    return fmean(one.text != texts.get((one.item, one.repeat), texts[one.item, 0]) for one in outputs)


def _part_in_folder(folder: SweepFolder, method: Method | None) -> str | None:
    kind = method.needs.part if method else None
    if not kind or file_named_by(method):
        return None
    return folder.part_path(kind).relative_to(folder.path).as_posix()


def _comparison(finding: statistics.Finding) -> Comparison:
    paired = finding.comparison
    return Comparison(
        difference=paired.difference,
        interval=astuple(paired.interval),
        p_value=paired.p_value,
        wins=paired.wins,
        losses=paired.losses,
        better=finding.better,
        tested=finding.reached,
        items_to_settle=paired.items_to_settle if finding.verdict == "inconclusive" else None,
    )
