"""Imports a user's code, and reads it for hashing. Reading it pins it."""

import hashlib
import importlib.util
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType

from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.user_code import pins
from maskfront.user_code.imports import Graph, comes_with_maskfront, import_graph, locate

_IMPORTS = re.compile(rb"\0imports [0-9a-f]{16}\0")
_SCRIPT = "maskfront_scorer_"
_script_folders: set[Path] = set()


def class_source(label: str, kinds: Sequence[type]) -> bytes:
    """As `module_source`, for the modules that define a class and those of its bases that follow it."""
    for kind in kinds:
        if not getattr(sys.modules.get(kind.__module__), "__file__", None):
            raise UserError(
                f"'{label}' is not defined in a file, so a change to it could not be noticed. "
                "Move it to a module, and import it from there."
            )
    for kind in kinds[:1]:
        with suppress(AttributeError):  # A local class has no name in its module.
            current: object = sys.modules[kind.__module__]
            if reduce(getattr, kind.__qualname__.split("."), current) is not kind:
                raise UserError(f"'{label}' was made before {kind.__module__} was reloaded. Make it again.")
    return module_source(label, [kind.__module__ for kind in kinds])


def module_source(label: str, names: Sequence[str]) -> bytes:
    """The files of these modules, then a hash of the user's other modules that they import, if any.

    Refused if this process already runs another version of one. `label` is what the message calls them.
    """
    graph = import_graph(names)
    for source in graph:
        _check_current(label, source, graph)
    pins.pin(source for source in graph if source.name != "__main__")
    texts = {source.name: source.text for source in graph}
    paths = [(name, locate(name)[0]) for name in names]
    files = b"".join(texts[name] if name in texts else path.read_bytes() for name, path in paths if path)
    imports = {name: text.hex() for name, text in texts.items() if name not in names}
    return files + (f"\0imports {fingerprint(imports)}\0".encode() if imports else b"")


def without_imports(source: bytes) -> bytes:
    """What release 0.1.0 hashed for the same code."""
    return _IMPORTS.sub(b"", source)


def _check_current(label: str, source: pins.Source, graph: Graph) -> None:
    pin = source if source.name.startswith(_SCRIPT) else pins.pinned.get(source.name, source)
    outdated = [source] if pin.path == source.path and pin.text != source.text else []
    if source.name in sys.modules:
        outdated += [one for one in _reachable(source, graph) if not pins.runs(source.name, one)]
    if outdated:
        raise UserError(
            f"the code of '{label}' has changed in {outdated[0].path}, and this process holds an earlier "
            f"version of {label}. Restart it, or reload that module and then each one that imports it."
        )


def _reachable(start: pins.Source, graph: Graph) -> list[pins.Source]:
    found, others = [start], {source.name: source for source in graph if source is not start}
    for source in found:
        found += [others.pop(name) for name in graph[source] if name in others]
    return found


def script_name(location: str) -> str:
    """The module name of a file that is named by its path. It hides no other module."""
    return f"{_SCRIPT}{hashlib.sha256(bytes(Path(location))).hexdigest()[:12]}"


def import_module(name: str) -> ModuleType:
    """Import a module as Python does, but never from outdated bytecode."""
    if name not in sys.modules and not comes_with_maskfront(name):
        _remove_stale_bytecode(name)
    return importlib.import_module(name)


def import_file(location: str) -> ModuleType:
    """Run a file afresh, as a module that can import the files beside it. An actor runs the driver's text."""
    path, name = Path(location), script_name(location)
    text = pins.received[name].text if name in pins.received else path.read_bytes()
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    pins.note_import(name, text)
    _search_beside(path.absolute(), name)
    _remove_stale_bytecode(name)
    exec(compile(text, location, "exec", dont_inherit=True), vars(module))
    return module


def _search_beside(path: Path, name: str) -> None:
    """Put a script's folder on the path. Refused if a file there is hidden by an earlier script's."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
        _script_folders.add(path.parent)
    for source in import_graph([name]) if _script_folders - {path.parent} else ():
        for folder in _script_folders.intersection(source.path.parents) - {path.parent}:
            own = path.parent / source.path.relative_to(folder)
            if own.is_file() and own != source.path:
                raise UserError(
                    f"this process would import {source.path} in place of {own}. Restart it, or rename one."
                )


def _remove_stale_bytecode(name: str) -> None:
    """Delete bytecode older than its source. Python misses an edit of equal size within the same second."""
    for source in import_graph([name]):
        bytecode = Path(importlib.util.cache_from_source(source.path))
        with suppress(OSError):
            if bytecode.stat().st_mtime <= source.path.stat().st_mtime:
                bytecode.unlink()
