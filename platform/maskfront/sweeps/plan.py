"""Everything about a sweep that can be settled, and refused, before Ray starts or a weight loads."""

import contextlib
import json
import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from maskfront import plugins
from maskfront.backbones.description import Description, describe
from maskfront.backbones.prompt_format import PromptFormat
from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case, Splits, divide, fingerprint
from maskfront.fitting.fitter import Texts
from maskfront.fitting.store import file_named_by, known_parts
from maskfront.methods import Choice, Method, Part, Range, Recipe
from maskfront.records.folder import SweepFolder
from maskfront.records.manifest import Manifest
from maskfront.search.space import InvalidRecipe, Space
from maskfront.storage import locations
from maskfront.storage.home import home
from maskfront.sweeps.parts.find import find_parts
from maskfront.tracking.sync import check_store_lasts

_MARGIN_STEP = 0.005


@dataclass
class Plan:
    spec: Spec
    model: Description
    items: Splits
    folder: SweepFolder
    baseline: Recipe
    space: Space | None
    """None when fixed recipes are compared."""
    first: list[Recipe]
    """What runs after the baseline: the methods' defaults, or the fixed recipes."""
    parts: dict[str, Part] = field(default_factory=dict)
    """By kind, or by the path that a recipe names."""
    texts: dict[str, Texts] = field(default_factory=dict)
    """By kind, the labelled texts that a part is, or must have been, fitted on."""
    _admitted: dict[str, bool] = field(default_factory=dict)

    @property
    def longest(self) -> int:
        lengths = [recipe.length for recipe in (self.baseline, *self.first)]
        return max(*lengths, _largest(self.space.domains["length"]) if self.space else 0)

    @property
    def widest(self) -> int:
        blocks = [recipe.block_size for recipe in (self.baseline, *self.first) if recipe.fitted]
        searched = (_largest(self.space.domains["block"]) or self.longest) if self.space else 0
        return min(self.longest, max(1, searched, *blocks))

    @property
    def prompt_format(self) -> str:
        """A sentence that says whether prompts go through the chat template, and why."""
        chat = self.spec.task.chat
        return self.model.prompt_format if chat is None else str(PromptFormat(chat, "`task.chat` says so"))

    @property
    def timed(self) -> list[Case]:
        return (self.items.search or self.items.holdout)[: self.spec.items.timing]

    @property
    def parts_to_fit(self) -> list[str]:
        fitted = (method for recipe in (self.baseline, *self.first) for method in recipe.fitted)
        kinds = dict.fromkeys(method.needs.part for method in fitted if not file_named_by(method))
        return [kind for kind in kinds if kind and kind not in self.parts]

    @cached_property
    def margin(self) -> float:
        if self.spec.margin is not None or not self.items.holdout:
            return self.spec.margin or 0.0
        from maskfront.statistics import certifiable_margin

        return round(math.ceil(certifiable_margin(len(self.items.holdout)) / _MARGIN_STEP) * _MARGIN_STEP, 3)

    @cached_property
    def search_fingerprint(self) -> str:
        """A comparison has no search items. Its first test item stands for the task and prompt format."""
        cases = self.items.search or self.items.test[:1]
        return fingerprint([case.prompt_ids for case in cases], self.spec.seed)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(
            [(case.id, case.item.reference) for case in (*self.items.search, *self.items.holdout)]
        )

    @cached_property
    def scorer_fingerprint(self) -> str:
        settings, source = self.spec.task.as_dict(), self.spec.task.scorer_source()
        # Release 0.1.0 hashed its own scorers' code too. Its folders keep that value, and so their scores.
        with contextlib.suppress(UserError):  # A damaged front is refused where it is needed.
            if not source and (front := self.folder.front()) and front.environment.task == settings:
                return front.environment.scorer_fingerprint
        return fingerprint(settings, source.hex())

    @cached_property
    def sources(self) -> dict[str, str]:
        """Hashes of what the recipes name and a user can change: their own methods, and files of parts."""
        hashes = {}
        for recipe in (self.baseline, *self.first):
            for method in recipe.methods:
                if source := plugins.own_source(method.group, type(method)):
                    hashes[method.name] = fingerprint(source.hex())
                if (path := file_named_by(method)) and (part := self.part(method)):
                    hashes[getattr(method, "part", str(path))] = part.digest
        return hashes

    def admits(self, recipe: str) -> bool:
        """Whether a stored recipe may be a finalist. The folder may hold trials of an earlier space."""
        if recipe not in self._admitted:
            in_space = self.space is not None and self.space.admits(json.loads(recipe), self.model.info)
            self._admitted[recipe] = in_space or recipe == self.baseline.key
        return self._admitted[recipe]

    def conflict(self, recipe: Recipe) -> str | None:
        """Why a recipe cannot run on this model with these parts, if it cannot."""
        return recipe.conflict(self.model.info, self.part(recipe.rule), self.part(recipe.steering))

    def part_of(self, recipe: Recipe) -> Part | None:
        return self.part(recipe.rule)

    def part(self, method: Method | None) -> Part | None:
        if not (method and (kind := method.needs.part)):
            return None
        if (path := file_named_by(method)) and str(path) not in self.parts:
            self.parts[str(path)] = Part.load(path, kind, self.model.info)
        return self.parts.get(str(path) if path else kind)

    def stored_manifest(self) -> Manifest | None:
        """The folder's manifest, if it has one. A folder of another model, task or items is refused."""
        if (stored := self.folder.manifest()) is None:
            return None
        info, spec = self.model.info, self.spec
        difference = None
        if stored.model_identity != info.identity:
            difference = (
                f"the model {stored.model} ({stored.model_identity}), not {info.name} ({info.identity})"
            )
        elif stored.search_fingerprint != self.search_fingerprint:
            other_task = f"the task {stored.task}, not {spec.task.name}"
            other_items = (
                "other search items: the task's data or prompts, `task.chat`, `items.search` or `seed` differ"
            )
            difference = other_task if stored.task != spec.task.name else other_items
        elif stored.dtype and spec.dtype not in ("auto", stored.dtype):
            difference = f"the dtype {stored.dtype}, not {spec.dtype}"
        elif changed := self._changed_sources(stored):
            difference = f"an earlier version of {changed[0]}, whose outputs would be taken for the new one's"
        if difference:
            raise UserError(
                f"{self.folder.location} holds a sweep of {difference}. Choose another folder with --out."
            )
        return stored

    def _changed_sources(self, stored: Manifest) -> list[str]:
        """Only those with outputs count, so a rule that always failed can be mended in place."""
        changed = [name for name, now in self.sources.items() if stored.sources.get(name, now) != now]
        decoded = self.folder.decoded_recipes() if changed else []
        return [name for name in changed if any(json.dumps(name) in recipe for recipe in decoded)]


