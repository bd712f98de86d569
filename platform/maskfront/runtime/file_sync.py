"""Sends a user's code, a task's files and a model folder to actors through Ray, so no disk need be shared."""

import asyncio
import importlib.util
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from maskfront import plugins
from maskfront.backbones.loading.checkpoint import locate
from maskfront.runtime.calls import reply
from maskfront.runtime.file_receiver import FileManifest, stamp
from maskfront.user_code import pins
from maskfront.user_code.sources import script_name

_CHUNK_BYTES = 16 << 20
_SMALL_BYTES = 32 << 20
"""Anything larger beside a model's weights or within a package is taken not to be needed."""


class FileSync:
    """Sends files of one folder. Code is read at once, so that a late worker gets what the first one got."""

    def __init__(self, folder: Path, files: Iterable[Path], *, is_code: bool = False) -> None:
        stamps = {file.relative_to(folder).as_posix(): stamp(file) for file in files}
        self._manifest = FileManifest(folder, {name: one for name, one in stamps.items() if one}, is_code)
        self._contents = {name: (folder / name).read_bytes() for name in self._manifest.stamps if is_code}
        self._node_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def deliver(self, actor: Any, node: str) -> Path:
        """Return the folder's path on the actor's node, after sending the files if the node lacks them."""
        manifest = self._manifest
        async with self._node_locks[node]:
            folder = await reply(actor.find_files.remote(manifest))
            if folder is None:
                for name in manifest.stamps:
                    offset, size = 0, _CHUNK_BYTES
                    while size == _CHUNK_BYTES:
                        data = await asyncio.to_thread(self._read, name, offset)
                        await reply(actor.write_chunk.remote(manifest, name, offset, data))
                        offset, size = offset + len(data), len(data)
                folder = await reply(actor.commit_files.remote(manifest))
        return folder

    def _read(self, name: str, offset: int) -> bytes:
        if name in self._contents:
            return self._contents[name][offset : offset + _CHUNK_BYTES]
        with (self._manifest.folder / name).open("rb") as file:
            file.seek(offset)
            return file.read(_CHUNK_BYTES)


class PinnedCode:
    """Sends the text of the modules that the driver has hashed. Actors run it in place of their files."""

    def __init__(self) -> None:
        self._sources = dict(pins.pinned)

    async def deliver(self, actor: Any, node: str) -> None:
        sources = pins.pinned | self._sources  # A server hashes more with each release that it loads.
        if sources:
            await reply(actor.pin_code.remote(list(sources.values())))


def model_folder(source: str) -> FileSync | None:
    """A local model's files. None for a hub id or a registered name, which each worker resolves itself."""
    folder = Path(source)
    if not folder.is_absolute():
        return None
    small = [file for file in folder.glob("[!.]*") if file.is_file() and file.stat().st_size < _SMALL_BYTES]
    return FileSync(folder, {*small, *locate(source).shards()})


def own_code(more: Iterable[str] = ()) -> list[FileSync | PinnedCode]:
    """What an actor needs to import the user's plug-ins that are loaded here, and the modules in `more`."""
    files: dict[Path, set[Path]] = defaultdict(set)
    for name in {*plugins.foreign_modules(), *more}:
        top, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
        if not file or top == "__main__" or top in sys.stdlib_module_names:
            continue
        root = Path(file).absolute().parents[name.count(".") + (Path(file).name == "__init__.py")]
        own = set(_small_files(root / top)) if (root / top).is_dir() else {Path(file).absolute()}
        if root not in {Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib")}:
            files[root] |= own | set(_code_in(root))
        elif not any(one.suffix in (".so", ".pyd") for one in own):  # Compiled code must be installed.
            files[root] |= own
    return [*(FileSync(root, paths, is_code=True) for root, paths in files.items()), PinnedCode()]


class SettingsFiles:
    """Sends whatever the values of some settings name: files, folders, `file.py:attr` and `module:attr`."""

    def __init__(self, settings: pydantic.BaseModel) -> None:
        self._settings = settings
        self._named: dict[str, tuple[FileSync, str]] = {}
        """By value: its files, and what follows their folder in the value."""
        self._scripts: dict[str, pins.Source] = {}
        """By value, the text that was hashed of a `file.py:attr`."""
        self._modules: list[str] = []
        _rewritten(settings, self._collect)
        self._code = own_code(self._modules)

    async def deliver(self, actor: Any, node: str) -> Any:
        """Send the files, and return the settings with the paths of the actor's node."""
        for files in self._code:
            await files.deliver(actor, node)
        moved = {
            value: str(await files.deliver(actor, node) / rest)
            for value, (files, rest) in self._named.items()
        }
        for value, source in self._scripts.items():
            name = script_name(moved[value].rpartition(":")[0])
            await reply(actor.pin_code.remote([replace(source, name=name)]))
        return _rewritten(self._settings, lambda value: moved.get(value, value))

    def _collect(self, value: str) -> str:
        path, (location, _, attribute) = Path(value), value.rpartition(":")
        if re.fullmatch(r"[\w.]+:[\w.]+", value):
            self._modules.append(location)
        elif not path.is_absolute() or path == path.parent or re.search(r"[\n\0]|[^/]{256}", value):
            pass  # Text, such as a template or a separator.
        elif location.endswith(".py") and Path(location).is_file():
            file = Path(location)
            if script_name(location) in pins.pinned:
                self._scripts[value] = pins.pinned[script_name(location)]
            code = FileSync(file.parent, {file, *_code_in(file.parent)}, is_code=True)
            self._named[value] = code, f"{file.name}:{attribute}"
        elif path.is_file():
            self._named[value] = FileSync(path.parent, [path]), path.name
        elif path.is_dir():
            self._named[value] = FileSync(path, _files_under(path)), ""
        return value


def _rewritten(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Path):
        return Path(change(str(value)))
    if isinstance(value, pydantic.BaseModel):
        fields = _rewritten(dict(value), change)
        return value.model_copy(
            update={key: new for key, new in fields.items() if new != getattr(value, key)}
        )
    if isinstance(value, Mapping):
        return {key: _rewritten(entry, change) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_rewritten(entry, change) for entry in value)
    return value


def _code_in(root: Path) -> Iterator[Path]:
    """What a user's module may import from beside it: any other module, and the packages already in use."""
    for file in root.glob("[!.]*.py"):
        if file.stem.isidentifier() and _is_found_in(root, file.stem):
            yield file
    for folder in root.glob("[!.]*/"):
        if str(folder) in getattr(sys.modules.get(folder.name), "__path__", ()):
            yield from _small_files(folder)


def _is_found_in(root: Path, name: str) -> bool:
    """Whether the name imports from `root`. A copy of a file that does not would hide an installed module."""
    try:
        found = importlib.util.find_spec(name)
    except ValueError:
        return False
    return found is None or Path(found.origin or "").parent == root


def _small_files(folder: Path) -> Iterator[Path]:
    return (file for file in _files_under(folder) if file.stat().st_size < _SMALL_BYTES)


def _files_under(folder: Path) -> Iterator[Path]:
    for entry in folder.glob("[!.]*"):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and entry.name != "__pycache__":
            yield from _files_under(entry)
