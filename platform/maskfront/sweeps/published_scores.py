"""Finds the published score that `check` compares a model with."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.backbones.description import describe
from maskfront.errors import UserError, suggest
from maskfront.tasks.task import Published, task_class


@dataclass(frozen=True)
class PublishedScore:
    task: str
    published: Published

    @property
    def task_settings(self) -> Mapping[str, Any]:
        return {"name": self.task, **self.published.settings}


def find_published_score(model: str, task: str | None) -> PublishedScore:
    """A published score of this model, found by the last part of its hub id so that a folder works too."""
    known = [
        PublishedScore(name, one) for name in plugins.names("tasks") for one in task_class(name).published
    ]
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
