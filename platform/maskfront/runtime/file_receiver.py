"""Receives the driver's files in an actor. A node that has the same files uses them in place."""

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from maskfront.errors import UserError
from maskfront.storage.home import home
from maskfront.user_code import pins

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 18


def stamp(path: Path) -> str | None:
    """A hash of a file, or above 16 MB of its size and evenly spaced samples. None if it cannot be read."""
    try:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError:
        return None
    return digest.hexdigest()


@dataclass(frozen=True)
class FileManifest:
    folder: Path
    """Where the driver has the files."""
    stamps: Mapping[str, str | None]
    """By each file's path within the folder."""
    is_code: bool = False
    driver_cwd: Path = field(default_factory=Path.cwd)
    """A Ray job's working folder is on every node, but under another name."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.stamps.items())).encode()).hexdigest()[:16]

    def is_in(self, folder: Path) -> bool:
        return all(stamp(folder / name) == expected for name, expected in self.stamps.items())


class FileReceiver:
    """The base class of actors that receive files. Copies stay under `MASKFRONT_HOME` for later actors."""

    def find_files(self, manifest: FileManifest) -> Path | None:
        """Return the folder that holds the files on this node, if one does, and make its code importable."""
        places = [manifest.folder, _copy_folder(manifest)]
        if manifest.folder.is_relative_to(manifest.driver_cwd):
            places.insert(1, Path.cwd() / manifest.folder.relative_to(manifest.driver_cwd))
        folder = next(filter(manifest.is_in, places), None)
        if folder and manifest.is_code and str(folder) not in sys.path:
            # A copy must come before any other version that this node has.
            sys.path.insert(0 if folder == places[-1] else len(sys.path), str(folder))
        return folder

    def write_chunk(self, manifest: FileManifest, name: str, offset: int, data: bytes) -> None:
        path = _partial_folder(manifest) / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if offset else "wb") as file:
                file.write(data)
        except OSError as error:
            shutil.rmtree(_partial_folder(manifest), ignore_errors=True)
            raise UserError(
                f"a worker cannot keep its copy of {manifest.folder / name} in {home()}: {error.strerror}. "
                "Free some space there, or set MASKFRONT_HOME on the nodes."
            ) from None

    def commit_files(self, manifest: FileManifest) -> Path | None:
        """Check the chunks that were written, make them the node's copy, and return its folder."""
        partial, copy = _partial_folder(manifest), _copy_folder(manifest)
        try:
            if not manifest.is_in(partial):
                raise UserError(f"files in {manifest.folder} changed while the sweep ran. Run it again.")
            if not manifest.is_in(copy):  # Another sweep may have brought the same files meanwhile.
                shutil.rmtree(copy, ignore_errors=True)
                partial.rename(copy)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return self.find_files(manifest)

    def pin_code(self, sources: Sequence[pins.Source]) -> None:
        pins.receive(sources)


def _copy_folder(manifest: FileManifest) -> Path:
    """Where the node keeps its copy. The name stays, since by it a base model is told from its chat twin."""
    return home() / "shipped" / manifest.digest / (manifest.folder.name or "root")


def _partial_folder(manifest: FileManifest) -> Path:
    return _copy_folder(manifest).with_name(f".{os.getpid()}.partial")
