"""Makes temporary folders, and deletes those that killed processes left behind."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

_LOCK = ".in-use"


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """Yield an empty folder. Its file lock, which ends with this process, marks it as in use."""
    prefix = f"maskfront-{purpose}-"
    for lock in Path(tempfile.gettempdir()).glob(f"{prefix}*/{_LOCK}"):
        with suppress(OSError), filelock.FileLock(lock, timeout=0):  # A timeout is an OSError too.
            shutil.rmtree(lock.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as name:
        outer = Path(name).resolve()
        with filelock.FileLock(outer / "new"):
            with suppress(OSError):  # Windows cannot rename it, and so never clears the folder.
                (outer / "new").rename(outer / _LOCK)  # Under this name it is never seen unlocked.
            (outer / purpose).mkdir()
            yield outer / purpose
