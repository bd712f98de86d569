"""What a sweep will run, and what follows from that: its margin, its budget's shares and its hashes."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.backbones.prompt_format import PromptFormat
from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case, Splits
from maskfront.export.target import load_target
from maskfront.fingerprints import fingerprint
from maskfront.fitting.fitter import Texts
from maskfront.fitting.store import file_named_by
from maskfront.methods import Choice, Method, Part, Range, Recipe
from maskfront.methods.method import EDITION
from maskfront.methods.sources import CodeHash, with_nested
from maskfront.records.folder import SweepFolder
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Origin, Trial
from maskfront.search.by_method import MethodSpace
from maskfront.search.grid import Cell
from maskfront.search.space import Space
from maskfront.sweeps.planning.sources import method_hashes, scorer_hash
from maskfront.sweeps.planning.start_from import WarmStart
from maskfront.sweeps.planning.viable_space import off_target

_MARGIN_STEP = 0.005


@dataclass
class Plan:
    """A spec, with its model described, its items divided and its folder chosen."""

    spec: Spec
    model: Description
    items: Splits
    folder: SweepFolder
    baseline: Recipe
    space: Space | None
    """None when fixed recipes are compared."""
    first: list[Recipe]
    """What runs after the baseline: the methods' defaults, the grid, or the fixed recipes."""
    parts: dict[str, Part] = field(default_factory=dict)
    """By kind, or by the path that a recipe names."""
    texts: dict[str, Texts] = field(default_factory=dict)
    """By kind, the labelled texts that a part is, or must have been, fitted on."""
    start: WarmStart = field(default_factory=WarmStart)
    overlaps: dict[str, int] = field(default_factory=dict)
    """By earlier sweep, how many of the held-out items it searched. Any makes the verdicts exploratory."""
    edition: int = EDITION
    grid: list[Cell] = field(default_factory=list)
    methods: dict[str, MethodSpace] = field(default_factory=dict)
    """With `aim: methods`, those that are compared."""
    admitted: dict[str, bool] = field(default_factory=dict)
    """What `admits` has found, by recipe."""

    @property
    def longest(self) -> int:
        lengths = [recipe.length for recipe in (self.baseline, *self.first)]
        return max(*lengths, _largest(self.space.domains["length"]) if self.space else 0)

    def widest(self, kind: str) -> int:
        """The widest block that a part of this kind must serve. Other methods' blocks do not count."""
        recipes = (self.baseline, *self.first)
        blocks = [one.block_size for one in recipes if any(user.needs.part == kind for user in one.fitted)]
        searched = (_largest(self.space.domains["block"]) or self.longest) if self.space else 0
        return min(self.longest, max(1, searched, *blocks))

    def origin_of(self, key: str) -> Origin:
        """A trial's origin, by its recipe. A method that the space moves off its defaults is no default."""
        if not self.space:
            return "given"
        recipe = self._first_by_key.get(key)
        return "default" if recipe and self.space.is_default(recipe, self.model.info) else "search"

    @cached_property
    def _first_by_key(self) -> dict[str, Recipe]:
        return {recipe.key: recipe for recipe in self.first}

    @property
    def prompt_format(self) -> str:
        """A sentence that says whether prompts go through the chat template, and why."""
        chat = self.spec.task.chat
        return self.model.prompt_format if chat is None else str(PromptFormat(chat, "`task.chat` says so"))

    @property
    def timed(self) -> list[Case]:
        return (self.items.search or self.items.holdout)[: self.spec.items.timing]

    @property
    def workers_key(self) -> tuple[object, ...]:
        """Sweeps that agree on this can use the same loaded workers."""
        return self.model.checkpoint.source, self.model.info.identity, self.spec.dtype, self.spec.workers

    @property
    def parts_to_fit(self) -> list[str]:
        fitted = (method for recipe in (self.baseline, *self.first) for method in recipe.fitted)
        kinds = dict.fromkeys(method.needs.part for method in fitted if not file_named_by(method))
        return [kind for kind in kinds if kind and kind not in self.parts]

    @property
    def decodes_per_trial(self) -> int:
        """What a trial that is not stopped takes of `budget.decodes`."""
        return self.spec.repeats * len(self.items.search)

    @property
    def method_share(self) -> tuple[int, float]:
        """The trials and the decodes that each method may take. The baseline counts for none."""
        budget, count = self.spec.budget, len(self.methods)
        decodes = (budget.decodes - self.decodes_per_trial) // count if budget.decodes else math.inf
        return (budget.trials - 1) // count, decodes

    @cached_property
    def margin(self) -> float:
        if self.spec.margin is not None or not self.items.holdout:
            return self.spec.margin or 0.0
        from maskfront.statistics import certifiable_margin

        return round(math.ceil(certifiable_margin(len(self.items.holdout)) / _MARGIN_STEP) * _MARGIN_STEP, 3)

    @cached_property
    def search_fingerprint(self) -> str:
        """A hash of the search prompts and seed. A comparison has none, and uses its first test item."""
        cases = self.items.search or self.items.test[:1]
        return fingerprint([case.prompt_ids for case in cases], self.spec.seed)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(
            [(case.id, case.item.reference) for case in (*self.items.search, *self.items.holdout)]
        )

    @property
    def scorer_fingerprint(self) -> str:
        return self._scorer_hash[0]

    @cached_property
    def sources(self) -> dict[str, str]:
        """The manifest's hashes of what a user can change: own methods, files of parts, a scorer's imports.

        Reading it pins the user's code, so read it before any actor is made.
        """
        methods = {name: code.value for name, code in self.method_hashes.items()}
        return methods | self.part_hashes | self._scorer_hash[1]

    @cached_property
    def method_hashes(self) -> dict[str, CodeHash]:
        return method_hashes((self.baseline, *self.first), self.space)

    @cached_property
    def part_hashes(self) -> dict[str, str]:
        """By path, the digests of the parts that recipes name."""
        methods = (method for recipe in (self.baseline, *self.first) for method in recipe.methods)
        named = ((method, self.part(method)) for method in methods if file_named_by(method))
        return {getattr(method, "part", ""): part.digest for method, part in named if part}

    @cached_property
    def _scorer_hash(self) -> tuple[str, dict[str, str]]:
        return scorer_hash(self.spec.task, self.folder)

    def decodes_of(self, trials: Iterable[Trial]) -> int:
        """What these trials take of `budget.decodes`. One that is not stopped counts in full."""
        return self.spec.repeats * sum(trial.stopped_at or len(self.items.search) for trial in trials)

    def trials_by_method(self, trials: Iterable[Trial]) -> dict[str, list[Trial]]:
        """For each method that is compared, the trials that count towards its share."""
        found: dict[str, list[Trial]] = {name: [] for name in self.methods}
        baseline = self.baseline.key
        for trial in trials:
            if trial.method in found and trial.recipe != baseline:
                found[trial.method].append(trial)
        return found

    def fits_another(self, trials: Iterable[Trial]) -> bool:
        """Whether `budget.decodes` has room for one more whole trial beside these."""
        cap = self.spec.budget.decodes
        return cap is None or self.decodes_of(trials) + self.decodes_per_trial <= cap

    def admits(self, recipe: str) -> bool:
        """Whether a stored recipe may be a finalist. The folder may hold trials of an earlier space."""
        if recipe not in self.admitted:
            in_space = self.space is not None and self.space.admits(json.loads(recipe), self.model.info)
            self.admitted[recipe] = in_space or recipe == self.baseline.key
        return self.admitted[recipe]

    def tracks(self, recipe: str) -> bool:
        """Whether a stored recipe can be built and exported, and a change to its code or parts be seen."""
        if self.off_target(json.loads(recipe)):
            return False
        try:
            return not self.untracked(Recipe.model_validate(json.loads(recipe)))
        except (ValueError, UserError):
            return False

    def untracked(self, recipe: Recipe) -> str | None:
        """The refusal of a recipe that holds a user's method or part which `sources` has no hash of."""
        for method in with_nested(recipe.methods):
            names = [] if plugins.is_built_in(method.group, type(method)) else [method.name]
            names += [getattr(method, "part", "")] if file_named_by(method) else []
            for name in names:
                if name not in self.sources:
                    return f"the spec does not name '{name}'. List it under `space` to run it."
        return None

    def conflict(self, recipe: Recipe) -> str | None:
        """Why a recipe cannot run on this model with these parts, or on the target, if it cannot."""
        info = self.model.info
        conflict = recipe.conflict(info, self.part(recipe.rule), self.part(recipe.steering))
        return conflict or off_target(self.spec, self.model, recipe)

    def off_target(self, recipe: Mapping[str, Any]) -> str | None:
        """Why the spec's `target` cannot run a stored recipe, if it has one and that cannot."""
        return self.spec.target and load_target(self.spec.target).objection(recipe, self.model.info)

    def part(self, method: Method | None) -> Part | None:
        kind, path = method and method.needs.part, file_named_by(method)
        if not kind:
            return None
        if path and str(path) not in self.parts:
            self.parts[str(path)] = Part.load(path, kind, self.model.info)
        return self.parts.get(str(path) if path else kind)

    def stored_manifest(self) -> Manifest | None:
        """The folder's manifest, if it has one. A folder of another model, task or items is refused."""
        stored = self.folder.manifest()
        if stored is None:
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
        elif changed := self._with_outputs(self.changed_sources(stored)):
            difference = f"an earlier version of {changed[0]}, whose outputs would be taken for the new one's"
        if difference:
            raise UserError(
                f"{self.folder.location} holds a sweep of {difference}. Choose another folder with --out."
            )
        return stored

    def changed_sources(self, stored: Manifest) -> list[str]:
        """The own methods and named parts that differ from what a manifest recorded."""
        known = stored.sources
        methods = [
            name for name, code in self.method_hashes.items() if not code.matches(known.get(name, code.value))
        ]
        return methods + [path for path, now in self.part_hashes.items() if known.get(path, now) != now]

    def _with_outputs(self, names: list[str]) -> list[str]:
        """Those that a decoded recipe uses. A rule that always failed can be mended in place."""
        decoded = self.folder.decoded_recipes() if names else []
        return [name for name in names if any(json.dumps(name) in recipe for recipe in decoded)]


def _largest(domain: Range | Choice) -> int:
    """The largest value of a domain, or 0 if one of its choices leaves the value open."""
    if isinstance(domain, Range):
        return int(domain.high)
    return 0 if None in domain.values else max(domain.values)
