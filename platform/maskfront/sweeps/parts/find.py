"""Finds the stored parts that a sweep may use, and checks that the rest can be fitted."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from maskfront.errors import UserError, suggest
from maskfront.fitting.store import known_parts
from maskfront.methods import Method, Part, Recipe, Rule, Steering
from maskfront.sweeps.parts.labelled import check_fit, labelled_ids

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan


def find_parts(plan: "Plan") -> None:
    recipes = [recipe for recipe in (plan.baseline, *plan.first) if recipe.fitted]
    for kind in plan.parts_to_fit:
        fitter = plan.spec.fitter(kind)
        plan.texts[kind] = labelled_ids(fitter, plan.spec.task, plan.model)
        users = [method for recipe in recipes for method in recipe.fitted if method.needs.part == kind]
        part = _own_part(plan, kind, users) or _known_part(plan, kind, users)
        if part:
            plan.parts[kind] = part
        else:
            check_fit(fitter, plan.model, plan.texts[kind])
    for recipe in recipes:
        _check(plan, recipe)


def _own_part(plan: "Plan", kind: str, users: Sequence[Method]) -> Part | None:
    """The part in the sweep's folder. Trials were decoded with it, so it is refused if it cannot serve."""
    path = plan.folder.part_path(kind)
    if not path.is_file():
        return None
    part = Part.load(path, kind, plan.model.info)
    mismatch = plan.spec.fitter(kind).mismatch(part, plan.texts[kind])
    objections = (method.objection(part) for method in users if isinstance(method, Steering))
    reason = f"it was fitted {mismatch}." if mismatch else next(filter(None, objections), None)
    if reason:
        raise UserError(
            f"{plan.folder.location} has a {kind} part of its own, but {reason} "
            "To fit another, choose a new folder with --out."
        )
    return part


def _known_part(plan: "Plan", kind: str, users: Sequence[Method]) -> Part | None:
    """A part that the user fitted or that ships with the model, if it can serve and no fit is asked for."""
    fitter = plan.spec.fitter(kind)
    for part in () if kind in plan.spec.fit else known_parts(kind, plan.model):
        objects = any(_objection(plan, method, part) for method in users)
        if not (objects or fitter.mismatch(part, plan.texts[kind]) or _leaked(plan, part)):
            return part
    return None


def _check(plan: "Plan", recipe: Recipe) -> None:
    conflict = plan.conflict(recipe)
    if conflict:
        raise UserError(f"{recipe.label}: {conflict}")
    for part in filter(None, map(plan.part, recipe.fitted)):
        leaked = _leaked(plan, part)
        if leaked:
            raise UserError(
                f"the {part.kind} part was fitted on {leaked} of the held-out items. Use a smaller "
                "`items.holdout`, or let a sweep in a new folder fit its own."
            )
    if recipe.steering:
        _check_targets(plan, recipe.steering)


def _check_targets(plan: "Plan", steering: Steering) -> None:
    if not steering.attributes:
        raise UserError(
            f"{steering.name} has no target, and neither has the task. "
            "Give it some, such as `attributes: {sentiment: positive}`."
        )
    texts = None if plan.part(steering) else plan.texts.get(steering.needs.part or "")
    scored = plan.spec.task.steering_targets()
    for attribute, target in steering.attributes.items():
        if texts is not None and target not in texts.get(attribute, ()):
            known, unknown = (texts[attribute], target) if attribute in texts else (texts, attribute)
            raise UserError(f"{steering.name}: no labelled text has '{unknown}'. {suggest(unknown, known)}")
        if scored.get(attribute, target) != target:
            warnings.warn(
                f"{attribute} is steered to '{target}', but scored against '{scored[attribute]}'.",
                stacklevel=2,
            )


def _leaked(plan: "Plan", part: Part) -> int:
    return len({case.id for case in plan.items.holdout}.intersection(part.items))


def _objection(plan: "Plan", method: Method, part: Part) -> str | None:
    if isinstance(method, Steering):
        return method.objection(part)
    return method.objection(plan.longest, plan.widest(part.kind), part) if isinstance(method, Rule) else None
