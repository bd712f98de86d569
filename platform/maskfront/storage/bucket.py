"""Reads and writes a folder in an object store, through pyarrow. Each write is atomic."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from maskfront.errors import UserError
from maskfront.storage import locations
from maskfront.storage.atomic import write_atomically
from maskfront.storage.home import home, writable_folder

_OPTIONS = {
    "s3": "allow_delayed_open=true",  # One request for a small object, in place of three.
    "gs": "retry_limit_seconds=60",  # The default is a quarter of an hour.
}
_READERS = 16


class StoreError(OSError):
    """The store cannot be reached, or refuses."""


class Bucket:
    """A folder in S3 or GCS. Object names are relative to `uri`, with slashes."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        scheme, self._root = uri.split("://")
        with self._store_errors("reach"):
            bucket = quote(self._root.partition("/")[0])
            self._files, _ = fs.FileSystem.from_uri(f"{scheme}://{bucket}?{_OPTIONS[scheme]}")

    def written(self, folder: str = "", *, recursive: bool = True) -> dict[str, float]:
        """List the objects with their modification times, by the store's clock."""
        selector = fs.FileSelector(self._key(folder), allow_not_found=True, recursive=recursive)
        with self._store_errors("list"):
            found = self._files.get_file_info(selector)
        return {one.path[len(self._root) + 1 :]: one.mtime.timestamp() for one in found if one.is_file}

    def holds_anything(self) -> bool:
        """Whether the folder holds any object whose name does not start with a dot."""
        with self._store_errors("list"):
            found = self._files.get_file_info(fs.FileSelector(self._root, allow_not_found=True))
        return any(not one.base_name.startswith(".") for one in found)

    def get(self, name: str) -> bytes | None:
        with self._store_errors("read"):
            try:
                with self._files.open_input_stream(self._key(name), compression=None) as stream:
                    return stream.read()
            except FileNotFoundError:
                return None

    def put(self, name: str, data: bytes) -> None:
        with (
            self._store_errors("write to"),
            self._files.open_output_stream(self._key(name), compression=None) as stream,
        ):
            stream.write(data)

    def delete(self, name: str) -> None:
        with self._store_errors("delete from"):
            try:
                self._files.delete_file(self._key(name))
            except FileNotFoundError:
                return

    def empty(self, folder: str) -> None:
        with self._store_errors("delete from"):
            self._files.delete_dir_contents(self._key(folder), missing_dir_ok=True)

    def copy(self, folder: str, to: Path, wanted: Callable[[str], bool]) -> None:
        """Replace the files in `to / folder` with the store's. Subfolders are left alone."""
        local = to / folder
        names = [name for name in self.written(folder, recursive=False) if wanted(name)]
        for stale in local.glob("*"):
            if stale.is_file():
                stale.unlink()

        def fetch(name: str) -> None:
            data = self.get(name)
            if data is not None:
                local.mkdir(exist_ok=True)
                (local / name.rpartition("/")[2]).write_bytes(data)

        with ThreadPoolExecutor(_READERS) as readers:
            list(readers.map(fetch, names))

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _store_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise StoreError(f"cannot {action} {self.uri}: {reason}") from error


@contextmanager
def as_refusal() -> Iterator[None]:
    """Turn a `StoreError` into a `UserError`. For first requests, which fail on a wrong name or key."""
    try:
        yield
    except StoreError as error:
        raise UserError(f"{error}. Check that the bucket exists, and this machine's access to it.") from error


@cache
def local_file(uri: str) -> Path:
    """Download one object into the home folder, once in each process, and return its path."""
    where = locations.parse(uri)
    if isinstance(where, Path):
        return where
    scheme, _, key = where.partition("://")
    bucket, _, name = key.partition("/")
    with as_refusal():
        data = Bucket(f"{scheme}://{bucket}").get(name) if name else None
    if data is None:
        raise UserError(f"there is no file {uri}. Check its name.")
    folder = home() / "fetched" / hashlib.sha256(where.encode()).hexdigest()[:16]
    path = writable_folder(folder, "Set MASKFRONT_HOME to another.") / Path(name).name
    write_atomically(path, data)
    return path
