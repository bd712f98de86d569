"""Locates a checkpoint, in a folder or on the Hugging Face hub, and reads its small files."""

import json
import re
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from maskfront import plugins
from maskfront.backbones.loading import hub
from maskfront.backbones.loading.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapter, read_adapter
from maskfront.backbones.loading.files import linked_folder, read_json, sampled_hash
from maskfront.errors import UserError, suggest

_INDEX = "model.safetensors.index.json"
ADAPTER_MARK = "+lora:"
"""In an identity, it stands between the base's identity and the adapter's hash."""
TOKENIZER_FILES = (
    "added_tokens.json",
    "chat_template.jinja",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
_SINGLE, _PICKLE = "model.safetensors", "pytorch_model.bin"
_SMALL_FILES = ["*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "*.jinja", _INDEX]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    revision: str | None = None
    """The commit, when the checkpoint comes from the hub."""
    adapter: Adapter | None = None

    @property
    def base(self) -> "Checkpoint":
        """The checkpoint that has the model's config and weights."""
        return self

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
        if not (self.base.folder / "config.json").is_file():
            raise UserError(f"model '{self.base.name}' has no config.json. Give the folder that holds it.")
        return self.base.read_json("config.json")

    @property
    def model_type(self) -> str:
        """SEDD's config is that of its training, and names no type."""
        is_sedd = self.config.keys() >= {"tokens", "graph", "model"}
        return str(self.config.get("model_type") or ("sedd" if is_sedd else None)).lower()

    @cached_property
    def identity(self) -> str:
        """A hub id with its commit, or a hash of a folder's config and weights."""
        return self.source if self.revision else f"sha256:{sampled_hash(self.config, self.shards())}"

    def path(self, name: str) -> Path:
        """Where one of its small files is, if it has that file."""
        return self.folder / name

    def read_json(self, name: str) -> dict[str, Any]:
        """The contents of one of the checkpoint's JSON files; empty if there is no such file."""
        return read_json(self.path(name))

    def shards(self) -> list[Path]:
        """The weight files in its folder, downloaded if need be. Other safetensors files are not weights."""
        choices = self._weight_files()
        if self.revision and not any(map(self._has, choices)):
            hub.download(self.name, self.revision, [name for one in choices for name in one], progress=True)
        if found := next(filter(self._has, choices), None):
            return [self.folder / name for name in found]
        missing = next(name for name in choices[0] if not self._has([name]))
        raise UserError(
            f"model '{self.name}' lacks its weight file {missing}. Only safetensors weights are read, and "
            f"SEDD's {_PICKLE}; download the checkpoint again, or convert it."
        )

    def checksums(self) -> dict[str, str]:
        """Of the config and the weights of a hub model, by file. The hub is asked if they are not here."""
        assert self.revision
        choices = [["config.json", *names] for names in self._weight_files()]
        if names := next(filter(self._has, choices), None):
            with ThreadPoolExecutor() as threads:
                return dict(zip(names, threads.map(hub.checksum, map(self.path, names)), strict=True))
        listed = hub.listed_checksums(self.name, self.revision)
        names = next((names for names in choices if listed.keys() >= set(names)), [])
        return {name: listed[name] for name in names}

    def has_checksums(self, expected: Mapping[str, str]) -> bool:
        """Whether its config and its weights are these very files. It reads them whole."""
        if expected.keys() != {"config.json", *(path.name for path in self.shards())}:
            return False
        with ThreadPoolExecutor() as threads:
            found = threads.map(hub.checksum, map(self.path, expected), expected.values())
            return list(found) == list(expected.values())

    def files(self) -> list[Path]:
        """What loading reads from its folder. A training run leaves much else there."""
        small = {path for pattern in _SMALL_FILES for path in self.folder.glob(pattern)}
        return sorted(path for path in {*small, *self.shards()} if path.is_file() and path.name[0] != ".")

    def without_adapter(self) -> "Checkpoint":
        """Its base, in a folder where no adapter lies beside it."""
        base = self.base
        if not (base.folder / ADAPTER_CONFIG).is_file():
            return base
        files = {path.name: path for path in base.files() if path.name != ADAPTER_CONFIG}
        return Checkpoint(base.name, linked_folder(base.title, files))

    def _weight_files(self) -> list[list[str]]:
        """The sets of files that may hold the weights, the preferred one first."""
        names = sorted(set(self.read_json(_INDEX).get("weight_map", {}).values())) or [_SINGLE]
        return [names, [_PICKLE]] if self.model_type == "sedd" else [names]

    def _has(self, names: list[str]) -> bool:
        return all((self.folder / name).is_file() for name in names)


@dataclass(frozen=True, kw_only=True)
class AdaptedCheckpoint(Checkpoint):
    """A folder with a LoRA adapter. Its base may lie in the same folder, in another, or on the hub."""

    adapter: Adapter
    adapted: Checkpoint

    @property
    def base(self) -> Checkpoint:
        return self.adapted

    @property
    def source(self) -> str:
        """One folder that can be copied to other machines: the adapter, with its base or the base's commit.

        Where its own folder is not that, one is made of links.
        """
        base, settings = self.base, self.adapter.settings
        is_pinned = base.revision and (settings.base_model_name_or_path, settings.revision) == (
            base.name,
            base.revision,
        )
        if base.folder == self.folder or is_pinned:
            return super().source
        own = {name: self.path(name) for name in (*TOKENIZER_FILES, "generation_config.json")}
        carried = [] if base.revision else [path for path in base.files() if path.name not in own]
        files: dict[str, Path | str] = {
            path.name: path for path in (*carried, *own.values(), self.adapter.weights) if path.is_file()
        }
        pin = {"base_model_name_or_path": base.name, "revision": base.revision}
        files[ADAPTER_CONFIG] = json.dumps(read_json(self.folder / ADAPTER_CONFIG) | pin, indent=2)
        return str(linked_folder(base.title, files))

    @cached_property
    def identity(self) -> str:
        return f"{self.base.identity}{ADAPTER_MARK}{self.adapter.digest}"

    def path(self, name: str) -> Path:
        """The adapter's file if it has one, else the base's. A vocabulary comes with all its own files."""
        own = self.folder / name
        has_vocabulary = self._has(["tokenizer.json"]) or self._has(["vocab.json"])
        if name == "config.json":
            is_own = False
        elif name == "chat_template.jinja" and "chat_template" in self._own_tokenizer_settings:
            is_own = True  # The base's file would hide the adapter's template.
        else:
            is_own = own.is_file() or (has_vocabulary and name in TOKENIZER_FILES)
        return own if is_own else self.base.path(name)

    def shards(self) -> list[Path]:
        return [self.adapter.weights, *(self.base.shards() if self.base.folder == self.folder else ())]

    @property
    def _own_tokenizer_settings(self) -> dict[str, Any]:
        return read_json(self.folder / "tokenizer_config.json")


def name_words(name: str) -> list[str]:
    """The words of a model's name in lower case: `LLaDA2.1-mini` has llada2, 1 and mini."""
    return re.split(r"[-_.\s]+", name.lower())


def locate(
    model: str, *, measured: str = "", check: Callable[[Checkpoint], object] = lambda checkpoint: None
) -> Checkpoint:
    """Resolve a registered name, a folder, or a hub id with an optional `@revision`.

    `measured` is the identity that a sweep or a release recorded. A repository that it names is taken at that
    commit, unless `model` gives a revision. `check` may refuse the model while only its config is downloaded.
    """
    repository, _, commit = measured.partition(ADAPTER_MARK)[0].partition("@")
    pins = {repository: commit} if commit else {}
    checkpoint = _find(model, pins)
    has_adapter = (checkpoint.folder / ADAPTER_CONFIG).is_file()
    # Release 0.1.0 ignored an adapter that lay beside a model. What it measured decodes as it did.
    ignores_adapter = has_adapter and measured and ADAPTER_MARK not in measured and _has_model(checkpoint)
    if has_adapter and not ignores_adapter:
        checkpoint = _with_base(checkpoint, pins)
    check(checkpoint)
    if checkpoint.base.revision:
        hub.download(checkpoint.base.name, checkpoint.base.revision, _SMALL_FILES)
    if checkpoint.adapter and checkpoint.revision:
        hub.download(checkpoint.name, checkpoint.revision, [*_SMALL_FILES, ADAPTER_WEIGHTS])
    if ignores_adapter:
        warnings.warn(
            f"'{model}' was measured without the adapter that lies beside it, so that stays unapplied. "
            "Sweep it into a new folder to measure it with the adapter.",
            stacklevel=2,
        )
        return checkpoint.without_adapter()
    return checkpoint


def _find(model: str, pins: Mapping[str, str]) -> Checkpoint:
    """From the hub it fetches only the configs."""
    if model in plugins.names("backbones"):
        return Checkpoint(model, Path(plugins.load("backbones", model)))
    path = Path(model).expanduser()
    if model and path.is_dir():
        return Checkpoint(model, path.resolve())
    if not model or path.exists() or path.is_absolute() or model.startswith(".") or model.count("/") > 1:
        raise UserError(f"model '{model}' is not a folder. Give a checkpoint's folder, a hub id, or 'tiny'.")
    repository, _, revision = model.partition("@")
    try:
        folder = hub.download(repository, revision or pins.get(repository), ["config.json", ADAPTER_CONFIG])
    except UserError as error:
        hint = suggest(model.lower(), plugins.names("backbones"))
        if "/" in model or not hint.startswith("Did"):
            raise
        raise UserError(f"model '{model}' is unknown. {hint}") from error
    return Checkpoint(repository, folder, revision=folder.name)


def _with_base(own: Checkpoint, pins: Mapping[str, str]) -> AdaptedCheckpoint:
    adapter = read_adapter(own.folder)
    base = own if _has_model(own) else _named_base(adapter, pins)
    return AdaptedCheckpoint(own.name, own.folder, own.revision, adapter=adapter, adapted=base)


def _has_model(checkpoint: Checkpoint) -> bool:
    """Whether it has a config and weights of a whole model. Some trainers save the config alone."""
    if not (checkpoint.folder / "config.json").is_file():
        return False
    if checkpoint.revision:
        names = hub.file_names(checkpoint.name, checkpoint.revision)
    else:
        names = {path.name for path in checkpoint.folder.iterdir()}
    return not names.isdisjoint((_INDEX, _SINGLE, _PICKLE))


def _named_base(adapter: Adapter, pins: Mapping[str, str]) -> Checkpoint:
    name, place = adapter.settings.base_model_name_or_path, adapter.folder / ADAPTER_CONFIG
    mend = "Set its base_model_name_or_path to the base's folder or hub id."
    if not name:
        raise UserError(f"{place} names no base, and no model lies beside it. {mend}")
    if not Path(name).is_dir() and (adapter.folder / name).is_dir():
        name = str(adapter.folder / name)
    revision = adapter.settings.revision
    try:
        base = _find(name, {name: revision, **pins} if revision else pins)
    except UserError as error:
        raise UserError(f"{place} names a base that cannot be had. {mend} The cause: {error}") from error
    if (base.folder / ADAPTER_CONFIG).is_file():
        raise UserError(f"{place} names the base '{name}', which has an adapter too. Merge that one first.")
    return base
