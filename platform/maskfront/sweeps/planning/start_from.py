"""Reads `start_from`: the recipes to try first, and what earlier sweeps have to teach the sampler.

Nothing is taken from an earlier sweep's held-out items, not even a verdict, so they can be held out again.
"""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.evaluation.cost_model import CostModel
from maskfront.evaluation.metrics import item_losses
from maskfront.evaluation.screen import Estimate, Screen
from maskfront.evaluation.splits import Case
from maskfront.methods import Recipe
from maskfront.methods.recipe import read_recipe
from maskfront.records.folder import SweepFolder, open_folder
from maskfront.records.front import Holdout, Point
from maskfront.records.manifest import Manifest
from maskfront.registry.names import find_trial, parse_reference
from maskfront.search.space import InvalidRecipe
from maskfront.storage import locations

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan

Data = Mapping[str, Any]


@dataclass
class WarmStart:
    recipes: list[Recipe] = field(default_factory=list)
    """Within this sweep's space."""
    folders: list[tuple[SweepFolder, Manifest]] = field(default_factory=list)

    def searched(self) -> set[str]:
        """The ids of the items that the earlier sweeps searched."""
        return {item for folder, _ in self.folders for item in _searched(folder)}

    def overlaps(self, holdout: Sequence[Case]) -> dict[str, int]:
        """By folder, how many of these items it searched, if any."""
        held_out = {case.id for case in holdout}
        shared = {folder.location: held_out.intersection(_searched(folder)) for folder, _ in self.folders}
        return {location: len(ids) for location, ids in shared.items() if ids}

    def estimates(self) -> list[tuple[Data, Estimate]]:
        """Each earlier trial's recipe, and how it did beside the baseline of its own sweep."""
        return [found for folder, manifest in self.folders for found in _estimates(folder, manifest)]


def read_start_from(plan: "Plan") -> WarmStart:
    start = WarmStart()
    for index, source in enumerate(plan.spec.start_from):
        place = f"start_from.{index}"
        try:
            wanted = _recipes_of(source, plan.spec, start)
        except UserError as error:
            raise UserError(f"{place}: {error}") from error
        if not wanted:
            warnings.warn(f"{place}: {source} has found nothing better than its baseline.", stacklevel=2)
        start.recipes += filter(None, (_within_space(plan, recipe, place) for recipe in wanted))
    if any(folder.location == plan.folder.location for folder, _ in start.folders):
        raise UserError(f"start_from: {plan.folder.location} is this sweep's own folder. Give another --out.")
    return start


def _searched(folder: SweepFolder) -> list[str]:
    return [item for item, row in folder.items().items() if row["split"] == "search"]


def _recipes_of(source: str | Data, spec: Spec, start: WarmStart) -> list[Data]:
    """The likeliest first. A folder is added to `start`."""
    if isinstance(source, Mapping) or "{" in source or Path(source).is_file():
        return [read_recipe(source, spec.baseline_recipe().as_dict()).as_dict()]
    if locations.is_uri(source) or Path(source).is_dir() or "/" in source:
        folder, manifest = open_folder(source)
        start.folders.append((folder, manifest))
        if front := manifest.concluded and folder.front():
            return _hopeful(front.points, front.baseline.trial, front.holdout)
        best = (one for one in folder.trials() if one.trial == manifest.best_trial != manifest.baseline_trial)
        return [json.loads(trial.recipe) for trial in best]
    if (reference := parse_reference(source)) and reference.version is not None:
        from maskfront.registry.client import Registry

        registry = Registry()
        release = registry.release(registry.find(reference.name, reference.which))
        if reference.named_point is None:
            return _hopeful(release.points, release.baseline, release.holdout)
        recipes = {point.trial: point.recipe for point in release.points}
        return [recipes[find_trial(reference.named_point, release.named_points, recipes, source)]]
    try:
        return [read_recipe(source, spec.baseline_recipe().as_dict()).as_dict()]
    except UserError as error:
        raise UserError(f"'{source}' is no sweep folder, NAME@VERSION or recipe ({error})") from error


def _hopeful(points: list[Point], baseline: int, holdout: Holdout | None) -> list[Data]:
    """The finalists that were within the margin on the search items, the fastest first."""
    quality = {point.trial: point.search_quality or 0 for point in points}
    least = quality.pop(baseline) - (holdout.margin if holdout else 0)
    kept = (point for point in points if quality.get(point.trial, -math.inf) >= least)
    return [point.recipe for point in sorted(kept, key=lambda point: point.latency_s)]


def _within_space(plan: "Plan", wanted: Data, place: str) -> Recipe | None:
    assert plan.space
    rule = wanted["rule"]["name"]
    wanted = {key: value for key, value in wanted.items() if key != "speculate"}  # It is timed afresh.
    if objection := plan.off_target(_filled(plan, wanted)):
        warnings.warn(f"{place}: {objection} It is left out of the search.", stacklevel=3)
        return None
    try:
        if rule not in plan.space.rules.by_name:
            raise InvalidRecipe(f"the space has no rule '{rule}'")
        recipe = plan.space.near(_given(wanted), plan.model.info)
    except InvalidRecipe as reason:
        warnings.warn(f"{place}: a recipe is left out, as {reason}. Widen `space` to try it.", stacklevel=3)
        return None
    if _differs(wanted, recipe.as_dict()):
        warnings.warn(
            f"{place}: a recipe lies outside the space, so the nearest runs in its place: {recipe.key}",
            stacklevel=3,
        )
    return recipe


def _filled(plan: "Plan", wanted: Data) -> Data:
    """With the baseline's block where a recipe leaves it open."""
    return {**wanted, "block": wanted.get("block") or plan.baseline.block}


def _given(wanted: Data) -> Data:
    """Without the keys that are left open, which then take their defaults."""
    kept = {key: value for key, value in wanted.items() if value is not None}
    return {key: _given(value) if isinstance(value, Mapping) else value for key, value in kept.items()}


def _differs(wanted: Any, found: Any) -> bool:
    """Whether a value that was given has changed. One that was left open may be filled in."""
    if isinstance(wanted, Mapping) and isinstance(found, Mapping):
        return any(_differs(value, found.get(key)) for key, value in wanted.items())
    return wanted is not None and wanted != found


def _estimates(folder: SweepFolder, manifest: Manifest) -> list[tuple[Data, Estimate]]:
    trials = {one.trial: one for one in folder.trials() if one.status in ("complete", "stopped")}
    baseline = trials.get(manifest.baseline_trial)
    if "1" not in manifest.prices or not baseline or baseline.status != "complete":
        return []
    order = _searched(folder)
    screen, costs = Screen(0, 0, seeks_quality=False), CostModel(manifest.prices["1"])
    for trial in (baseline, *trials.values()):
        places = {item: at for at, item in enumerate(order[: trial.stopped_at])}
        outputs = [one for one in folder.outputs(trial.trial, "search") if one.item in places and one.scores]
        if len({one.item for one in outputs}) == len(places):
            outputs.sort(key=lambda one: places[one.item])
            losses = item_losses(outputs, ("quality", "latency"), costs, None)
            screen.set_baseline(trial.trial, losses)
            screen.add(trial.trial, losses)
        elif trial is baseline:
            return []
    return [(json.loads(trials[number].recipe), estimate) for number, estimate in screen.estimates.items()]
