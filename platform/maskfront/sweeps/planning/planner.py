"""Plans a sweep: settles, or refuses, all that can be known before Ray starts or a weight loads."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path

from maskfront.backbones.description import Description, describe
from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.evaluation.splits import divide
from maskfront.export.target import load_target
from maskfront.methods import Recipe
from maskfront.methods.method import EDITION
from maskfront.records.folder import SweepFolder
from maskfront.search.grid import cells
from maskfront.sweeps.parts.find import find_parts
from maskfront.sweeps.planning.aim import settle_aim
from maskfront.sweeps.planning.location import checked_location, default_folder, default_folders
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.planning.sources import warn_of_unrecorded_imports
from maskfront.sweeps.planning.start_from import read_start_from
from maskfront.sweeps.planning.viable_space import off_target, viable_space
from maskfront.user_code import pins


def make_plan(spec: Spec, out: Path | str | None, recipes: Sequence[Recipe] | None = None) -> Plan:
    """Plan a search, or with `recipes` a comparison of those with the baseline."""
    location = checked_location(out)
    pins.pinned.clear()  # A new sweep takes the files as they are now.
    plan = _plan_for(describe(spec.model), spec, location, recipes)
    plan = _resumed_as_measured(plan, location, recipes) or plan
    plan = _in_its_edition(plan, recipes)
    stored = plan.stored_manifest()
    if plan.space:
        settle_aim(plan, stored)
        plan.start = read_start_from(plan)
        plan.overlaps = plan.start.overlaps(plan.items.holdout)
    elif unused := sorted({"aim", "start_from"} & spec.model_fields_set):
        raise UserError(f"{unused[0]}: fixed recipes are compared without a search. Leave it out.")
    if not (stored and stored.spec.get("margin") == 0):  # A folder that was begun so still resumes.
        _check_margin(plan)
    for name, code in plan.method_hashes.items():
        if stored and stored.sources.get(name) == code.file_only != code.value:
            warn_of_unrecorded_imports(plan.folder, name)
    find_parts(plan)
    return plan


def _check_margin(plan: Plan) -> None:
    spec, holdout = plan.spec, len(plan.items.holdout)
    if spec.margin == 0 and spec.recommend == "fastest" and holdout:
        from maskfront.statistics import certifiable_margin

        raise UserError(
            "margin: 0 cannot be confirmed by any number of items, even for a recipe whose outputs all equal "
            f"the baseline's. {holdout} held-out items can certify {certifiable_margin(holdout, 0):.2g} for "
            "such a recipe. Give at least that, or seek a higher quality with `recommend: best`."
        )


def _plan_for(
    model: Description,
    spec: Spec,
    location: Path | str | None,
    recipes: Sequence[Recipe] | None,
    edition: int = EDITION,
    is_legacy: bool = False,
) -> Plan:
    spec, info = spec.for_model(model), model.info
    is_legacy = is_legacy or (recipes is None and spec.search_space().is_legacy)
    if is_legacy and spec.baseline.as_legacy().is_legacy:
        spec = spec.model_copy(update={"baseline": spec.baseline.as_legacy()})
    recipes = recipes and [recipe.as_legacy() if is_legacy else recipe for recipe in recipes]
    if spec.target and (objection := load_target(spec.target).model_objection(model)):
        raise UserError(f"target: {objection} Leave `target` out to serve it with maskfront.")
    items = divide(spec.task, model, spec.items, spec.seed)
    baseline = spec.baseline_recipe()
    recipes = recipes and [recipe.aimed(spec.task.steering_targets()) for recipe in recipes]
    for recipe in (baseline, *(recipes or ())):
        conflict = recipe.conflict(info) or off_target(spec, model, recipe)
        if conflict:
            raise UserError(f"{'baseline' if recipe is baseline else recipe.label}: {conflict}")
    space = None if recipes is not None else viable_space(spec, model, edition, is_legacy)
    if not (items.search if space else items.holdout):
        raise UserError(
            f"items: a {'sweep needs search' if space else 'comparison needs held-out'} items. Ask for some."
        )
    grid = cells(space, info) if space and space.is_grid else []
    if grid:
        first = list({cell.recipe.key: cell.recipe for cell in grid}.values())
    elif space:
        first = list(space.starting_points(info))
    else:
        first = [recipe.resolved(info) for recipe in recipes or ()]
    baseline = baseline.speculating(0) if space else baseline
    plan = Plan(
        spec,
        model,
        items,
        SweepFolder(Path()),
        baseline.resolved(info),
        space,
        first,
        edition=edition,
        grid=grid,
    )
    for case in (*items.search, *items.holdout):
        case.check_fits(plan.longest)
    plan.admitted = {cell.recipe.key: True for cell in grid}  # A strength of 0 leaves its method's space.
    plan.folder = SweepFolder(location) if location else default_folder(plan)
    return plan


def _in_its_edition(plan: Plan, recipes: Sequence[Recipe] | None) -> Plan:
    """A folder of an earlier release keeps its default space, and the forms of the methods that it ran."""
    stored, folder = plan.folder.manifest(), plan.folder
    if not stored or stored.edition >= EDITION:
        return plan
    is_legacy = any(_is_legacy(trial.recipe) for trial in folder.trials(damaged=[]))
    earlier = _plan_for(plan.model, plan.spec, folder.path, recipes, stored.edition, is_legacy)
    earlier.folder = folder
    return earlier


def _is_legacy(recipe: str) -> bool:
    try:
        return Recipe.model_validate(json.loads(recipe)).is_legacy
    except (ValueError, UserError):
        return False


def _resumed_as_measured(
    plan: Plan, location: Path | str | None, recipes: Sequence[Recipe] | None
) -> Plan | None:
    """The plan of a sweep that was begun before the model's branch on the hub moved, at its stored commit."""
    info, own = plan.model.info, plan.folder.manifest()
    if own or location:
        stored = [(own, plan.folder)]
    else:
        stored = default_folders(plan.spec.name) if plan.model.checkpoint.base.revision else []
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
