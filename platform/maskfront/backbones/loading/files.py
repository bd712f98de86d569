"""Reads, hashes and gathers the files of a checkpoint."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.storage.atomic import write_atomically
from maskfront.storage.home import home, writable_folder

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 16


def read_json(path: Path) -> dict[str, Any]:
    """The object that a JSON file holds; empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        contents = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Download the checkpoint again.") from error
    if not isinstance(contents, dict):
        raise UserError(f"{path} must hold a JSON object. Download the checkpoint again.")
    return contents


def sampled_hash(config: Mapping[str, Any], weights: Iterable[Path]) -> str:
    """A hash of a config and of evenly spaced samples of each weight file. Stored identities depend on it.

    Hashing all 16 GB of a real model would hold up every command, and any training changes the samples.
    """
    digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode())
    for path in weights:
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def linked_folder(name: str, files: Mapping[str, Path | str]) -> Path:
    """A folder of this name under `MASKFRONT_HOME`, with a link for each path and a file for each text."""
    folder = home() / "linked" / fingerprint(files) / name
    writable_folder(folder, "Set MASKFRONT_HOME to another.")
    for file, contents in files.items():
        if isinstance(contents, str):
            write_atomically(folder / file, contents.encode())
        else:
            with suppress(FileExistsError):
                (folder / file).symlink_to(contents)
    return folder
