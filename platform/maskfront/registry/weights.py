"""Finds and verifies the weights that a release was measured on."""

import hashlib
from pathlib import Path

from maskfront.backbones.description import Description, describe
from maskfront.backbones.loading.checkpoint import ADAPTER_MARK, TOKENIZER_FILES, Checkpoint, locate
from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.registry.client import Registry
from maskfront.registry.release import Backbone


def find_model(backbone: Backbone, given: str | None = None) -> Description:
    """Open and verify `given`, or else the release's source, or else its copy in the registry."""
    try:
        return checked_model(describe(given or backbone.source, measured=backbone.identity), backbone)
    except UserError as error:
        if backbone.weights and not given:
            stored = str(Registry().weights(backbone.weights))
            return checked_model(describe(stored, measured=backbone.identity), backbone)
        if given or not Path(backbone.source).is_absolute() or Path(backbone.source).is_dir():
            raise
        raise UserError(
            f"the recipes were measured on the model in {backbone.source}, which is not on this machine. "
            "Give a copy of it with --model."
        ) from error


def checked_model(model: Description, backbone: Backbone) -> Description:
    if model.info.identity != backbone.identity and not _is_copy(model.checkpoint, backbone):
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
    files = map(checkpoint.path, TOKENIZER_FILES)
    return fingerprint([hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()])


def hub_checksums(identity: str) -> dict[str, str]:
    """Return the checksums of a hub model's config and weights, or nothing for a folder's identity."""
    base = identity.partition(ADAPTER_MARK)[0]
    return {} if base.startswith("sha256:") else locate(base).base.checksums()


def _is_copy(checkpoint: Checkpoint, backbone: Backbone) -> bool:
    """Whether a folder holds the exact files of the hub's commit that was measured, with the same adapter."""
    adapter = checkpoint.adapter.digest if checkpoint.adapter else ""
    if checkpoint.base.revision or adapter != backbone.identity.partition(ADAPTER_MARK)[2]:
        return False
    try:
        expected = backbone.checksums or hub_checksums(backbone.identity)
    except UserError as error:
        raise UserError(
            f"the release has no checksums of {backbone.identity} to compare '{checkpoint.name}' with. "
            f"Publish it again where the hub can be reached. Here, {error}"
        ) from error
    return checkpoint.base.has_checksums(expected)
