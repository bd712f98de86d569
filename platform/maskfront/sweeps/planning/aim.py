"""Settles a sweep's `aim`, and the sampler, the budget and the first trials that follow from it."""

import warnings
from typing import TYPE_CHECKING, Any

from maskfront.config.spec import EDGE, GRID, Budget
from maskfront.errors import UserError
from maskfront.records.manifest import Manifest
from maskfront.records.rows import METHOD_NAME_KEYS
from maskfront.search.by_method import by_method

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan

_MOST_TRIALS = 500
_WHOLE_TRIALS_PER_METHOD = 6


def default_decodes(items: int) -> int:
    """Enough to screen a hundred or so recipes and to run the best few in full."""
    return min(20 * items, max(3000, 8 * items))


def settle_aim(plan: "Plan", stored: Manifest | None) -> None:
    assert plan.space, "fixed recipes have no aim"
    spec, aim = plan.spec, plan.spec.aim or _default_aim(plan, stored)
    if aim == "methods":
        plan.methods = by_method(plan.space, plan.model.info, plan.first if plan.grid else [])
        plan.first = [recipe for method in plan.methods.values() for recipe in method.starts]
        _check_methods(plan)
    settled: dict[str, Any] = {"budget": _grid_budget(plan) if plan.grid else _budget(plan, aim)}
    if aim != "front":
        settled |= {"aim": aim, "sampler": spec.sampler if "sampler" in spec.model_fields_set else EDGE}
    plan.spec = spec.model_copy(update=settled)
    if plan.methods and not plan.grid:
        _check_shares(plan)


def _default_aim(plan: "Plan", stored: Manifest | None) -> str:
    """A folder keeps its own. A new one ships, if there is a recipe to confirm and it is no grid."""
    if plan.spec.why_not_to_ship():
        return "front"
    if stored:
        return str(stored.spec.get("aim") or "front")
    return "ship" if plan.items.holdout and plan.spec.sampler != GRID else "front"


def _budget(plan: "Plan", aim: str) -> Budget:
    budget, repeats, items = plan.spec.budget, plan.spec.repeats, len(plan.items.search)
    if "trials" in budget.model_fields_set or (aim == "front" and not budget.decodes):
        return budget
    usual = (
        items * (1 + _WHOLE_TRIALS_PER_METHOD * len(plan.methods)) if plan.methods else default_decodes(items)
    )
    decodes = budget.decodes or repeats * usual
    return budget.model_copy(
        update={"trials": max(_MOST_TRIALS, decodes // (8 * repeats)), "decodes": decodes}
    )


def _grid_budget(plan: "Plan") -> Budget:
    """Room for every cell, beside the baseline and the trials that the folder has from other spaces."""
    budget, recipes = plan.spec.budget, {recipe.key for recipe in (plan.baseline, *plan.first)}
    for key in {"trials", "decodes"} & budget.model_fields_set:
        raise UserError(
            f"budget.{key}: a grid runs all its {len(recipes):,} recipes in full. Leave it out, and list "
            "fewer values or give `budget.hours`."
        )
    recipes |= {trial.recipe for trial in plan.folder.trials(damaged=[])}
    return budget.model_copy(update={"trials": len(recipes)})


def _check_methods(plan: "Plan") -> None:
    """Name each guidance and steering that is part of no method."""
    assert plan.space
    idle = [
        f"space.{key}.{name}" for key, name in plan.space.unused_by(plan.first) if key in METHOD_NAME_KEYS
    ]
    problem = f"{', '.join(idle) or 'space'}: it acts in no recipe of this space"
    if not plan.methods:
        raise UserError(f"{problem}. List values that switch it on, with settings that it can run with.")
    if idle:
        warnings.warn(f"{problem}. It is left out of the comparison.", stacklevel=2)


def _check_shares(plan: "Plan") -> None:
    count, (trials, decodes) = len(plan.methods), plan.method_share
    for key, share, least in (("trials", trials, 1), ("decodes", decodes, plan.decodes_per_trial)):
        if share < least:
            raise UserError(
                f"budget.{key}: it is shared equally by {count} methods, and leaves them no whole trial. "
                f"Give at least {least * (1 + count):,}, or list fewer methods under `space`."
            )
