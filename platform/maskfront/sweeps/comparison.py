"""Fixed recipes on held-out items: a sweep without the search. `eval` and `check` are both this."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskfront.backbones.description import describe
from maskfront.config.settings import Document
from maskfront.config.spec import SEARCH_KEYS, Spec
from maskfront.errors import UserError
from maskfront.evaluation.splits import Case, divide
from maskfront.methods import Recipe
from maskfront.methods.recipe import RecipeLike, authors_recipe, read_recipe
from maskfront.records.folder import SweepFolder
from maskfront.registry.resolve import published_backbone, recipe_reference
from maskfront.registry.result import Selected, SweepResult, open_published
from maskfront.registry.weights import find_model
from maskfront.storage import locations
from maskfront.sweeps.planning.plan import Plan
from maskfront.sweeps.planning.planner import make_plan


def plain_spec(name: str, model: str, task: Any, overrides: Sequence[str], **keys: Any) -> Spec:
    """The spec of a command that takes a model and a task in place of a file."""
    document = Document({"name": name, "model": model, "task": task, **keys}, "")
    for assignment in overrides:
        document.override(assignment)
    return document.parse_as(Spec)


def plan_comparison(
    model: str | None,
    task: Any,
    recipes: Sequence[RecipeLike],
    *,
    items: int | None = None,
    overrides: Sequence[str] = (),
    out: Path | str | None = None,
) -> Plan:
    """The first recipe is the baseline. Each of the others is tested against it.

    Without a model or a task, the first published recipe gives its own.
    """
    published = _published(recipes)
    first = next((one.result for one in published.values()), None)
    if first is None and None in (model, task):
        missing = "--model" if model is None else "--task"
        raise UserError(f"give {missing}, a spec, or a published recipe such as --recipe NAME@recommended.")
    keys: dict[str, Any] = {"items": {"search": 0, "holdout": items}}
    if first and task is None:
        task = first.environment.task
        keys = _as_measured(first, items)
    model = find_model(first.backbone).checkpoint.source if first and model is None else _source(model or "")
    spec = plain_spec("eval", model, task, overrides, **keys)
    baseline, *others = _read_recipes(recipes, published, spec, {"length": spec.task.length})
    plan = make_plan(plain_spec("eval", model, task, overrides, **keys, baseline=baseline), out, others)
    _warn_of_search_keys(spec)
    return _with_overlaps(plan, _searches_of(published, plan))


def plan_comparison_of(
    spec: Spec, recipes: Sequence[RecipeLike], *, items: int | None = None, out: Path | str | None = None
) -> Plan:
    """Test recipes against a spec's baseline, on the items that its sweep holds out."""
    spec = spec.model_copy(update={"model": _source(spec.model)})
    model = describe(spec.model)
    baseline = spec.for_model(model).baseline_recipe()
    _warn_of_search_keys(spec)
    with warnings.catch_warnings(action="ignore"):  # Planning divides the items again, and warns then.
        splits = divide(spec.task, model, spec.items, spec.seed)
    kept = {key: getattr(spec, key) for key in spec.model_fields_set - set(SEARCH_KEYS)}
    sizes = spec.items.model_copy(update={"search": 0, "holdout": items or len(splits.holdout)})
    fixed = Document(kept | {"items": sizes, "baseline": baseline}, "").parse_as(Spec)
    published = _published(recipes)
    others = _read_recipes(recipes, published, fixed, {"length": baseline.length})
    if out is None:  # The sweep's own folder is under the spec's name too.
        fixed = fixed.model_copy(update={"name": f"{spec.name[:95]}-eval"})
    elif _holds_a_search(out):
        raise UserError(f"{out} holds a sweep, whose front would be replaced. Choose another --out.")
    plan = make_plan(fixed, out, others)
    return _with_overlaps(plan, {"the spec's sweep": splits.search, **_searches_of(published, plan)})


def _warn_of_search_keys(spec: Spec) -> None:
    if unused := [key for key in SEARCH_KEYS if key in spec.model_fields_set]:
        warnings.warn(f"there is no search, so this leaves out the spec's {', '.join(unused)}.", stacklevel=3)


def _searches_of(published: Mapping[int, Selected], plan: Plan) -> dict[str, list[Case]]:
    """By version, the items that the published recipes were chosen on, if their task has the plan's name."""
    searches = {}
    for result in {one.result.source: one.result for one in published.values()}.values():
        task = result.environment.task
        if task["name"] == plan.spec.task.name:
            keys = {key: result.spec[key] for key in ("items", "seed") if key in result.spec}
            for candidate in (task, plan.spec.task.as_dict()):  # Its own data may have moved.
                with suppress(UserError), warnings.catch_warnings(action="ignore"):
                    swept = plain_spec("eval", plan.spec.model, candidate, (), **keys)
                    searches[result.source] = divide(swept.task, plan.model, swept.items, swept.seed).search
                    break
    return searches


def _with_overlaps(plan: Plan, searches: Mapping[str, Sequence[Case]]) -> Plan:
    """Note the searches that had any of the held-out items. Those of the same items count once."""
    held_out = {case.id for case in plan.items.holdout}
    shared = {frozenset(held_out & {case.id for case in cases}): name for name, cases in searches.items()}
    plan.overlaps = {name: len(ids) for ids, name in shared.items() if ids}
    return plan


def _holds_a_search(out: Path | str) -> bool:
    manifest = SweepFolder(locations.parse(out)).manifest()
    return bool(manifest and manifest.spec.get("items", {}).get("search") != 0)


def _source(model: str) -> str:
    published = published_backbone(model)
    return published.checkpoint.source if published else model


def _published(recipes: Sequence[RecipeLike]) -> dict[int, Selected]:
    """By their index, the recipes that are published names."""
    references = (recipe_reference(one) if isinstance(one, str) else None for one in recipes)
    return {index: open_published(reference) for index, reference in enumerate(references) if reference}


def _as_measured(result: SweepResult, items: int | None) -> dict[str, Any]:
    """The keys of a spec under which a published recipe gets the items and the outputs that it had."""
    spec, holdout = result.spec, result.holdout
    offset = spec.get("items", {}).get("holdout_offset", 0)
    return {
        "items": {"search": 0, "holdout": items or (holdout and holdout.items), "holdout_offset": offset},
        "dtype": result.environment.dtype or "auto",
        **{key: spec[key] for key in ("seed", "repeats") if key in spec},
        **({"margin": holdout.margin} if holdout and holdout.margin and not items else {}),
    }


def _read_recipes(
    recipes: Sequence[RecipeLike], published: Mapping[int, Selected], spec: Spec, defaults: Mapping[str, Any]
) -> list[Recipe]:
    defaults = {**defaults, **authors_recipe(describe(spec.model))}
    return [
        _with_its_parts(published[index]) if index in published else read_recipe(recipe, defaults, "--recipe")
        for index, recipe in enumerate(recipes)
    ]


def _with_its_parts(selected: Selected) -> Recipe:
    """A published recipe that names the very parts that it was measured with."""
    result, point = selected.result, selected.point
    recipe, update = result.recipe(point), {}
    for key, stored_as in (("rule", point.part), ("steering", point.steering_part)):
        method = getattr(recipe, key)
        if result.part(method, stored_as):
            update[key] = method.model_copy(update={"part": str(result.locate_part(method, stored_as)[0])})
    return recipe.model_copy(update=update)