def make_plan(spec: Spec, out: Path | str | None, recipes: Sequence[Recipe] | None = None) -> Plan:
    """Plan a search, or with `recipes` a comparison of those with the baseline."""
    location = _lasting(out)
    plan = _plan_for(describe(spec.model), spec, location, recipes)
    plan = _resumed_as_measured(plan, location, recipes) or plan
    plan.stored_manifest()
    find_parts(plan)
    return plan


def _plan_for(
    model: Description, spec: Spec, location: Path | str | None, recipes: Sequence[Recipe] | None
) -> Plan:
    spec, info = spec.for_model(model), model.info
    items = divide(spec.task, model, spec.items, spec.seed)
    baseline = spec.baseline_recipe()
    recipes = recipes and [recipe.aimed(spec.task.steering_targets()) for recipe in recipes]
    for recipe in (baseline, *(recipes or ())):
        if conflict := recipe.conflict(info):
            raise UserError(f"{'baseline' if recipe is baseline else recipe.label}: {conflict}")
    space = None if recipes is not None else _viable_space(spec, model)
    if not (items.search if space else items.holdout):
        raise UserError(
            f"items: a {'sweep needs search' if space else 'comparison needs held-out'} items. Ask for some."
        )
    first = (
        list(space.starting_points(info)) if space else [recipe.resolved(info) for recipe in recipes or ()]
    )
    plan = Plan(spec, model, items, SweepFolder(Path()), baseline.resolved(info), space, first)
    for case in (*items.search, *items.holdout):
        case.check_fits(plan.longest)
    # A default folder that depends on what it holds lets the same command find it again.
    compared = (
        None
        if space
        else (plan.sources, [part.digest for kind in plan.parts_to_fit for part in known_parts(kind, model)])
    )
    what = fingerprint(info.identity, plan.search_fingerprint, spec.dtype, compared)[:8]
    plan.folder = SweepFolder(location or home() / "sweeps" / f"{spec.name}-{what}")
    return plan


