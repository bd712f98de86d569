"""Divides a space by method, for `aim: methods`. A method is a rule with its guidance and steering."""

from itertools import product
from typing import NamedTuple

from maskfront.backbones.info import BackboneInfo
from maskfront.methods import Recipe
from maskfront.records.rows import METHOD_NAME_KEYS, method_of
from maskfront.search.distributions import NONE
from maskfront.search.space import Space


class MethodSpace(NamedTuple):
    space: Space
    starts: list[Recipe]
    """What runs before the sampler is asked: the method's defaults, or its cells of a grid."""


def by_method(space: Space, backbone: BackboneInfo, grid: list[Recipe]) -> dict[str, MethodSpace]:
    """Each combination that can run, in the order of the spec."""
    found: dict[str, MethodSpace] = {}
    for recipe in grid:
        found.setdefault(method_of(recipe.key), MethodSpace(space, [])).starts.append(recipe)
    if found:
        return found
    listed = (space.rules, *(space.entries[key] for key in METHOD_NAME_KEYS[1:]))
    for names in product(*(entries.by_name for entries in listed)):
        own = space.only(dict(zip(METHOD_NAME_KEYS, names, strict=True)))
        method = "+".join(name for name in names if name != NONE)
        plain = (one for one in own.starting_points(backbone) if _is_plain(one, own))
        if starts := {one.key: one for one in plain if method_of(one.key) == method}:
            found[method] = MethodSpace(own, list(starts.values()))
    return found


def _is_plain(recipe: Recipe, space: Space) -> bool:
    """A suffix is a setting like the cache, which the sampler may try. It gets no trial of its own."""
    return not recipe.suffix or NONE not in space.entries["suffix"].by_name
