"""Reads and checks the values of a checkpoint's configs, with errors that name the file and the key."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.errors import UserError

Config = Mapping[str, Any]
_CONFIG = "config.json"


def check_switches(config: Config, required: Config, family: str, model: str) -> None:
    for key, value in required.items():
        if config.get(key, value) not in (value, None):
            supported = "does not support that" if value is None else f"supports only {value!r}"
            raise UserError(
                f"config.json of '{model}' sets {key} to {config[key]!r}, but the {family} backbone "
                f"{supported}. Use a checkpoint with the published architecture."
            )


def first_key(
    config: Config,
    keys: tuple[str, ...],
    model: str,
    is_valid: Callable[[Any], bool],
    wanted: str,
    file: str = _CONFIG,
) -> Any:
    """The value of the first key that is set. `wanted` says in words what `is_valid` accepts."""
    key = next((key for key in keys if config.get(key) is not None), None)
    if key is None:
        raise UserError(f"{file} of '{model}' lacks the key '{keys[0]}'. Restore the published file.")
    if not is_valid(config[key]):
        raise UserError(
            f"{file} of '{model}' sets {key} to {config[key]!r:.60}, which is no {wanted}. "
            "Correct it, or restore the published file."
        )
    return config[key]


def size(
    config: Config,
    keys: tuple[str, ...],
    model: str,
    *,
    least: int = 1,
    most: float = math.inf,
    file: str = _CONFIG,
) -> int:
    """A whole number within the bounds."""
    wanted = "size" if most == math.inf else f"size from {least} to {most}"
    return first_key(config, keys, model, lambda one: type(one) is int and least <= one <= most, wanted, file)


def number(config: Config, keys: tuple[str, ...], model: str, *, most: float = math.inf) -> float:
    """A whole or fractional number above 0, and at most `most`."""
    wanted = "positive number" if most == math.inf else f"positive number up to {most}"
    return first_key(config, keys, model, lambda one: type(one) in (int, float) and 0 < one <= most, wanted)


def flag(config: Config, key: str, model: str, default: bool = False) -> bool:
    if key not in config:
        return default
    wanted = "plain true or false"
    return config[key] is not None and bool(
        first_key(config, (key,), model, lambda one: one in (0, 1), wanted)
    )


def section(config: Config, key: str, model: str, file: str = _CONFIG) -> Config:
    """A nested object, which is empty if the key is not set."""
    if not config.get(key):
        return {}
    return first_key(config, (key,), model, lambda one: isinstance(one, Mapping), "JSON object", file)


def token_ids(config: Config, key: str, model: str, vocab_size: int, file: str = _CONFIG) -> list[int]:
    """The key's one id or list of ids, or none if it is not set."""
    given = config.get(key)
    ids = [] if given is None else given if isinstance(given, list) else [given]
    wanted = f"token id of this model (0 to {vocab_size - 1})"
    return [
        first_key(
            {key: id_}, (key,), model, lambda one: type(one) is int and 0 <= one < vocab_size, wanted, file
        )
        for id_ in ids
    ]


def listed_end_ids(checkpoint: Checkpoint, files: tuple[str, ...], vocab_size: int) -> list[int]:
    """What these files give as `eos_token_id`."""
    return [
        id_
        for file in files
        for id_ in token_ids(checkpoint.read_json(file), "eos_token_id", checkpoint.name, vocab_size, file)
    ]


def distinct(*ids: int | None) -> tuple[int, ...]:
    return tuple(dict.fromkeys(id_ for id_ in ids if id_ is not None))