def _resumed_as_measured(
    plan: Plan, location: Path | str | None, recipes: Sequence[Recipe] | None
) -> Plan | None:
    """The plan of a sweep that was begun before the model's branch on the hub moved, at its stored commit."""
    info, own = plan.model.info, plan.folder.manifest()
    if own or location:
        stored = [(own, plan.folder)]
    else:
        stored = _default_folders(plan.spec.name) if plan.model.checkpoint.base.revision else []
    for manifest, folder in stored:
        if not manifest or manifest.model != info.name or manifest.model_identity == info.identity:
            continue
        model = describe(plan.spec.model, measured=manifest.model_identity)
        if model.info.identity == manifest.model_identity:
            earlier = _plan_for(model, plan.spec, location, recipes)
            if earlier.folder.location == folder.location:
                warnings.warn(
                    f"'{info.name}' is now {info.identity}, but this sweep goes on with the "
                    f"{manifest.model_identity} that it began with. To sweep the new one, give a new folder "
                    "with --out.",
                    stacklevel=3,
                )
                return earlier
    return None


def _default_folders(name: str) -> list[tuple[Manifest | None, SweepFolder]]:
    """Those of a spec's name, the latest first. One that cannot be read is none of this run's business."""
    found = []
    for path in sorted((home() / "sweeps").glob(f"{name}-*"), key=os.path.getmtime, reverse=True):
        with contextlib.suppress(UserError):
            found.append((SweepFolder(path).manifest(), SweepFolder(path)))
    return found


def _lasting(out: Path | str | None) -> Path | str | None:
    """`out` in full. What goes with the job is refused; a default that goes with the node is warned of."""
    location = locations.parse(out) if out else None
    if not isinstance(location, str):
        locations.refuse_if_it_vanishes(location or home() / "sweeps")
    if location is None and locations.in_a_job() and not os.environ.get("MASKFRONT_HOME"):
        warnings.warn(
            f"the results go under {home()}, and will last only as long as this node. To keep them, "
            f"give --out {locations.LASTING}.",
            stacklevel=2,
        )
    check_store_lasts()
    return location


def _viable_space(spec: Spec, model: Description) -> Space:
    """The space without the rules that no choice in it lets run on this model."""
    space, reasons = spec.search_space(model.info.block_size), {}
    for name in list(space.rules.by_name):
        try:
            space.near({"rule": {"name": name}}, model.info)
        except InvalidRecipe as reason:
            reasons[name] = f"space.rule.{name}: {reason}"
    if len(reasons) == len(space.rules.by_name):
        raise UserError(next(iter(reasons.values())))
    for name, message in reasons.items():
        space.drop_rule(name)
        if space.names_its_rules:
            warnings.warn(f"{message} It is left out of the search.", stacklevel=2)
    caches = space.domains["cache"]
    if model.info.has_exact_cache and isinstance(caches, Choice) and caches.values != ("none",):
        warnings.warn(
            f"space.cache: '{model.info.name}' always has an exact cache, so no other is searched.",
            stacklevel=2,
        )
    return space


def _largest(domain: Range | Choice) -> int:
    """0 if one of the choices is to leave the value open."""
    if isinstance(domain, Range):
        return int(domain.high)
    return 0 if None in domain.values else max(domain.values)
