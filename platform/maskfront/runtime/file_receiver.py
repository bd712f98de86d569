"""An actor's side of getting files from the driver. A node that has the same files uses them in place."""

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from maskfront.errors import UserError
from maskfront.storage.home import home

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
    """A base for actors. Copies are kept under `MASKFRONT_HOME`, for the next actor on the node."""

    def open_parcel(self, parcel: FileManifest) -> Path | None:
        """The folder that holds its files on this node, if one does. Code there can then be imported."""
        places = [parcel.folder, _copy_of(parcel)]
        if parcel.folder.is_relative_to(parcel.driver_cwd):
            places.insert(1, Path.cwd() / parcel.folder.relative_to(parcel.driver_cwd))
        folder = next(filter(parcel.is_in, places), None)
        if folder and parcel.is_code and str(folder) not in sys.path:
            # A copy must come before any other version that this node has.
            sys.path.insert(0 if folder == places[-1] else len(sys.path), str(folder))
        return folder

    def take_piece(self, parcel: FileManifest, name: str, offset: int, data: bytes) -> None:
        path = _arriving(parcel) / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if offset else "wb") as file:
                file.write(data)
        except OSError as error:
            shutil.rmtree(_arriving(parcel), ignore_errors=True)
            raise UserError(
                f"a worker cannot keep its copy of {parcel.folder / name} in {home()}: {error.strerror}. "
                "Free some space there, or set MASKFRONT_HOME on the nodes."
            ) from None

    def close_parcel(self, parcel: FileManifest) -> None:
        arriving, copy = _arriving(parcel), _copy_of(parcel)
        try:
            if not parcel.is_in(arriving):
                raise UserError(f"files in {parcel.folder} changed while the sweep ran. Run it again.")
            if not parcel.is_in(copy):  # Another sweep may have brought the same files meanwhile.
                shutil.rmtree(copy, ignore_errors=True)
                arriving.rename(copy)
        finally:
            shutil.rmtree(arriving, ignore_errors=True)


def _copy_of(parcel: FileManifest) -> Path:
    """The folder keeps its name, by which a base model is told from its chat twin."""
    return home() / "shipped" / parcel.digest / (parcel.folder.name or "root")


def _arriving(parcel: FileManifest) -> Path:
    return _copy_of(parcel).with_name(f".{os.getpid()}.partial")
