"""Finds methods, tasks and models by name. Built-in ones register exactly as a user's do."""

import pkgutil
import sys
from functools import cache
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, Literal, TypeVar

from maskfront import checkout, user_code
from maskfront.errors import UserError, suggest

Group = Literal[
    "rules",
    "guidance",
    "steering",
    "suffix",
    "tasks",
    "architectures",
    "backbones",
    "baselines",
    "fit",
    "defaults",
    "targets",
]
_METHOD_GROUPS: tuple[Group, ...] = ("rules", "guidance", "steering", "suffix")
T = TypeVar("T")
_modules_used: set[str] = set()


@cache
def _registered(group: Group) -> dict[str, EntryPoint]:
    return {point.name: point for point in checkout.entry_points(f"maskfront.{group}")}


def names(group: Group) -> list[str]:
    return sorted(_registered(group))


def _advice(group: Group, name: str) -> str:
    """Where a method that was given under the wrong key belongs, or else the nearest names."""
    for other in _METHOD_GROUPS if group in _METHOD_GROUPS else ():
        if name in _registered(other):
            return f"It goes under another key, as in {{{other.removesuffix('s')}: {name}}}."
    return suggest(name, names(group))


def load(group: Group, name: str) -> Any:
    """Import the object registered under `name`, or the one that `module:attr` points at."""
    noun = group.removesuffix("s")
    if ":" not in name and name not in _registered(group):
        raise UserError(f"unknown {noun} '{name}'. {_advice(group, name)}")
    if ":" in name and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would. A console script leaves it out.
    module = name.partition(":")[0] if ":" in name else _registered(group)[name].module
    _modules_used.add(module)
    try:
        user_code.import_module(module)
        return pkgutil.resolve_name(name) if ":" in name else _registered(group)[name].load()
    except (ImportError, AttributeError, TypeError, ValueError, SyntaxError) as error:
        raise UserError(
            f"cannot import the {noun} '{name}': {error}. Install its package or put it on PYTHONPATH."
        ) from error


@cache
def name_of(group: Group, kind: type) -> str:
    """The name under which `load` finds a class again."""
    path = f"{kind.__module__}:{kind.__qualname__}"
    _modules_used.add(kind.__module__)
    same_name = (point for point in _registered(group).values() if point.attr == kind.__qualname__)
    return next((point.name for point in same_name if point.value == path or point.load() is kind), path)


def foreign_modules() -> set[str]:
    """The modules of the user's plug-ins that have been used so far. A node may lack them."""
    return {module for module in _modules_used if not user_code.comes_with_maskfront(module)}


def subclass(group: Group, name: str, base: type[T]) -> type[T]:
    """Load a subclass of `base`. Raises `ValueError`, to which a validator adds the file and the key."""
    try:
        kind = load(group, name)
    except UserError as error:
        raise ValueError(str(error)) from None
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise ValueError(f"'{name}' is not a {base.__name__}. Name a subclass of it.")
    return kind


def is_built_in(group: Group, kind: type) -> bool:
    point = _registered(group).get(name_of(group, kind))
    return bool(point and point.dist and point.dist.name == "maskfront")


def own_source(group: Group, kind: type) -> bytes:
    """Read and pin the code of a user's class. Empty for a built-in one, whose results a release keeps."""
    return b"" if is_built_in(group, kind) else user_code.class_source(name_of(group, kind), [kind])
