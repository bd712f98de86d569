"""Reads sizes and switches from config.json, with errors that name the key."""

from collections.abc import Mapping
from typing import Any

from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.errors import UserError

Config = Mapping[str, Any]


def check_switches(config: Config, required: Config, family: str, model: str) -> None:
    for key, value in required.items():
        if config.get(key, value) not in (value, None):
            supported = "does not support that" if value is None else f"supports only {value!r}"
            raise UserError(
                f"config.json of '{model}' sets {key} to {config[key]!r}, but the {family} backbone "
                f"{supported}. Use a checkpoint with the published architecture."
            )


def first_key(config: Config, keys: tuple[str, ...], model: str) -> Any:
    for key in keys:
        if config.get(key) is not None:
            return config[key]
    raise UserError(f"config.json of '{model}' lacks the key '{keys[0]}'. Restore the published file.")


def size(config: Config, keys: tuple[str, ...], model: str) -> int:
    """As `first_key`, for a whole number of at least 1."""
    value = first_key(config, keys, model)
    if type(value) is not int or value < 1:
        key = next(key for key in keys if config.get(key) is not None)
        raise UserError(
            f"config.json of '{model}' sets {key} to {value!r}, which is no size. Restore the published file."
        )
    return value


def listed_end_ids(checkpoint: Checkpoint, files: tuple[str, ...]) -> list[int]:
    """What these files give as `eos_token_id`, which may be one id or a list."""
    listed = (checkpoint.read_json(name).get("eos_token_id") for name in files)
    return [id_ for ids in listed if ids is not None for id_ in (ids if isinstance(ids, list) else [ids])]


def distinct(*ids: int | None) -> tuple[int, ...]:
    return tuple(dict.fromkeys(id_ for id_ in ids if id_ is not None))
