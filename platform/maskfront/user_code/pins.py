"""Pins modules to the text that was hashed, so that a later import runs it whatever the file then holds.

Python does not record which text a module ran, so the same import hook notes when each one is imported.
"""

import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from maskfront.errors import UserError


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    text: bytes


pinned: dict[str, Source] = {}
"""By module, what this process has hashed."""
received: dict[str, Source] = {}
"""By module, what the driver has hashed. Only actors have any."""
_imported_at: dict[str, float] = {}
_replaced_at: dict[str, float] = {}
"""When a module was last reloaded after an edit. What imported it earlier may hold its old objects."""
_known: dict[str, dict[str, bytes]] = {}
"""For an imported module, the texts that it is known to run: its own, and those of its imports."""
_HOOKED_AT = time.time()


def pin(sources: Iterable[Source]) -> None:
    for source in sources:
        pinned[source.name] = source
        if source.name not in sys.modules:
            _known.pop(source.name, None)


def receive(sources: Iterable[Source]) -> None:
    """In an actor, run these texts in place of the node's files."""
    for source in sources:
        file = getattr(sys.modules.get(source.name), "__file__", None)
        if file and source.name not in received:
            local = Source(source.name, Path(file), Path(file).read_bytes())
            if local.text != source.text or not runs(source.name, local):
                raise UserError(
                    f"a Ray worker has already imported another version of {source.path}. Restart Ray."
                )
        received[source.name] = source


def note_import(name: str, text: bytes | None = None) -> None:
    _imported_at[name] = time.time()
    _known.pop(name, None)
    if text is not None:
        _known[name] = {name: text}


def runs(name: str, source: Source) -> bool:
    """Whether the imported module `name` runs this text, of itself or of one of its imports."""
    known = _known.setdefault(name, {})
    if source.name in sys.modules:
        if _replaced_at.get(source.name, 0) > _imported_at.get(name, 0):
            return False
        if source.name in known:
            return known[source.name] == source.text
        if _changed_since_import(source.path, name):
            return False
    known[source.name] = source.text
    return True


def _changed_since_import(path: Path, name: str) -> bool:
    """Whether a file was written after the module `name` was imported, going by its times."""
    changed_at = path.stat().st_ctime
    if changed_at > time.time():  # The file server's clock is ahead, so its times say nothing.
        return False
    if name in _imported_at:
        return changed_at > _imported_at[name]
    # It was imported before the hook. If that was after an edit, its bytecode was written again.
    bytecode = Path(getattr(sys.modules[name], "__cached__", None) or "")
    if bytecode.is_file() and bytecode.stat().st_mtime < changed_at < _HOOKED_AT:
        import psutil

        is_own_file = path == Path(sys.modules[name].__file__ or "").absolute()
        return is_own_file and changed_at > psutil.Process().create_time() + 1  # It is known to a second.
    return changed_at > _HOOKED_AT


def find_unpinned(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Ask Python's other finders for a module."""
    finders = (one for one in sys.meta_path if hasattr(one, "find_spec") and not isinstance(one, _Finder))
    specs = (finder.find_spec(name, path) for finder in finders)
    return next(filter(None, specs), None)


class _Loader(SourceFileLoader):
    def __init__(self, source: Source, path: str) -> None:
        super().__init__(source.name, path)
        self._text = source.text

    def get_code(self, fullname: str) -> CodeType:
        note_import(fullname, self._text)
        return compile(self._text, self.path, "exec", dont_inherit=True)


class _Finder:
    """Notes the time of each import, and loads a pinned module from its pinned text."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in sys.modules and target is None:  # Neither an import nor a reload.
            return None
        if name in _known:  # It has been imported before, so the user wants the file as it is now.
            pinned.pop(name, None)
        file = getattr(target, "__file__", None)
        if file and Path(file).is_file() and _changed_since_import(Path(file), name):
            _replaced_at[name] = time.time()
        note_import(name)
        source = received.get(name) or pinned.get(name)
        if source is None:
            return None
        found = find_unpinned(name, path)
        origin = found.origin if found and found.origin else str(source.path)
        if name not in received and Path(origin).absolute() != source.path:  # Another module of that name.
            return None
        folders = [str(Path(origin).parent)] if source.path.name == "__init__.py" else None
        return spec_from_file_location(
            name, origin, loader=_Loader(source, origin), submodule_search_locations=folders
        )


sys.meta_path.insert(0, _Finder())
