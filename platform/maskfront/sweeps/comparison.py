"""Fixed recipes on held-out items: a sweep without the search. `eval` and `check` are both this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.backbones.description import describe
from maskfront.config.settings import Document
from maskfront.config.spec import Spec
from maskfront.errors import UserError, suggest
from maskfront.methods.recipe import RecipeLike, authors_recipe, read_recipe
from maskfront.sweeps.plan import Plan, make_plan
from maskfront.tasks.task import Published, task_class


def plain_spec(name: str, model: str, task: Any, overrides: Sequence[str], **keys: Any) -> Spec:
    """The spec of a command that takes a model and a task in place of a file."""
    document = Document({"name": name, "model": model, "task": task, **keys}, "")
    for assignment in overrides:
        document.override(assignment)
    return document.parse_as(Spec)


def plan_comparison(
    model: str,
    task: Any,
    recipes: Sequence[RecipeLike],
    *,
    items: int | None = None,
    overrides: Sequence[str] = (),
    out: Path | str | None = None,
) -> Plan:
    """The first recipe is the baseline. Each of the others is tested against it."""
    sizes = {"search": 0, "holdout": items}
    spec = plain_spec("eval", model, task, overrides, items=sizes)
    defaults = {"length": spec.task.length, **authors_recipe(describe(spec.model))}
    baseline, *others = (read_recipe(recipe, defaults, "--recipe") for recipe in recipes)
    return make_plan(plain_spec("eval", model, task, overrides, items=sizes, baseline=baseline), out, others)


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
