"""Finds the very weights that a release was measured on."""

import hashlib
from pathlib import Path

from maskfront.backbones.description import Description, describe
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.records.registry import Registry
from maskfront.records.release import Backbone

_SMALL_FILES = ("*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "*.jinja", "*.index.json")
_TOKENIZER_FILES = (
    "added_tokens.json",
    "chat_template.jinja",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)


def find_model(backbone: Backbone, given: str | None = None) -> Description:
    """`given` if there is one, else the release's own source, else its copy in the registry."""
    try:
        return checked_model(describe(given or backbone.source), backbone)
    except UserError as error:
        if backbone.weights and not given:
            return checked_model(describe(str(Registry().weights(backbone.weights))), backbone)
        if given or not Path(backbone.source).is_absolute() or Path(backbone.source).is_dir():
            raise
        raise UserError(
            f"the recipes were measured on the model in {backbone.source}, which is not on this machine. "
            "Give a copy of it with --model."
        ) from error


def checked_model(model: Description, backbone: Backbone) -> Description:
    if model.info.identity != backbone.identity:
        raise UserError(
            f"model '{model.info.name}' is {model.info.identity}, but the recipes were measured on "
            f"{backbone.identity}. Give those weights with --model, or sweep the new ones."
        )
    if backbone.tokenizer not in (None, tokenizer_hash(model.checkpoint)):
        raise UserError(
            f"the tokenizer or chat template of '{model.info.name}' is not the one that was published. "
            "Give the original with --model, or sweep again."
        )
    return model


def tokenizer_hash(checkpoint: Checkpoint) -> str:
    files = [checkpoint.folder / name for name in _TOKENIZER_FILES]
    return fingerprint([hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()])


def checkpoint_files(checkpoint: Checkpoint) -> list[Path]:
    """What loading reads. A training run leaves much else in the folder."""
    small = {path for pattern in _SMALL_FILES for path in checkpoint.folder.glob(pattern)}
    return sorted(path for path in {*small, *checkpoint.shards()} if path.is_file() and path.name[0] != ".")
