"""Narrows a spec's space to what the model, and the target if there is one, can run."""

import warnings
from functools import partial

from maskfront.backbones.description import Description
from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.export.target import load_target
from maskfront.methods import Choice, Recipe
from maskfront.search.space import InvalidRecipe, Space
from maskfront.sweeps.planning.target import narrow


def viable_space(spec: Spec, model: Description, edition: int, is_legacy: bool) -> Space:
    """The space without the rules that no choice in it lets run on this model."""
    space, reasons = spec.search_space(model.info.block_size, edition, is_legacy), {}
    space.objection = partial(off_target, spec, model)
    if conflict := space.baseline.speculating(max(space.guesses or [0])).conflict(model.info):
        raise UserError(f"space.speculate: {conflict}")
    for name in list(space.rules.by_name):
        try:
            space.near({"rule": {"name": name}}, model.info)
        except InvalidRecipe as reason:
            reasons[name] = f"space.rule.{name}: {reason}"
    if len(reasons) == len(space.rules.by_name):
        # With a target, the baseline's rule is one that it has, so its reason says what else is wrong.
        telling = reasons.get(space.baseline.rule.name) if spec.target else None
        raise UserError(telling or next(iter(reasons.values())))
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
    if spec.target:
        narrow(space, model.info)
    return space


def off_target(spec: Spec, model: Description, recipe: Recipe) -> str | None:
    info = model.info
    return spec.target and load_target(spec.target).objection(recipe.resolved(info).as_dict(), info)
