"""Rebuilds what a sweep tested: its task, its held-out items, and the outputs that they got."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import pydantic

from maskfront.backbones.description import Description
from maskfront.config.settings import Document, Settings
from maskfront.config.spec import Items
from maskfront.errors import UserError
from maskfront.evaluation.splits import divide
from maskfront.fingerprints import fingerprint, item_id
from maskfront.methods import Recipe
from maskfront.registry.held_out import HeldOut
from maskfront.registry.result import SweepResult
from maskfront.registry.weights import find_model
from maskfront.tasks import Item, Task
from maskfront.tasks.task import AnyTask

Texts = dict[str, list[str]]
"""By item, an output for each seed."""


class _Changeable(Settings):
    """The keys of the stored spec that `--set` may change."""

    task: AnyTask
    margin: float = pydantic.Field(ge=0, lt=1)


@dataclass(frozen=True)
class Protocol:
    task: Task
    items: dict[str, Item]
    """The held-out ones, by id."""
    chat: bool
    seed: int
    repeats: int
    margin: float

    def samples_of(self, recipe: Recipe) -> int:
        return self.repeats if recipe.is_random else 1


def load_protocol(result: SweepResult, model: Description | None, overrides: Sequence[str]) -> Protocol:
    """Read the task again, and find the very items that were held out. `model` is None for an endpoint."""
    if result.holdout is None:
        raise UserError(
            f"{result.source} held out no items, so it has no verdict to verify. Sweep with `items.holdout`."
        )
    spec = result.spec
    document = Document({"task": result.environment.task, "margin": result.holdout.margin}, result.source)
    for assignment in overrides:
        document.override(assignment)
    changeable = document.parse_as(_Changeable)
    task, seed = changeable.task, spec.get("seed", 0)
    chat = _was_chat(result, model) if task.chat is None else task.chat
    ids = list(dict.fromkeys(one.item for one in result.held_out(result.baseline)))
    try:
        with warnings.catch_warnings(action="ignore"):  # The sweep has given them.
            items = _find_items(task, chat, seed, ids) if ids else _divide_again(result, task, chat, model)
    except UserError as error:
        raise UserError(
            f"the task '{task.name}' of {result.source} cannot be loaded as it was swept: {error} If a file "
            "has moved, say where it is, as in --set task.data=PATH."
        ) from error
    return Protocol(task, items, chat, seed, spec.get("repeats", 1), changeable.margin)


def stored_texts(outputs: Sequence[HeldOut]) -> Texts:
    texts: Texts = {}
    for one in sorted(outputs, key=lambda one: one.repeat):
        texts.setdefault(one.item, []).append(one.text)
    return texts


def _was_chat(result: SweepResult, model: Description | None) -> bool:
    try:
        return result.was_chat(model)
    except UserError as error:
        raise UserError(
            f"without its model, nothing says whether {result.source} used the chat template. "
            "Add --set task.chat=true or --set task.chat=false."
        ) from error


def _find_items(task: Task, chat: bool, seed: int, ids: Sequence[str]) -> dict[str, Item]:
    """By their prompts, so the rows may have been reordered or added to."""
    known: dict[str, Item] = {}
    for item in task.load(chat=chat, seed=seed).test:
        known.setdefault(item_id(item.prompt, item.prefill), item)
    if missing := sum(id_ not in known for id_ in ids):
        where = getattr(task, "data", None) or "its data"
        raise UserError(
            f"{missing} of the {len(ids)} held-out prompts no longer come from {where}. Restore the data and "
            "the settings that shape a prompt."
        )
    return {id_: known[id_] for id_ in ids}


def _divide_again(result: SweepResult, task: Task, chat: bool, model: Description | None) -> dict[str, Item]:
    """For a version that stores no outputs. Only a hash then says that the items are the same."""
    spec, task = result.spec, task.model_copy(update={"chat": chat})
    sizes = Items.model_validate(spec.get("items", {}))
    splits = divide(task, model or find_model(result.backbone), sizes, spec.get("seed", 0))
    found = fingerprint([(case.id, case.item.reference) for case in (*splits.search, *splits.holdout)])
    if found != result.environment.data_fingerprint:
        where = getattr(task, "data", None) or "its data"
        raise UserError(f"{where} has changed. Restore it, or publish the sweep's folder again.")
    return {case.id: case.item for case in splits.holdout}
