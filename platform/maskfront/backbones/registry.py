"""Finds a checkpoint's architecture by its `model_type`, in the entry points `maskfront.architectures`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from maskfront import plugins
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.errors import UserError

if TYPE_CHECKING:
    import torch

    from maskfront.backbones.description import Description

_ANY_MASKED_LM = "bert"
"""The architecture of this type also takes the masked LMs that have no entry of their own."""


class Architecture(ABC):
    """How to read the checkpoints of one `model_type`. Its module must import without torch."""

    family: str
    """The name under which `maskfront list` shows it. Several types may share one."""

    @abstractmethod
    def describe(self, checkpoint: Checkpoint) -> "Description":
        """The model's sizes and tokens, from its small files. Raises `UserError` if it cannot be run."""

    @abstractmethod
    def load(
        self, description: "Description", devices: Sequence["torch.device"], dtype: "torch.dtype"
    ) -> "torch.nn.Module":
        """The frozen network, as `Backbone` takes it."""

    def check(self, checkpoint: Checkpoint) -> None:  # noqa: B027
        """Raise `UserError` for a variant that cannot be run. Only config.json is sure to be there."""


def architecture_of(checkpoint: Checkpoint) -> Architecture:
    """It reads config.json alone, so a model that cannot run is refused before anything else is fetched."""
    model_type = checkpoint.model_type
    if model_type not in plugins.names("architectures"):
        if not _is_masked_lm(checkpoint):
            raise UserError(
                f"model '{checkpoint.name}' has the model_type {checkpoint.config.get('model_type')!r}, "
                f"which maskfront cannot run. The families are: {', '.join(families())}. "
                "A package can add one under the entry point `maskfront.architectures`."
            )
        model_type = _ANY_MASKED_LM
    architecture = plugins.load("architectures", model_type)
    if not isinstance(architecture, Architecture):
        raise UserError(f"the entry point for '{model_type}' must name an instance of `Architecture`.")
    architecture.check(checkpoint)
    return architecture


def families() -> list[str]:
    return sorted({plugins.load("architectures", name).family for name in plugins.names("architectures")})


def _is_masked_lm(checkpoint: Checkpoint) -> bool:
    """Whether `transformers` has a masked LM of this type. Asking it imports torch, so that comes last."""
    config = checkpoint.config
    classes = config.get("architectures") or ()
    if "auto_map" not in config and any(str(name).endswith("ForMaskedLM") for name in classes):
        return True
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    return checkpoint.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
