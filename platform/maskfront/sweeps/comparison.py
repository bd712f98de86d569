"""Fixed recipes on held-out items: a sweep without the search. `eval` and `check` are both this."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.backbones.description import describe
from maskfront.config.settings import Document
from maskfront.config.spec import SEARCH_KEYS, Spec
from maskfront.errors import UserError, suggest
from maskfront.evaluation.splits import divide
from maskfront.methods import Recipe
from maskfront.methods.recipe import RecipeLike, authors_recipe, read_recipe
from maskfront.records.folder import SweepFolder
from maskfront.registry.resolve import recipe_reference
from maskfront.registry.result import Selected, SweepResult, open_published, published_backbone
from maskfront.registry.weights import find_model
from maskfront.storage import locations
from maskfront.sweeps.planning.plan import Plan, make_plan
from maskfront.tasks.task import Published, task_class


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
    return make_plan(plain_spec("eval", model, task, overrides, **keys, baseline=baseline), out, others)


def plan_comparison_of(
    spec: Spec, recipes: Sequence[RecipeLike], *, items: int | None = None, out: Path | str | None = None
) -> Plan:
    """Test recipes against a spec's baseline, on the items that its sweep holds out."""
    spec = spec.model_copy(update={"model": _source(spec.model)})
    model = describe(spec.model)
    baseline = spec.for_model(model).baseline_recipe()
    if unused := [key for key in SEARCH_KEYS if key in spec.model_fields_set]:
        warnings.warn(f"eval does not search, so it leaves out the spec's {', '.join(unused)}.", stacklevel=2)
    with warnings.catch_warnings(action="ignore"):  # Planning divides the items again, and warns then.
        held_out = items or len(divide(spec.task, model, spec.items, spec.seed).holdout)
    kept = {key: getattr(spec, key) for key in spec.model_fields_set - set(SEARCH_KEYS)}
    sizes = spec.items.model_copy(update={"search": 0, "holdout": held_out})
    fixed = Document(kept | {"items": sizes, "baseline": baseline}, "").parse_as(Spec)
    others = _read_recipes(recipes, _published(recipes), fixed, {"length": baseline.length})
    if out is None:  # The sweep's own folder is under the spec's name too.
        fixed = fixed.model_copy(update={"name": f"{spec.name[:95]}-eval"})
    elif _holds_a_search(out):
        raise UserError(f"{out} holds a sweep, whose front would be replaced. Choose another --out.")
    return make_plan(fixed, out, others)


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


@dataclass(frozen=True)
class Protocol:
    task: str
    published: Published

    @property
    def task_settings(self) -> Mapping[str, Any]:
        return {"name": self.task, **self.published.settings}


def published_protocol(model: str, task: str | None) -> Protocol:
    """A published score of this model, found by the last part of its hub id so that a folder works too."""
    known = [Protocol(name, one) for name in plugins.names("tasks") for one in task_class(name).published]
    name = Path(model.partition("@")[0]).name.lower()
    own = [one for one in known if Path(one.published.model).name.lower() == name]
    if not own:
        describe(model)  # If the model does not even exist, that is the better thing to say.
        models = ", ".join(sorted({one.published.model for one in known}))
        raise UserError(
            f"no published score is known for '{model}'. Say with --as which of these it is: {models}."
        )
    if chosen := [one for one in own if task in (None, one.task)]:
        # Without a choice of task, one whose scorer needs no leave to run code.
        return min(chosen, key=lambda one: "allow_code_execution" in task_class(one.task).model_fields)
    raise UserError(
        f"'{model}' has no published score on '{task}'. {suggest(task, {one.task for one in own})}"
    )
