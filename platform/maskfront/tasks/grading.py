"""Grades outputs that were made elsewhere, with a task's scorer."""

from pathlib import Path
from typing import Any

import pydantic

from maskfront.config.settings import Document, named
from maskfront.errors import UserError
from maskfront.tasks.checks import checked_scores
from maskfront.tasks.task import Score, Task, task_class


def task_for_file(given: Any, file: Path, allow_code_execution: bool = False, origin: str = "TASK") -> Task:
    """The task, without the need to name its data: the items are in `file`."""
    try:
        name, settings = named(given)
        kind = task_class(name)
    except (ValueError, pydantic.ValidationError) as error:
        raise UserError(f"{origin}: {error}") from None
    fields = kind.model_fields
    if "data" in fields and fields["data"].is_required():
        settings.setdefault("data", str(file))
    if allow_code_execution and "allow_code_execution" in fields:
        settings["allow_code_execution"] = True
    return Document(settings, origin).parse_as(kind)


def grade(task: Task, file: Path, column: str | None = None) -> list[Score]:
    if not file.is_file():
        raise UserError(f"there is no file {file}. Check the path.")
    items, outputs = zip(*task.load_outputs(str(file), column), strict=True)
    return checked_scores(task, task.scorer(), items, outputs)
