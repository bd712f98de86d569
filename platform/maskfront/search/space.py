"""The conditional space of recipes. Drawing one suggests only the parameters that have an effect in it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from itertools import product
from typing import Any, NamedTuple, Self, get_args

import pydantic

from maskfront import plugins
from maskfront.backbones.info import BackboneInfo
from maskfront.config.settings import SettingError
from maskfront.config.validation import blaming
from maskfront.errors import suggest
from maskfront.methods import Choice, Chosen, Method, Methods, Range, Recipe
from maskfront.methods.method import EDITION, method_class
from maskfront.methods.parameters import declaration
from maskfront.methods.recipe import OPTIONAL_METHODS, Cache
from maskfront.search.distributions import NONE, Entries, is_integer, read_entries, read_values
from maskfront.search.parameters import Parameter, SuggestFn, lookup, nearest_to

_METHOD_KEYS: dict[str, plugins.Group] = {
    "rule": "rules",
    "guidance": "guidance",
    "steering": "steering",
    "suffix": "suffix",
}
_LONG_CANVAS = 128
"""From this length on, the default space also drops masks after the block."""
_DRAWN_LATER = ("block", "cache", "top_p")
"""What these may be, and whether they matter, depends on other values."""


class InvalidRecipe(Exception):
    """The values so far lead to no recipe that can run."""


class ExcludedRecipe(InvalidRecipe):
    """The recipe can run, but the space's `objection` refuses it."""


class RecipeValues(NamedTuple):
    values: list[tuple[Parameter, Any]]
    has_known_methods: bool
    """False if the space lacks the recipe's rule, guidance or steering."""


