"""A frozen model on a device: feeds in, activations out, and the head on request."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from maskfront.backbones.batch import Batch
from maskfront.backbones.description import Description, describe
from maskfront.backbones.device import is_emulated, pick_cuda_path, pick_devices, pick_dtype
from maskfront.backbones.feed import Activations, Feed, Slab
from maskfront.backbones.kernels.packed import pack_products
from maskfront.backbones.kernels.widening import widen_products
from maskfront.backbones.models.transformer import Transformer
from maskfront.backbones.registry import architecture_of

if TYPE_CHECKING:
    from maskfront.backbones.kernels.fused import FusedTransformer


class Backbone:
    def __init__(self, description: Description, network: Any, cuda_path: str | None = None) -> None:
        """`network` maps a `Batch` to the input of its `head`, and has its token table in `embedding`.

        One with an exact cache also has `blocks`, each with a `kv_shape` of its key heads and their size.
        """
        self.description = description
        self.info = description.info
        self.network = network
        self.device: torch.device = network.embedding.weight.device
        """Where a pass starts and ends. Its layers may be spread over all of `devices`."""
        self.devices: list[torch.device] = list(dict.fromkeys(p.device for p in network.parameters()))
        self.dtype: torch.dtype = network.embedding.weight.dtype
        if is_emulated(self.device, self.dtype):
            widen_products(network)
        elif self.device.type == "cpu" and self.info.has_exact_cache:
            pack_products(network)
        if self.device.type == "cuda":
            # cuDNN's attention compiles for each new length, which would fall into the timings.
            torch.backends.cuda.enable_cudnn_sdp(False)
        path = pick_cuda_path(cuda_path)
        self.fused = (
            _fused(network, path == "graphs", self.info.block_size)
            if path != "plain" and self._can_fuse()
            else None
        )

    @torch.inference_mode()
    def run(self, feeds: Sequence[Feed]) -> list[Activations]:
        batch = Batch(feeds, self.info.depth, self.device)
        network = self.fused if self.fused and self.fused.serves(feeds) else self.network
        return batch.finish(network(batch))

    @torch.inference_mode()
    def logits(self, features: Tensor) -> Tensor:
        """The output head. Where guidance is allowed it is affine, so mixing features mixes the logits."""
        return self.network.head(features.to(self.dtype)).float()

    @torch.inference_mode()
    def expected_embeddings(self, probabilities: Tensor) -> Tensor:
        """For each row of a distribution over the vocabulary, the mean of the tokens' embeddings."""
        return probabilities.to(self.dtype) @ self.network.embedding.weight

    def new_cache(self, positions: int) -> Slab:
        """Room for a sequence's keys and values, each layer's on that layer's device."""
        return Slab(
            *(
                torch.empty(layers, positions, 2, *kv_shape, device=device, dtype=self.dtype)
                for layers, kv_shape, device in self._cache_layout
            )
        )

    @cached_property
    def _cache_layout(self) -> list[tuple[int, tuple[int, int], torch.device]]:
        kinds = [(block.kv_shape, next(block.parameters()).device) for block in self.network.blocks]
        return [(len(list(run)), *kind) for kind, run in groupby(kinds)]

    def embed(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        """Rows of the input embedding table."""
        return self.network.embedding.weight[torch.tensor(ids, device=self.device)].float().cpu().numpy()

    def _can_fuse(self) -> bool:
        """The shared transformer on one NVIDIA GPU, from Ampere on. Heads are read 16 bytes at a time."""
        if not (self.device.type == "cuda" and torch.version.cuda and len(self.devices) == 1):
            return False
        fits = type(self.network) is Transformer and self.network.shape.head_size % 8 == 0
        return fits and self.dtype.itemsize <= 4 and torch.cuda.get_device_capability(self.device) >= (8, 0)


def _fused(network: Transformer, graphs: bool, block_size: int | None) -> "FusedTransformer | None":
    try:
        from maskfront.backbones.kernels.fused import FusedTransformer

        return FusedTransformer(network, graphs, block_size or 32)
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
    return Backbone(description, architecture_of(description.checkpoint).load(description, where, precision))
