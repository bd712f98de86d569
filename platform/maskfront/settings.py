"""Typed settings, and the way from a user's YAML to them with errors that name the file, line and key."""

import os
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
import yaml

from maskfront.errors import UserError, suggest
from maskfront.text_files import read_text

KeyPath = tuple[str | int, ...]
MAX_BYTES, MAX_DEPTH, MAX_NODES = 1 << 20, 32, 100_000


class SettingError(ValueError):
    """Raised by a validator to blame a key below the object that it checks."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Settings(pydantic.BaseModel):
    """Immutable, and strict about keys: a misspelt one is an error with a suggestion."""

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


def _nearby(name: str) -> str:
    candidates = (folder / Path(name).expanduser() for folder in (_document_folder.get(Path()), Path()))
    return next((str(path.resolve()) for path in candidates if os.path.lexists(path)), name)


NearbyPath = Annotated[str, pydantic.Field(min_length=1), pydantic.AfterValidator(_nearby)]
"""Made absolute if it exists beside the YAML file or in the working folder. Else it may be a hub id."""

S = TypeVar("S", bound=pydantic.BaseModel)


@dataclass
class Document:
    """Parsed YAML or JSON that remembers where each key stood."""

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
    """The first of pydantic's complaints, as a sentence and the key that it is about."""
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


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars: `1e-3` is a number, and `no`, `007` and `2024-01-02` are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|\.inf)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> Document:
    document = parse_yaml(read_text(path, max_bytes=MAX_BYTES), str(path), numbered=True)
    document.folder = path.parent
    return document


def parse_yaml(text: str, origin: str, *, numbered: bool = False) -> Document:
    """Parse YAML or JSON. `numbered` says that `origin` is a file, whose errors get line numbers."""
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not.
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        lines: dict[KeyPath, int] = {}
        if root is not None:
            _index(root, (), lines, origin)
        data = None if root is None else loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if numbered and error.problem_mark else ""
        mend = "Indent with spaces, not tabs." if r"'\t'" in str(error.problem) else "Mend the YAML there."
        raise UserError(f"{origin}{line}: {error.problem}. {mend}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{origin}: not readable as YAML ({str(error).splitlines()[0]}).") from None
    return Document(data, origin, {at: f"{origin}, line {line}" for at, line in lines.items() if numbered})


def _index(node: yaml.Node, path: KeyPath, lines: dict[KeyPath, int], origin: str) -> None:
    if len(path) > MAX_DEPTH or len(lines) > MAX_NODES:
        raise UserError(f"{origin}: more than {MAX_DEPTH} levels or {MAX_NODES:,} values. Simplify it.")
    children: Sequence[tuple[str | int, yaml.Node, yaml.Node]] = ()
    if isinstance(node, yaml.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]
    for name, mark, child in children:
        line = mark.start_mark.line + 1
        if (*path, name) in lines:
            raise UserError(
                f"{origin}, line {line}: the key '{name}' is given twice (first on line "
                f"{lines[*path, name]}). Keep one."
            )
        lines[*path, name] = line
        _index(child, (*path, name), lines, origin)


def named(value: Any) -> tuple[str, dict[str, Any]]:
    """Split `{name: x, key: value}`, or its short form `x`, into the name and the settings."""
    settings = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = settings.pop("name", None)
    if not isinstance(name, str):
        raise ValueError("should be a name, or a mapping with a `name` key.")
    return name, settings
