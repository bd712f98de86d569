"""Locates a checkpoint, in a folder or on the Hugging Face hub, and reads its small files."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.errors import UserError

_INDEX = "model.safetensors.index.json"
_PICKLE = "pytorch_model.bin"
_SMALL_FILES = ["*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "*.jinja", _INDEX]
_FINGERPRINT_SAMPLES, _SAMPLE_BYTES = 64, 1 << 16


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    revision: str | None = None
    """The commit, when the checkpoint comes from the hub."""

    @property
    def source(self) -> str:
        """A name under which another process finds these very weights."""
        if self.revision:
            return f"{self.name}@{self.revision}"
        return self.name if self.name in plugins.names("backbones") else str(self.folder)

    @property
    def title(self) -> str:
        """The last part of its hub id or its folder, which is all that tells some variants apart."""
        if self.folder.parent.name == "snapshots":  # The hub's cache: models--OWNER--NAME/snapshots/COMMIT.
            return self.folder.parents[1].name.rpartition("--")[2]
        return self.folder.name

    @cached_property
    def config(self) -> dict[str, Any]:
        if not (self.folder / "config.json").is_file():
            raise UserError(f"model '{self.name}' has no config.json. Give the folder that holds it.")
        return self.read_json("config.json")

    @property
    def model_type(self) -> str:
        """SEDD's config is that of its training, and names no type."""
        is_sedd = self.config.keys() >= {"tokens", "graph", "model"}
        return str(self.config.get("model_type") or ("sedd" if is_sedd else None)).lower()

    @cached_property
    def identity(self) -> str:
        """For a folder, a hash of the config and of evenly spaced samples of each shard.

        Hashing all 16 GB of a real model would hold up every command, and any training changes the samples.
        """
        if self.revision:
            return self.source
        digest = hashlib.sha256(json.dumps(self.config, sort_keys=True).encode())
        for shard in self.shards():
            size = shard.stat().st_size
            with shard.open("rb") as file:
                for offset in range(0, size, max(_SAMPLE_BYTES, size // _FINGERPRINT_SAMPLES)):
                    file.seek(offset)
                    digest.update(file.read(_SAMPLE_BYTES))
        return f"sha256:{digest.hexdigest()[:32]}"

    def read_json(self, name: str) -> dict[str, Any]:
        """The contents of one of the checkpoint's JSON files; empty if there is no such file."""
        path = self.folder / name
        if not path.is_file():
            return {}
        try:
            contents = json.loads(path.read_bytes())
        except ValueError as error:
            raise UserError(f"{path} is not valid JSON ({error}). Download the checkpoint again.") from error
        if not isinstance(contents, dict):
            raise UserError(f"{path} must hold a JSON object. Download the checkpoint again.")
        return contents

    def shards(self) -> list[Path]:
        """The weight files, downloaded first if need be. Other safetensors files are not weights."""
        names = sorted(set(self.read_json(_INDEX).get("weight_map", {}).values())) or ["model.safetensors"]
        choices = [names, [_PICKLE]] if self.model_type == "sedd" else [names]
        for download in (False, True) if self.revision else (False,):
            for files in choices:
                if download:
                    _download(self.name, self.revision, files)
                if all((self.folder / name).is_file() for name in files):
                    return [self.folder / name for name in files]
        missing = next(name for name in names if not (self.folder / name).is_file())
        raise UserError(
            f"model '{self.name}' lacks its weight file {missing}. Only safetensors weights are read, and "
            f"SEDD's {_PICKLE}; download the checkpoint again, or convert it."
        )


def locate(model: str) -> Checkpoint:
    """Resolve a registered name, a folder, or a hub id with an optional `@revision`."""
    if model in plugins.names("backbones"):
        return Checkpoint(model, Path(plugins.load("backbones", model)))
    path = Path(model).expanduser()
    if model and path.is_dir():
        return Checkpoint(model, path.resolve())
    if not model or path.exists() or path.is_absolute() or model.startswith(".") or model.count("/") > 1:
        raise UserError(f"model '{model}' is not a folder. Give a checkpoint's folder, a hub id, or 'tiny'.")
    repository, _, revision = model.partition("@")
    folder = _download(repository, revision or None, _SMALL_FILES)
    return Checkpoint(repository, folder, revision=folder.name)


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars, enable_progress_bars  # type: ignore[attr-defined]

    # Only the weights take long enough to deserve a bar.
    (disable_progress_bars if patterns is _SMALL_FILES else enable_progress_bars)()
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except Exception as error:  # The hub client raises its own errors, and those of its HTTP library.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise UserError(
            f"model '{repository}' is not a folder here and could not be fetched from the Hugging Face hub "
            f"({reason}). Check the spelling and the connection, and run `hf auth login` if it is gated."
        ) from error
