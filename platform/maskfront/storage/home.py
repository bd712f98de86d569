"""Finds and creates the folders in which maskfront keeps its state."""

import os
from pathlib import Path

import platformdirs

from maskfront.errors import UserError


def home() -> Path:
    """Return `MASKFRONT_HOME` or the user's data folder, made absolute since Ray workers run elsewhere."""
    return (
        Path(os.environ.get("MASKFRONT_HOME") or platformdirs.user_data_dir("maskfront"))
        .expanduser()
        .resolve()
    )


def writable_folder(path: Path, mend: str = "Choose another folder with --out.") -> Path:
    """Create `path` and check that files can be written there, before any work depends on it."""
    probe = path / f".write-test-{os.getpid()}"
    try:
        path.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise UserError(f"cannot write to the folder {path}: {error.strerror}. {mend}") from error
    return path