class Space:
    """The recipes that a sweep may try.

    A key that the spec leaves out keeps the baseline's value, except `rule`, which is then searched.
    """

    def __init__(
        self,
        given: Mapping[str, Any] | None,
        baseline: Recipe,
        targets: Mapping[str, str] | None = None,
        model_block: int | None = None,
        edition: int = EDITION,
        is_legacy: bool = False,
        is_grid: bool = False,
    ) -> None:
        """`model_block` is the size that a block model was trained for.

        `edition` decides what is searched by default. With `is_legacy`, or where the spec names a parameter
        that only a legacy form has, corrected methods are searched as they were before. In a grid, a
        method's parameters keep their defaults unless the spec gives values for them.
        """
        self._edition, self.is_grid = edition, is_grid
        self.baseline, self.targets = baseline, targets or {}
        self.objection: Callable[[Recipe], str | None] = lambda recipe: None
        """Why a resolved recipe may not be drawn, though it can run."""
        self._defaults = {key: value for key, value in dict(baseline).items() if key not in _METHOD_KEYS}
        self._defaults["block"] = baseline.block or baseline.length
        if given is None:
            given = _default_space(baseline.length, model_block)
            if edition > 1 and not model_block and baseline.length >= _LONG_CANVAS:
                given["suffix"] = "all"
        self.domains: dict[str, Range | Choice] = {
            key: Choice(getattr(baseline, key)) for key in self._defaults
        }
        self.entries: dict[str, Entries] = {}
        for key, value in given.items():
            if key not in Recipe.model_fields:
                raise SettingError(f"unknown key '{key}'. {suggest(key, Recipe.model_fields)}", key)
            with blaming(key):
                if key in _METHOD_KEYS:
                    self.entries[key] = read_entries(_METHOD_KEYS[key], value)
                else:
                    self.domains[key] = read_values(Recipe.model_fields[key], value)
        self.names_its_rules = given.get("rule", "all") != "all"
        guesses = self.domains.pop("speculate")
        if isinstance(guesses, Range):
            raise SettingError(
                "is chosen by timing, among a few values. List them, as in [0, 3].", "speculate"
            )
        is_open = "speculate" not in given and not baseline.speculate
        self.guesses: tuple[int, ...] | None = None if is_open else tuple(sorted(guesses.values))
        """The values of `speculate` to time the finalists with, if the spec has any. No trial speculates."""
        for key in OPTIONAL_METHODS:
            kept = baseline.as_dict().get(key, NONE) if getattr(baseline, key) else NONE
            self.entries.setdefault(key, read_entries(_METHOD_KEYS[key], kept))
        self.is_legacy = (
            is_legacy or baseline.is_legacy or any(map(_names_a_legacy_parameter, self.entries.values()))
        )

    @property
    def rules(self) -> Entries:
        """By default, every installed rule that needs no fitting. They are imported only when asked for."""
        if "rule" not in self.entries:
            kinds = {name: method_class("rules", name) for name in plugins.names("rules")}
            free = [
                name
                for name, kind in kinds.items()
                if "part" not in kind.model_fields and getattr(kind, "edition", 1) <= self._edition
            ]
            self.entries["rule"] = read_entries("rules", free)
        return self.entries["rule"]

    def drop_rule(self, name: str) -> None:
        self.entries["rule"] = Entries("rules", {k: v for k, v in self.rules.by_name.items() if k != name})

    def only(self, names: Mapping[str, str]) -> Self:
        """This space with one method for each of these keys, as in `{"rule": "threshold"}`."""
        narrowed, entries = copy(self), {"rule": self.rules, **self.entries}
        narrowed.entries = entries | {
            key: Entries(entries[key].group, {name: entries[key].by_name[name]})
            for key, name in names.items()
        }
        return narrowed

    def unused_by(self, recipes: Iterable[Recipe]) -> list[tuple[str, str]]:
        """The key and name of each guidance, steering and suffix of the space that no recipe has."""
        used = {(method.group, method.name) for recipe in recipes for method in recipe.methods}
        listed = ((key, name) for key in OPTIONAL_METHODS for name in self.entries[key].by_name)
        return [(key, name) for key, name in listed if name != NONE and (_METHOD_KEYS[key], name) not in used]

    def near(self, wanted: Mapping[str, Any], backbone: BackboneInfo) -> Recipe:
        """The recipe of the space that is closest to a partial one, and otherwise to the defaults."""
        return self.draw(nearest_to(wanted), backbone)

    def admits(self, recipe: Mapping[str, Any], backbone: BackboneInfo) -> bool:
        """Whether a resolved recipe can be drawn. Resolving may have renamed its cache."""
        for cache in dict.fromkeys((recipe["cache"], "dual", "prefix")):
            with suppress(InvalidRecipe):
                if self.near({**recipe, "cache": cache}, backbone).as_dict() == recipe:
                    return True
        return False

    def values_of(self, recipe: Mapping[str, Any], backbone: BackboneInfo) -> "RecipeValues":
        """The parameters of the space that a recipe's data gives a value within their domain."""
        values: list[tuple[Parameter, Any]] = []

        def replay(parameter: Parameter) -> Any:
            value = lookup(recipe, parameter)
            if parameter.admits(value):
                values.append((parameter, value))
            return parameter.nearest(value)

        try:
            nearest = self.draw(replay, backbone).as_dict()
        except InvalidRecipe:
            return RecipeValues([], False)
        foreign = [k for k in _METHOD_KEYS if nearest.get(k, {}).get("name") != recipe.get(k, {}).get("name")]
        return RecipeValues([pair for pair in values if pair[0].path[0] not in foreign], not foreign)

    def starting_points(self, backbone: BackboneInfo) -> Iterator[Recipe]:
        """Each rule at its defaults, and each other method at its defaults over the baseline's rule."""
        names = list(self.rules.by_name)
        if not self.names_its_rules:
            names.sort(key=lambda name: -getattr(method_class("rules", name), "search_priority", 0))
        for name in names:
            with suppress(InvalidRecipe):
                yield self.near({"rule": {"name": name}}, backbone)
        plain = self.baseline.rule.as_dict(self.baseline.context)
        rule = plain if plain["name"] in self.rules.by_name else {}
        for key in OPTIONAL_METHODS:
            for name in self.entries[key].by_name:
                if name != NONE:
                    with suppress(InvalidRecipe):
                        yield self._switched_on(rule, key, name, backbone)
        yield from self._listed_parts_and_targets(backbone)

    def is_default(self, recipe: Recipe, backbone: BackboneInfo) -> bool:
        """Whether a starting point has its methods' defaults, perhaps over the baseline's own methods."""
        *beneath, last = recipe.methods
        kept = [one.as_dict(recipe.context) for one in self.baseline.resolved(backbone).methods]
        added = [one for one in beneath if one.as_dict(recipe.context) not in kept]
        return all(self._has_defaults(one, recipe, backbone) for one in (*added, last))

    @staticmethod
    def _has_defaults(method: Method, recipe: Recipe, backbone: BackboneInfo) -> bool:
        """As far as the method's own ranges reach."""
        context = recipe.context
        defaults = [type(method).model_construct().resolved(backbone.family, context)]
        defaults += [type(method).model_construct().as_legacy()] * method.is_legacy
        if method is recipe.rule:
            with suppress(InvalidRecipe):
                defaults.append(Space({"rule": method.name}, recipe).near({}, backbone).rule)
        return method.as_dict(context) in [default.as_dict(context) for default in defaults]

    def _listed_parts_and_targets(self, backbone: BackboneInfo) -> Iterator[Recipe]:
        """Where a method has a choice of these, each is a starting point, and so is checked up front."""
        for key, entries in (("rule", self.rules), ("steering", self.entries["steering"])):
            for name, given in entries.by_name.items():
                listed = {
                    field: domain.values
                    for field in ("part", "attributes")
                    if isinstance(domain := given.get(field), Choice) and len(domain.values) > 1
                }
                for values in product(*listed.values()) if listed else ():
                    with suppress(InvalidRecipe):
                        yield self.near(
                            {key: {"name": name, **dict(zip(listed, values, strict=True))}}, backbone
                        )

    def _switched_on(self, rule: Mapping[str, Any], key: str, name: str, backbone: BackboneInfo) -> Recipe:
        """A method that is off by default starts from the middle of its ranges."""
        nearest = nearest_to({"rule": rule, key: {"name": name}})

        def halfway(parameter: Parameter) -> Any:
            return parameter.at(0.5) if parameter.name.startswith(f"{key}.") else nearest(parameter)

        recipe = self.draw(nearest, backbone)
        return recipe if getattr(recipe, key) else self.draw(halfway, backbone)

    def draw(self, suggest_fn: SuggestFn, backbone: BackboneInfo) -> Recipe:
        try:
            recipe = _Walk(self, suggest_fn, backbone, self._defaults).recipe().resolved(backbone)
        except pydantic.ValidationError as error:  # Values that are each allowed, but not together.
            raise InvalidRecipe(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        if objection := self.objection(recipe):
            raise ExcludedRecipe(objection)
        return recipe


def _names_a_legacy_parameter(entries: Entries) -> bool:
    named = ((name, given) for name, given in entries.by_name.items() if given)
    return any(method_class(entries.group, name).selects_legacy(given) for name, given in named)


def _default_space(length: int, model_block: int | None) -> dict[str, Any]:
    """A block model's cache is exact, so it has only blocks to search: within a factor of 4 of its own."""
    if model_block is None:
        return {
            "block": sorted({min(size, length) for size in (8, 16, 32, 64)}),
            "cache": list(get_args(Cache)),
        }
    near = (model_block // 4, model_block // 2, 2 * model_block, 4 * model_block) if model_block > 1 else ()
    return {"block": sorted({model_block, *(size for size in near if 4 <= size <= max(64, model_block))})}


class _Walk:
    def __init__(
        self, space: Space, suggest_fn: SuggestFn, backbone: BackboneInfo, defaults: Mapping[str, Any]
    ) -> None:
        self._space, self._suggest_fn, self._backbone, self._defaults = space, suggest_fn, backbone, defaults

    def recipe(self) -> Recipe:
        space = self._space
        values = {key: self._setting(key) for key in space.domains if key not in _DRAWN_LATER}
        if values["temperature"]:
            values["top_p"] = self._setting("top_p")
        name = self._suggest(Parameter("rule", ("rule", "name"), Choice(*space.rules.by_name), None))
        length = values["length"]
        if self._backbone.has_exact_cache:
            block = self._setting("block")
        else:
            block = self._setting("block", length) if _default_of("rules", name).needs.blocks else length  # type: ignore[union-attr]
        context = {
            "length": length,
            "block": min(block or length, length),
            "temperature": values["temperature"],
        }
        rule = self._method(space.rules, name, "rule", ("rule",), context)
        plain = Recipe(rule=rule, steering=self._steering(context), block=block, **values).aimed(
            space.targets
        )

        guidances = space.entries["guidance"]
        usable = [one for one in guidances.by_name if self._caches(plain, _default_of("guidance", one))]
        if not usable:
            guidance = _default_of("guidance", next(iter(guidances.by_name)))
            raise InvalidRecipe(_varied(plain, guidance, self._all_caches()[0]).conflict(self._backbone))
        name = self._suggest(
            Parameter(
                "guidance", ("guidance", "name"), Choice(*usable), NONE, all_choices=(*guidances.by_name,)
            )
        )
        guidance = None if name == NONE else self._method(guidances, name, "guidance", ("guidance",), context)
        if not (caches := self._caches(plain, guidance)):
            raise InvalidRecipe("no cache of the space suits these parameters")
        cache = self._suggest(
            Parameter(
                "cache", ("cache",), Choice(*caches), self._defaults["cache"], all_choices=self._all_caches()
            )
        )
        return self._with_suffix(_varied(plain, guidance, cache), context)

    def _with_suffix(self, recipe: Recipe, context: Chosen) -> Recipe:
        def with_it(suffix: Method | None) -> Recipe:
            return recipe.model_copy(update={"suffix": suffix})

        entries = self._space.entries["suffix"]
        conflicts = {
            one: with_it(_default_of("suffix", one)).conflict(self._backbone) for one in entries.by_name
        }
        usable = [one for one, conflict in conflicts.items() if not conflict]
        if not usable:
            raise InvalidRecipe(next(iter(conflicts.values())))
        if context["block"] == context["length"]:  # No mask follows the block.
            return recipe
        name = self._suggest(
            Parameter("suffix", ("suffix", "name"), Choice(*usable), NONE, all_choices=(*conflicts,))
        )
        return with_it(None if name == NONE else self._method(entries, name, "suffix", ("suffix",), context))

    def _steering(self, context: Chosen) -> Any:
        entries = self._space.entries["steering"]
        name = self._suggest(Parameter("steering", ("steering", "name"), Choice(*entries.by_name), NONE))
        return None if name == NONE else self._method(entries, name, "steering", ("steering",), context)

    def _suggest(self, parameter: Parameter) -> Any:
        domain = parameter.domain
        if isinstance(domain, Choice) and len(domain.values) == 1:
            return domain.values[0]
        if isinstance(domain, Range) and domain.low >= domain.high:
            return int(domain.high) if parameter.integer else domain.high
        return self._suggest_fn(parameter)

    def _setting(self, key: str, at_most: int | None = None) -> Any:
        domain = self._space.domains[key]
        if at_most and isinstance(domain, Choice):
            domain = Choice(*(min(value or at_most, at_most) for value in domain.values))
        return self._suggest(
            Parameter(key, (key,), domain, self._defaults[key], is_integer(Recipe.model_fields[key]))
        )

    def _all_caches(self) -> tuple[Any, ...]:
        domain = self._space.domains["cache"]
        assert isinstance(domain, Choice), "only numbers have ranges"
        return domain.values

    def _caches(self, plain: Recipe, guidance: Method | None) -> list[str]:
        return [
            one for one in self._all_caches() if not _varied(plain, guidance, one).conflict(self._backbone)
        ]

    def _method(
        self, entries: Entries, name: str, prefix: str, path: tuple[str, ...], context: Chosen
    ) -> Any:
        kind, given = method_class(entries.group, name), entries.by_name[name]
        legacy = kind.legacy_defaults() if self._space.is_legacy else {}
        chosen, settings = dict(context), dict(legacy)
        for key, field in kind.model_fields.items():
            declared, label = declaration(field), f"{prefix}.{name}.{key}"
            default = declared.family_defaults.get(
                self._backbone.family, field.get_default(call_default_factory=True)
            )
            default = legacy.get(key, default)
            has_effect = declared.has_effect(chosen) and (key in legacy or not declared.legacy_only)
            own = declared.domain(chosen) if has_effect and not self._space.is_grid else None
            domain = given.get(key, own) if has_effect else None
            if isinstance(domain, Methods):
                domain = Entries("rules", {one: {} for one in domain.names})
            if isinstance(domain, Entries):
                first = default.name if isinstance(default, Method) else None
                inner = self._suggest(Parameter(label, (*path, key, "name"), Choice(*domain.by_name), first))
                settings[key] = self._method(domain, inner, label, (*path, key), context)
            elif domain:
                settings[key] = self._suggest(
                    Parameter(label, (*path, key), domain, default, is_integer(field))
                )
            chosen[key] = settings.get(key, default)
        return kind.model_validate(settings)


def _default_of(group: plugins.Group, name: str) -> Method | None:
    return None if name == NONE else method_class(group, name).model_construct()


def _varied(recipe: Recipe, guidance: Method | None, cache: str) -> Recipe:
    return recipe.model_copy(update={"guidance": guidance, "cache": cache})
