"""A frozen model on a device: feeds in, activations out, and the head on request."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from maskfront.backbones.batch import Batch
from maskfront.backbones.description import Description, describe
from maskfront.backbones.device import is_emulated, pick_cuda_path, pick_devices, pick_dtype
from maskfront.backbones.families import DIT_FAMILIES, FAMILIES
from maskfront.backbones.feed import Activations, Feed
from maskfront.backbones.transformer import Transformer
from maskfront.backbones.weights import load_dit, load_transformer
from maskfront.backbones.widening import widen_products
from maskfront.errors import UserError

if TYPE_CHECKING:
    from maskfront.backbones.fused import FusedTransformer


class Backbone:
    def __init__(self, description: Description, network: Any, cuda_path: str | None = None) -> None:
        """`network` maps a `Batch` to the input of its `head`, and has its token table in `embedding`."""
        self.description = description
        self.info = description.info
        self.network = network
        self.device: torch.device = network.embedding.weight.device
        """Where a pass starts and ends. Its layers may be spread over all of `devices`."""
        self.devices: list[torch.device] = list(dict.fromkeys(p.device for p in network.parameters()))
        self.dtype: torch.dtype = network.embedding.weight.dtype
        if is_emulated(self.device, self.dtype):
            widen_products(network)
        path = pick_cuda_path(cuda_path)
        self.fused = (
            _fused(network, graphs=path == "graphs") if path != "plain" and self._can_fuse() else None
        )

    @torch.inference_mode()
    def run(self, feeds: Sequence[Feed]) -> list[Activations]:
        batch = Batch(feeds, self.info.depth, self.device)
        network = self.fused if self.fused and self.fused.serves(feeds) else self.network
        return batch.finish(network(batch))

    @torch.inference_mode()
    def logits(self, features: Tensor) -> Tensor:
        """The output head, which is affine: a mix of features gives the same mix of logits."""
        return self.network.head(features.to(self.dtype)).float()

    def embed(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        """Rows of the input embedding table."""
        return self.network.embedding.weight[torch.tensor(ids, device=self.device)].float().cpu().numpy()

    def _can_fuse(self) -> bool:
        """LLaDA or Dream on one NVIDIA GPU, from Ampere on. The kernels read heads 16 bytes at a time."""
        if not (self.device.type == "cuda" and torch.version.cuda and len(self.devices) == 1):
            return False
        fits = type(self.network) is Transformer and self.network.shape.head_size % 8 == 0
        return fits and self.dtype.itemsize <= 4 and torch.cuda.get_device_capability(self.device) >= (8, 0)


def _fused(network: Transformer, graphs: bool) -> "FusedTransformer | None":
    try:
        from maskfront.backbones.fused import FusedTransformer

        return FusedTransformer(network, graphs)
    except Exception as error:  # Triton may be absent, or lack a C compiler or a folder for its cache.
        warnings.warn(
            f"the fused CUDA path failed to build, so passes are slower ({type(error).__name__}: {error}). "
            "Set MASKFRONT_CUDA_PATH=plain to do without it.",
            stacklevel=3,
        )
        return None


def load_backbone(model: str | Description, *, device: str = "auto", dtype: str = "auto") -> Backbone:
    """Load a registered name, a folder or a hub id. No code from the checkpoint runs.

    With several devices, as in "cuda:0,cuda:1", each takes a run of the layers.
    """
    where = pick_devices(device)
    precision = pick_dtype(where[0], dtype)
    pick_cuda_path()  # A misspelt one is refused before the weights load.
    description = describe(model) if isinstance(model, str) else model
    if family := FAMILIES.get(description.info.family):
        return Backbone(description, load_transformer(description.checkpoint, family, where, precision))
    if dit := DIT_FAMILIES.get(description.info.family):
        return Backbone(description, load_dit(description.checkpoint, dit, where, precision))
    if len(where) > 1:
        raise UserError(
            f"model '{description.info.name}' is a masked LM, which is not spread over devices. "
            "Give it one device, or one GPU for each worker."
        )
    from maskfront.backbones.masked_lm import load_masked_lm  # Importing transformers takes seconds.

    return Backbone(description, load_masked_lm(description, where[0], precision))
