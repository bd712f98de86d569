"""Moves a `Transformer` between its fused parameters and a family's safetensors files."""

from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from maskfront.backbones.checkpoint import Checkpoint
from maskfront.backbones.families import Family, Shape
from maskfront.backbones.transformer import Transformer
from maskfront.errors import UserError


def allocate(shape: Shape, device: torch.device, dtype: torch.dtype) -> Transformer:
    """A frozen network whose weights are not yet filled in."""
    with torch.device("meta"):
        network = Transformer(shape).to(dtype)
    return network.to_empty(device=device).requires_grad_(False).eval()


def load_transformer(
    checkpoint: Checkpoint, family: Family, device: torch.device, dtype: torch.dtype
) -> Transformer:
    """Copy each tensor from its memory-mapped shard into place, so the model never sits in host memory."""
    network = allocate(family.shape(checkpoint.config, checkpoint.name), device, dtype)
    unfilled = dict(_published_tensors(network, family))
    for shard in checkpoint.shards():
        try:
            with safe_open(shard, framework="pt") as file:
                for name in unfilled.keys() & file.keys():
                    place, tensor = unfilled.pop(name), file.get_tensor(name)
                    if tensor.shape != place.shape:
                        raise UserError(
                            f"{shard}: {name} has shape {list(tensor.shape)}, but config.json implies "
                            f"{list(place.shape)}. Use the config that came with these weights."
                        )
                    place.copy_(tensor)
        except SafetensorError as error:
            raise UserError(f"{shard} is damaged ({error}). Download it again.") from error
    if unfilled:
        raise UserError(f"model '{checkpoint.name}' lacks the tensor {min(unfilled)}. Download it again.")
    return network


def save_transformer(network: Transformer, family: Family, folder: Path) -> None:
    tensors = {name: tensor.cpu().clone() for name, tensor in _published_tensors(network, family)}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def _published_tensors(network: Transformer, family: Family) -> Iterator[tuple[str, Tensor]]:
    """Views of our parameters under the checkpoint's names."""
    shape = network.shape
    qkv_rows = [heads * shape.head_size for heads in (shape.heads, shape.kv_heads, shape.kv_heads)]
    for name, parameter in network.state_dict().items():
        names = family.tensor_names(name)
        pieces = parameter.split(qkv_rows) if ".qkv." in name else parameter.chunk(len(names))
        yield from zip(names, pieces, strict=True)
