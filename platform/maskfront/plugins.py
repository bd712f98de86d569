"""Finds methods, tasks and models by name. Built-in ones register exactly as a user's do."""

import inspect
import pkgutil
import sys
from functools import cache
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from maskfront import checkout
from maskfront.errors import UserError, suggest

Group = Literal[
    "rules", "guidance", "steering", "tasks", "architectures", "backbones", "baselines", "fit", "defaults"
]
T = TypeVar("T")
_modules_used: set[str] = set()


@cache
def _registered(group: Group) -> dict[str, EntryPoint]:
    return {point.name: point for point in checkout.entry_points(f"maskfront.{group}")}


def names(group: Group) -> list[str]:
    return sorted(_registered(group))


@cache
def load(group: Group, name: str) -> Any:
    """The object registered under `name`, or the one that `module:attr` points at."""
    noun = group.removesuffix("s")
    if ":" not in name and name not in _registered(group):
        raise UserError(f"unknown {noun} '{name}'. {suggest(name, names(group))}")
    if ":" in name and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would. A console script leaves it out.
    _modules_used.add(name.partition(":")[0] if ":" in name else _registered(group)[name].module)
    try:
        return pkgutil.resolve_name(name) if ":" in name else _registered(group)[name].load()
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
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
    """The modules of the plug-ins used so far that did not come with maskfront, which a node may lack."""
    return {module for module in _modules_used if not comes_with_maskfront(module)}


def comes_with_maskfront(module: str) -> bool:
    points = (point for group in get_args(Group) for point in _registered(group).values())
    ours = {"maskfront", *(point.module.partition(".")[0] for point in points if _is_ours(point))}
    return module.partition(".")[0] in ours


def _is_ours(point: EntryPoint | None) -> bool:
    return bool(point and point.dist and point.dist.name == "maskfront")


def subclass(group: Group, name: str, base: type[T]) -> type[T]:
    """As `load`, for validators: it raises `ValueError`, to which they add the file and the key."""
    try:
        kind = load(group, name)
    except UserError as error:
        raise ValueError(str(error)) from None
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise ValueError(f"'{name}' is not a {base.__name__}. Name a subclass of it.")
    return kind


def own_source(group: Group, kind: type) -> bytes:
    """The file that defines a user's class. Empty for one of ours, whose results a release keeps."""
    point = _registered(group).get(name_of(group, kind))
    file = None if _is_ours(point) else inspect.getsourcefile(kind)
    return Path(file).read_bytes() if file and Path(file).is_file() else b""
