"""Moves a network between its parameters and a family's weight files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from maskfront.backbones.checkpoint import Checkpoint
from maskfront.backbones.dit import Dit
from maskfront.backbones.families import DitFamily, Family, Shape
from maskfront.backbones.placement import place, sketching
from maskfront.backbones.transformer import Transformer
from maskfront.errors import UserError

Devices = torch.device | Sequence[torch.device]


def allocate(shape: Shape, device: Devices, dtype: torch.dtype) -> Transformer:
    """A frozen network whose weights are not yet filled in."""
    with sketching():
        network = Transformer(shape)
    place(network, [device] if isinstance(device, torch.device) else device, dtype)
    return network


def load_transformer(
    checkpoint: Checkpoint, family: Family, device: Devices, dtype: torch.dtype
) -> Transformer:
    network = allocate(family.shape(checkpoint.config, checkpoint.name), device, dtype)
    _fill(checkpoint, dict(_published_tensors(network, family)))
    return network


def load_dit(
    checkpoint: Checkpoint, family: DitFamily, devices: Sequence[torch.device], dtype: torch.dtype
) -> Dit:
    with sketching():
        network = Dit(family.shape(checkpoint.config, checkpoint.name))
    place(network, devices, dtype)
    _fill(checkpoint, {family.tensor_name(name): tensor for name, tensor in network.state_dict().items()})
    return network


def save_transformer(network: Transformer, family: Family, folder: Path) -> None:
    tensors = {name: tensor.cpu().clone() for name, tensor in _published_tensors(network, family)}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def _fill(checkpoint: Checkpoint, unfilled: dict[str, Tensor]) -> None:
    """Copy each tensor from its memory-mapped shard into place, so the model never sits in host memory."""
    for shard in checkpoint.shards():
        read = _read_safetensors if shard.suffix == ".safetensors" else _read_pickle
        for name, tensor in read(shard, set(unfilled)):
            target = unfilled.pop(name)
            if tensor.shape != target.shape:
                raise UserError(
                    f"{shard}: {name} has shape {list(tensor.shape)}, but config.json implies "
                    f"{list(target.shape)}. Use the config that came with these weights."
                )
            target.copy_(tensor)
    if unfilled:
        raise UserError(f"model '{checkpoint.name}' lacks the tensor {min(unfilled)}. Download it again.")


def _read_safetensors(shard: Path, names: set[str]) -> Iterator[tuple[str, Tensor]]:
    try:
        with safe_open(shard, framework="pt") as file:
            for name in names.intersection(file.keys()):
                yield name, file.get_tensor(name)
    except SafetensorError as error:
        raise UserError(f"{shard} is damaged ({error}). Download it again.") from error


def _read_pickle(shard: Path, names: set[str]) -> Iterable[tuple[str, Tensor]]:
    try:
        state = torch.load(shard, map_location="cpu", weights_only=True)
        return [(name, state[name].detach()) for name in names.intersection(state.keys())]
    except Exception as error:  # Unpickling raises many kinds, and its advice is to let the file run code.
        raise UserError(
            f"{shard} is damaged, or holds something other than named tensors, which is never loaded. "
            "Download it again, or convert it to model.safetensors."
        ) from error


def _published_tensors(network: Transformer, family: Family) -> Iterator[tuple[str, Tensor]]:
    """Views of our parameters under the checkpoint's names."""
    shape = network.shape
    qkv_rows = [heads * shape.head_size for heads in (shape.heads, shape.kv_heads, shape.kv_heads)]
    for name, parameter in network.state_dict().items():
        names = family.tensor_names(name)
        pieces = parameter.split(qkv_rows) if ".qkv." in name else parameter.chunk(len(names))
        yield from zip(names, pieces, strict=True)
