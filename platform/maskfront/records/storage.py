"""Where a sweep folder's bytes are kept: on a disk, or in an object store behind a local copy."""

import atexit
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import filelock

from maskfront.errors import UserError
from maskfront.storage import locations
from maskfront.storage.atomic import write_atomically
from maskfront.storage.bucket import Bucket, as_refusal
from maskfront.storage.home import writable_folder
from maskfront.storage.lease import Lease, is_held
from maskfront.storage.scratch import scratch_folder

MANIFEST, STUDY_MANIFEST = "sweep.json", "study.json"
_FILES = (
    MANIFEST,
    STUDY_MANIFEST,
    "front.json",
    "replay.json",
    "trials.parquet",
    "items.parquet",
    "report.html",
    "study.log",
    "sweep.log",
)


class Disk:
    def __init__(self, path: Path, manifest: str = MANIFEST) -> None:
        """`manifest` is the file that marks the folder as a sweep's, or as a study's."""
        self.path, self.location, self._manifest = path, str(path), manifest
        self._kind = manifest.removesuffix(".json")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock when its process dies, however that is."""
        writable_folder(self.path)
        if not (self.path / self._manifest).exists() and any(self.path.glob("[!.]*")):
            raise self._not_empty()
        lock = filelock.FileLock(self.path / ".lock", timeout=1)  # `is_locked` holds it for a moment.
        try:
            lock.acquire()
        except filelock.Timeout:
            raise self._taken() from None
        try:
            for partial in self.path.glob("**/.*.partial"):
                partial.unlink()
            yield
        finally:
            lock.release()

    def is_locked(self) -> bool:
        """Whether a sweep is writing to it now."""
        lock = self.path / ".lock"
        try:
            with filelock.FileLock(lock, timeout=0) if lock.exists() else nullcontext():
                return False
        except OSError as error:  # On a disk that we may only read, nothing can be told.
            return isinstance(error, filelock.Timeout)

    def folder(self, name: str) -> Path:
        """A folder within this one, ready to be read."""
        return self.path / name

    def write(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, data)

    def upload(self, path: Path) -> None:
        """Store a file that was written in place. On a disk it is stored already."""

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def remove_folder(self, name: str) -> None:
        shutil.rmtree(self.path / name, ignore_errors=True)

    def _not_empty(self) -> UserError:
        return UserError(
            f"{self.location} holds files but no {self._kind}. Give a new or empty folder with --out."
        )

    def _taken(self) -> UserError:
        return UserError(
            f"another {self._kind} is writing to {self.location}. Wait for it, or choose another folder "
            "with --out."
        )


class ObjectStore(Disk):
    """Reads come from a copy that lasts as long as this process. A write returns once the store has it."""

    def __init__(self, uri: str, manifest: str = MANIFEST) -> None:
        until_exit = ExitStack()
        atexit.register(until_exit.close)
        super().__init__(until_exit.enter_context(scratch_folder("copy")), manifest)
        self.location = uri
        self._lease: Lease | None = None
        with as_refusal():
            self._bucket = Bucket(uri)
            self._pull()

    @contextmanager
    def locked(self) -> Iterator[None]:
        lease = Lease(self._bucket)
        try:
            with as_refusal():
                if self._bucket.holds_anything() and self._bucket.get(self._manifest) is None:
                    raise self._not_empty()
                if not lease.acquire():
                    raise self._taken()
                self._pull()  # The last writer may have gone on since we opened it.
                self.folder("outputs")
            self._lease = lease
            yield
        finally:
            self._lease = None
            lease.release()

    def folder(self, name: str) -> Path:
        if name not in self._pulled:
            self._bucket.copy(name, self.path, lambda file: (self.path / MANIFEST).exists())
            self._pulled.add(name)
        return self.path / name

    def write(self, path: Path, data: bytes) -> None:
        self._put(path, data)
        super().write(path, data)

    def upload(self, path: Path) -> None:
        self._put(path, path.read_bytes())

    def remove(self, path: Path) -> None:
        self._bucket.delete(path.relative_to(self.path).as_posix())
        super().remove(path)

    def is_locked(self) -> bool:
        with as_refusal():
            return is_held(self._bucket)

    def remove_folder(self, name: str) -> None:
        if any((self.path / name).glob("*")):
            self._bucket.empty(name)
        super().remove_folder(name)

    def _put(self, path: Path, data: bytes) -> None:
        if self._lease:
            self._lease.check()
        self._bucket.put(path.relative_to(self.path).as_posix(), data)

    def _pull(self) -> None:
        """Copy all but the outputs, which are most of a folder and which serving never reads."""
        self._pulled: set[str] = set()
        self._bucket.copy("", self.path, _FILES.__contains__)
        self.folder("parts")
        self.folder("journal")


def open_storage(path: Path | str, manifest: str = MANIFEST) -> Disk:
    where = locations.parse(path) if locations.is_uri(path) else Path(path)
    return Disk(where, manifest) if isinstance(where, Path) else ObjectStore(where, manifest)
