"""Finds the user's modules that a module imports, anywhere in its text, without running any of them."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from maskfront import checkout
from maskfront.user_code.pins import Source, find_unpinned

Graph = dict[Source, set[str]]
"""Each module, with the names that it imports."""


def comes_with_maskfront(module: str) -> bool:
    return _top(module) in _our_packages()


def import_graph(names: Iterable[str]) -> Graph:
    """These modules and, recursively, the user's modules that they import.

    An installed library is not the user's, unless it holds one of `names`.
    """
    graph: Graph = {}
    waiting, visited = list(names), set()
    own = {package for name in waiting for package in _installed_with(name)}
    while waiting:
        name = waiting.pop()
        if name in visited or comes_with_maskfront(name):
            continue
        visited.add(name)
        path, _ = locate(name)
        if path and path.suffix == ".py" and (_top(name) in own or not _is_library(path)):
            source = Source(name, path, path.read_bytes())
            graph[source] = _imported_names(source)
            waiting += graph[source]
    return graph


def locate(name: str) -> tuple[Path | None, list[str]]:
    """A module's file, and the folders of its submodules."""
    parent, _, last = name.rpartition(".")
    if name in sys.modules:
        attributes = getattr(sys.modules[name], "__dict__", {})
        file, folders = attributes.get("__file__"), attributes.get("__path__", ())
    else:
        spec = None if parent else find_unpinned(name, None)
        # Ray's workers have the working folder on their path, even where the driver does not.
        spec = spec or PathFinder.find_spec(last, locate(parent)[1] if parent else [str(Path.cwd())])
        file, folders = (spec.origin, spec.submodule_search_locations or ()) if spec else (None, ())
    return Path(file).absolute() if file and Path(file).is_file() else None, list(folders)


@lru_cache(1024)
def _imported_names(source: Source) -> set[str]:
    """Every name that may be a module that it imports, with their parent packages and its own."""
    package = source.name if source.path.name == "__init__.py" else source.name.rpartition(".")[0]
    names = [source.name]
    with suppress(SyntaxError, ValueError):  # Importing it will say what is wrong.
        for name in _imports_in(ast.parse(source.text)):
            with suppress(ImportError):
                names.append(resolve_name(name, package))
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)} - {""}


def _imports_in(node: ast.AST) -> Iterator[str]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    match node:
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            prefix = "." * level + (f"{module}." if module else "")
            yield from (prefix + alias.name for alias in names)
        case ast.Call(function, [ast.Constant(str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__")):
                yield name
        case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), _, otherwise):
            children = otherwise
    for child in children:
        yield from _imports_in(child)


def _is_library(path: Path) -> bool:
    return _is_installed(path) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _installed_with(name: str) -> set[str]:
    """The top-level packages of an installed plug-in. A compiled library, such as scikit-learn, has none."""
    path, folders = locate(name)[0], locate(_top(name))[1]
    if not (path and _is_installed(path)):
        return set()
    for found in metadata.distributions():
        if any(point.group.startswith("maskfront.") for point in found.entry_points):
            packages = {_top(file.parts[0]) for file in found.files or () if file.suffix == ".py"}
            if _top(name) in packages:
                return packages
    is_compiled = any(any(Path(folder).rglob("*.so")) for folder in folders)
    return set() if is_compiled else {_top(name)}


@cache
def _our_packages() -> set[str]:
    return {"maskfront", *(_top(point.module) for point in checkout.distribution().entry_points)}


def _top(name: str) -> str:
    return name.partition(".")[0]
