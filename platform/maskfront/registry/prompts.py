"""Finds out what a sweep's task made of a question, so that a release can apply it or check prompts by it."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from maskfront.backbones.tokenizer import Prompt
from maskfront.config.settings import Document, Settings
from maskfront.errors import UserError
from maskfront.tasks import PromptTemplate, Task
from maskfront.tasks.task import AnyTask

_LONGEST_EXAMPLE = 2000


class _StoredTask(Settings):
    task: AnyTask


def scored_template(
    settings: Mapping[str, Any], stored: Sequence[str], *, chat: bool, seed: int
) -> PromptTemplate | None:
    """The task's template, checked against the sweep's `stored` prompts. None if the task has none."""
    with warnings.catch_warnings(action="ignore"):  # Those about the table, which the sweep has given.
        template = _task(settings).prompt_template(chat=chat, seed=seed)
    if template is None:
        return None
    if not all(map(template.appears_in, stored)):
        raise UserError("the task no longer gives the prompts that were scored. Has its data changed?")
    single = template.model_copy(update={"conversations": False})
    return single if all(single.can_give(*parse_prompt(one), chat=chat) for one in stored) else template


def template_without_shots(settings: Mapping[str, Any], *, chat: bool) -> PromptTemplate | None:
    """As much of a task's template as its settings alone tell, for a release that stores none."""
    try:
        task = _task(settings)
        if "shots" in type(task).model_fields:
            task = task.model_copy(update={"shots": 0})
        return task.prompt_template(chat=chat, seed=0)
    except UserError:  # A user's own task need not be installed where it is served.
        return None


def parse_prompt(stored: str) -> tuple[Prompt, str]:
    """Split a stored prompt into the prompt and its prefill. The turns are `role: text` paragraphs."""
    plain, *turns = re.split(r"(?:^|\n\n)(system|user|assistant): ", stored)
    messages = [{"role": role, "content": text} for role, text in zip(turns[::2], turns[1::2], strict=True)]
    prefill = messages.pop()["content"] if turns[-2:-1] == ["assistant"] else ""
    return plain or messages, prefill


def example_of(stored: str, applied: PromptTemplate | None) -> str:
    """What to send for a stored prompt: its last user turn, less a template of one field that is applied."""
    parsed, _ = parse_prompt(stored)
    text = parsed if isinstance(parsed, str) else {m["role"]: m["content"] for m in parsed}.get("user", "")
    if applied and len(applied.fields) == 1:
        before, *between, after = applied.question({applied.fields[0]: "\0"}).split("\0")
        text = "" if between else text.removeprefix(applied.prefix + before).removesuffix(after)
    return text if len(text) <= _LONGEST_EXAMPLE else ""


def _task(settings: Mapping[str, Any]) -> Task:
    return Document({"task": dict(settings)}, "the sweep's spec").parse_as(_StoredTask).task
