"""Parses YAML into typed settings, with errors that name the file, line and key."""

import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

from maskfront.config.yaml_text import KeyPath as KeyPath
from maskfront.config.yaml_text import load_yaml
from maskfront.errors import UserError, suggest
from maskfront.storage.locations import portable
from maskfront.storage.text import read_text, without_fence

MAX_BYTES = 1 << 20


class SettingError(ValueError):
    """A validation error at `path`, which is relative to the object being validated."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Settings(pydantic.BaseModel):
    """Base class of immutable settings. An unknown key is an error that suggests the closest name."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key, value in data.items():
                if key not in cls.model_fields:
                    raise SettingError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}", key)
                if isinstance(value, bool) and "bool" not in str(cls.model_fields[key].annotation):
                    raise SettingError(f"true or false makes no sense for '{key}'. Give a value.", key)
        return data


_document_folder: ContextVar[Path] = ContextVar("document_folder")


def resolve_path(name: str) -> str:
    candidates = (folder / Path(name).expanduser() for folder in (_document_folder.get(Path()), Path()))
    return next((portable(path.resolve()) for path in candidates if os.path.lexists(path)), name)


NearbyPath = Annotated[str, pydantic.Field(min_length=1), pydantic.AfterValidator(resolve_path)]
"""A path, made absolute if it exists beside the YAML file or in the working folder; else maybe a hub id."""

S = TypeVar("S", bound=pydantic.BaseModel)


@dataclass
class Document:
    """Parsed YAML or JSON with the source location of each key."""

    data: Any
    origin: str
    places: dict[KeyPath, str] = field(default_factory=dict)
    folder: Path = Path()

    def parse_as(self, kind: type[S]) -> S:
        token = _document_folder.set(self.folder)
        try:
            return kind.model_validate(self.data)
        except pydantic.ValidationError as error:
            raise self.error(*explain(error)) from None
        finally:
            _document_folder.reset(token)

    def error(self, message: str, path: KeyPath) -> UserError:
        prefixes = (path[:depth] for depth in range(len(path), 0, -1))
        place = next((self.places[prefix] for prefix in prefixes if prefix in self.places), self.origin)
        return UserError(": ".join(filter(None, [place, ".".join(map(str, path)), message])))

    def override(self, assignment: str) -> None:
        """Apply `a.b=value`, where the value is YAML."""
        key, equals, text = assignment.partition("=")
        place = f"--set {assignment}"
        if not (key and equals):
            raise UserError(f"{place}: write it as KEY=VALUE, such as budget.trials=16.")
        if not isinstance(self.data, dict):
            raise UserError(f"{self.origin}: should be a mapping of keys to values.")
        *parents, leaf = path = tuple(key.strip().split("."))
        node = self.data
        for parent in parents:
            child = node.get(parent)
            if isinstance(child, str):  # The short form, as in `task: puzzles`.
                child = {"name": child}
            if not isinstance(child, dict | None):
                raise UserError(f"{place}: '{parent}' has no keys of its own. Set it as a whole.")
            node[parent] = node = dict(child or {})
        node[leaf] = parse_yaml(text, place).data
        self.places = {known: at for known, at in self.places.items() if known[: len(path)] != path}
        self.places |= {
            path[:depth]: place for depth in range(1, len(path)) if path[:depth] not in self.places
        }
        self.places[path] = place


def explain(error: pydantic.ValidationError) -> tuple[str, KeyPath]:
    """Return pydantic's first error as a message and a key path."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    # Pydantic adds a step such as `list[int]` for the member of a union that it tried.
    path = tuple(step for step in first["loc"] if not re.search(r"\[|^(str|int|float|bool)$", str(step)))
    if cause is not None:
        return str(cause), (*path, *getattr(cause, "path", ()))
    if first["type"] == "missing":
        return "this key is required. Add it.", path
    wanted = "should be a mapping of keys to values" if first["type"] == "model_type" else first["msg"]
    return f"{wanted.removeprefix('Input ')}, not {first['input']!r:.80}.", path


def read_yaml(path: Path) -> Document:
    document = parse_yaml(without_fence(read_text(path, max_bytes=MAX_BYTES)), str(path), numbered=True)
    if document.data is None:
        raise UserError(f"{path} is empty. Write its settings as `key: value` lines.")
    document.folder = path.parent
    return document


def parse_yaml(text: str, origin: str, *, numbered: bool = False) -> Document:
    """Parse YAML or JSON. `numbered` says that `origin` is a file, whose errors get line numbers."""
    data, lines = load_yaml(text, origin, numbered=numbered)
    return Document(data, origin, {at: f"{origin}, line {line}" for at, line in lines.items() if numbered})


def named(value: Any) -> tuple[str, dict[str, Any]]:
    """Split `{name: x, key: value}`, or its short form `x`, into the name and the settings."""
    settings = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = settings.pop("name", None)
    if not isinstance(name, str):
        raise ValueError("should be a name, or a mapping with a `name` key.")
    return name, settings
