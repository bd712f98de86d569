"""Reads the file of `maskfront generate --input`, with the reader that tasks use."""

import difflib
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from maskfront.backbones.tokenizer import Prompt
from maskfront.engine.request import Request
from maskfront.errors import UserError
from maskfront.model import Model, Preset
from maskfront.tasks import Row, Task, prompt_of, read_prompts, warn_of_unused
from maskfront.tasks.tables.cells import fold, parsed
from maskfront.tasks.tables.row import is_empty

_OWN_KEYS = ("prompt", "prompt_ids", "recipe", "seed")
Input = tuple[Request, Mapping[str, Any]]
"""A request, and the row's keys to repeat beside its output."""


def read_inputs(model: Model, path: Path, recipe: Preset, seed: int, chat: bool | None) -> list[Input]:
    rows = read_prompts(str(path), optional=_OWN_KEYS[1:], others=lambda name: True)
    _check_for_slips(rows)
    prompts = [_prompt(row) for row in rows]
    worded = [(row, prompt) for row, prompt in zip(rows, prompts, strict=True) if prompt is not None]
    warn_of_unused([row for row, _ in worded], [prompt for _, prompt in worded])
    inputs: list[Input] = []
    for row, prompt in zip(rows, prompts, strict=True):
        with _blaming(row.place):
            asked = _token_ids(row.parsed("prompt_ids")) if prompt is None else prompt
            others = {key: value for key, value in row.record.items() if fold(key) not in _OWN_KEYS}
            inputs.append((_request(model, asked, row.record, recipe, seed, chat), others))
    return inputs


def read_task_inputs(
    model: Model, path: Path, task: Task, recipe: Preset, seed: int, chat: bool | None
) -> list[Input]:
    """The prompts that a sweep of `task` with this seed would make of the file."""
    chat = next(one for one in (chat, task.chat, recipe.chat, model.description.chats) if one is not None)
    inputs = []
    for item, record in task.load_inputs(str(path), chat=chat, seed=seed):
        with _blaming(item.place):
            ids = model.description.encode(item.prompt, chat=chat, prefill=item.prefill)
            inputs.append((_request(model, ids, record, recipe, seed, chat), record))
    return inputs


def with_keys(result: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """A row's keys before its result's. One that the result has too gets the prefix `input_`."""
    repeated = {}
    for key, value in keys.items():
        name = key
        while name in result or (name != key and name in keys):
            name = f"input_{name}"
        repeated[name] = None if isinstance(value, float) and math.isnan(value) else value
    return {**repeated, **result}


def _prompt(row: Row) -> Prompt | None:
    """None if the row has token ids instead. An empty text is allowed, for unconditional generation."""
    is_named = "prompt" in row and fold(row.source("prompt")) == "prompt"
    if not row.is_empty("prompt_ids") or (row.get("prompt_ids") == [] and row.is_empty("prompt")):
        if is_named and not row.is_empty("prompt"):
            raise UserError(f"{row.place}: give either `prompt` or `prompt_ids`.")
        return None
    return (
        row["prompt"]
        if is_named and row.is_empty("prompt") and isinstance(row["prompt"], str)
        else prompt_of(row)
    )


def _request(
    model: Model,
    prompt: Prompt | list[int],
    record: Mapping[str, Any],
    recipe: Preset,
    seed: int,
    chat: bool | None,
) -> Request:
    own = {fold(key): value for key, value in record.items() if not is_empty(value)}
    own_seed = _whole_number(own.get("seed", seed))
    if own_seed is None or own_seed < 0:
        raise UserError("`seed` must be a whole number, 0 or more.")
    return model.request(prompt, _plain(own.get("recipe", recipe)), seed=own_seed, chat=chat)


def _plain(value: Any) -> Any:
    """A recipe with `7.0` as 7."""
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value


def _token_ids(cell: Any) -> list[int]:
    ids = [_whole_number(one) for one in cell] if isinstance(cell, list) else [None]
    if None in ids:
        raise UserError("`prompt_ids` must be a list of whole numbers.")
    return [id_ for id_ in ids if id_ is not None]


def _whole_number(value: Any) -> int | None:
    """A CSV file has it as text, and pandas writes `7.0` in a column with gaps."""
    with suppress(ValueError):
        return int(str(value).strip().removesuffix(".0"))
    return None


def _check_for_slips(rows: list[Row]) -> None:
    """A row's other keys are the user's own, unless they look like one of ours, misspelt."""
    seen = set[tuple[str, bool]]()
    for row in rows:
        has_prompt = "prompt" in row or "prompt_ids" in row
        absent = [key for key in _OWN_KEYS[2 * has_prompt :] if key not in row]
        for key, value in row.record.items():
            if (key, has_prompt) in seen:
                continue
            seen.add((key, has_prompt))
            for meant in difflib.get_close_matches(fold(key), absent, n=1, cutoff=0.75):
                message = f"{row.place}: unknown key '{key}'. Did you mean '{meant}'?"
                if not has_prompt or (meant == "recipe" and isinstance(parsed(value), dict)):
                    raise UserError(message)
                if "_" not in key:
                    warnings.warn(f"{message} It is not applied.", stacklevel=2)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
