"""Narrows a search space to the recipes that the spec's `target` can run."""

import warnings
from collections.abc import Callable
from typing import Any

from maskfront.backbones.info import BackboneInfo
from maskfront.methods import Choice, Range
from maskfront.methods.recipe import OPTIONAL_METHODS
from maskfront.search.distributions import NONE, Entries
from maskfront.search.parameters import Parameter, nearest_to
from maskfront.search.space import ExcludedRecipe, InvalidRecipe, Space


def narrow(space: Space, backbone: BackboneInfo) -> None:
    """Drop the choices that `space.objection` refuses, so that a sampler wastes no proposals on them.

    Each value is tried among the defaults. `Space.draw` still refuses a combination that cannot run.
    """
    for key in OPTIONAL_METHODS:
        entries = space.entries[key]
        for name in entries.by_name.keys() - {NONE}:
            _warn(f"space.{key}.{name}: the target has no {key}.")
        space.entries[key] = Entries(entries.group, {NONE: {}})

    rules, by_name = list(space.rules.by_name), {}
    shared = {one.name: one for name in rules for one in _parameters(space, name, backbone)}
    for key in space.domains.keys() & shared.keys():

        def objection(value: Any, key: str = key) -> str | None:
            reasons = [_objection(space, {"rule": {"name": name}, key: value}, backbone) for name in rules]
            return reasons[0] if all(reasons) else None

        space.domains[key] = _accepted(shared[key], objection, is_given=True)
    for name, given in space.rules.by_name.items():
        by_name[name] = dict(given)
        for parameter in _parameters(space, name, backbone):
            if parameter.name.startswith("rule."):
                key = parameter.path[1]

                def objection_to(value: Any, name: str = name, key: str = key) -> str | None:
                    return _objection(space, {"rule": {"name": name, key: value}}, backbone)

                domain = _accepted(parameter, objection_to, is_given=key in given)
                if domain != parameter.domain:
                    by_name[name][key] = domain
    space.entries["rule"] = Entries("rules", by_name)


def _parameters(space: Space, rule: str, backbone: BackboneInfo) -> list[Parameter]:
    """Those that are suggested on the way to a rule's defaults."""
    asked, nearest = [], nearest_to({"rule": {"name": rule}})

    def suggest(parameter: Parameter) -> Any:
        asked.append(parameter)
        return nearest(parameter)

    space.draw(suggest, backbone)
    return asked


def _objection(space: Space, wanted: dict[str, Any], backbone: BackboneInfo) -> str | None:
    try:
        space.near(wanted, backbone)
    except ExcludedRecipe as reason:
        return str(reason)
    except InvalidRecipe:  # The value may suit other values than the defaults.
        return None
    return None


def _accepted(parameter: Parameter, objection: Callable[[Any], str | None], is_given: bool) -> Range | Choice:
    """A parameter's domain without the refused choices. A range that is refused midway keeps its default."""
    domain = parameter.domain
    tried = domain.values if isinstance(domain, Choice) else (parameter.at(0.5),)
    reasons = {value: reason for value in tried if (reason := objection(value))}
    if not reasons:
        return domain
    if is_given:
        _warn(f"space.{parameter.name}: {next(iter(reasons.values()))}")
    kept = [value for value in tried if value not in reasons]
    return Choice(*kept or [parameter.nearest(parameter.default)])


def _warn(reason: str) -> None:
    warnings.warn(f"{reason} It is left out of the search.", stacklevel=3)
