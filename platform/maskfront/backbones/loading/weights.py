"""Moves a network between its parameters and a family's weight files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from maskfront.backbones.architectures.shape import Shape
from maskfront.backbones.architectures.transformer import TransformerArchitecture
from maskfront.backbones.loading.adapter import MERGE_IT
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.backbones.loading.lora import Lora
from maskfront.backbones.loading.placement import place, sketching
from maskfront.backbones.models.transformer import Transformer
from maskfront.errors import UserError

Devices = torch.device | Sequence[torch.device]


def allocate(shape: Shape, device: Devices, dtype: torch.dtype) -> Transformer:
    """A frozen transformer whose weights are not yet filled in."""
    with sketching():
        network = Transformer(shape)
    place(network, [device] if isinstance(device, torch.device) else device, dtype)
    return network


def load_transformer(
    checkpoint: Checkpoint, architecture: TransformerArchitecture, device: Devices, dtype: torch.dtype
) -> Transformer:
    shape = architecture.adapted_shape(checkpoint)
    (embedding,), (head,) = map(architecture.tensor_names, ("embedding.weight", "head.weight"))
    base_is_tied = architecture.shape(checkpoint.config, checkpoint.name).tied_head
    if base_is_tied and _stored_differently(checkpoint.base, embedding, head):
        # Merging an adapter of the head leaves such files. `transformers` unties them too.
        base_is_tied, shape = False, replace(shape, tied_head=False)
    network = allocate(shape, device, dtype)
    is_untied = base_is_tied and not shape.tied_head
    _fill(checkpoint, dict(published_tensors(network, architecture)), {embedding: head} if is_untied else {})
    return network


def _stored_differently(checkpoint: Checkpoint, first: str, second: str) -> bool:
    """Whether the weight files hold both tensors, with different values."""
    found = [one for shard in checkpoint.shards() for _, one in _read_safetensors(shard, {first, second})]
    return len(found) == 2 and not torch.equal(*found)


def load_network(
    checkpoint: Checkpoint,
    build: Callable[[], nn.Module],
    tensor_name: Callable[[str], str],
    devices: Sequence[torch.device],
    dtype: torch.dtype,
) -> nn.Module:
    """A network whose every parameter is one tensor of the checkpoint."""
    with sketching():
        network = build()
    place(network, devices, dtype)
    _fill(checkpoint, {tensor_name(name): tensor for name, tensor in _own_tensors(network)}, {})
    return network


def save_transformer(network: Transformer, architecture: TransformerArchitecture, folder: Path) -> None:
    tensors = {name: tensor.cpu().clone() for name, tensor in published_tensors(network, architecture)}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def published_tensors(
    network: Transformer, architecture: TransformerArchitecture
) -> Iterator[tuple[str, Tensor]]:
    """Views of our parameters under the checkpoint's names."""
    shape = network.shape
    qkv_rows = [heads * shape.head_size for heads in (shape.heads, shape.kv_heads, shape.kv_heads)]
    for name, parameter in _own_tensors(network):
        names = architecture.tensor_names(name, shape.experts.count if shape.experts else 1)
        rows = parameter.flatten(0, 1) if parameter.dim() == 3 else parameter
        pieces = rows.split(qkv_rows) if ".qkv." in name and len(names) > 1 else rows.chunk(len(names))
        yield from zip(names, pieces, strict=True)


def _own_tensors(network: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Parameters and buffers. A head that is tied to the embedding is left out."""
    for name, tensor in chain(network.named_parameters(), network.named_buffers()):
        yield name, tensor.detach()


def _fill(checkpoint: Checkpoint, unfilled: dict[str, Tensor], untied: Mapping[str, str]) -> None:
    """Copy each tensor from its memory-mapped shard into place, so the model never sits in host memory.

    An adapter is merged on the way. `untied` maps a stored tensor to a second one that starts as its copy.
    """
    lora = checkpoint.adapter and Lora(checkpoint.adapter, unfilled)
    for shard in checkpoint.base.shards():
        read = _read_safetensors if shard.suffix == ".safetensors" else _read_pickle
        for stored_name, stored in read(shard, unfilled.keys() - untied.values()):
            names = [stored_name, untied[stored_name]] if stored_name in untied else [stored_name]
            for name in names:
                target = unfilled.pop(name)
                tensor = lora.merged(name, stored, target.device, names) if lora else stored
                if tensor.shape != target.shape:
                    raise _wrong_shape(checkpoint, shard, name, tensor, target)
                target.copy_(tensor)
    if unfilled:
        raise UserError(
            f"model '{checkpoint.base.name}' lacks the tensor {min(unfilled)}. Download it again."
        )


def _wrong_shape(checkpoint: Checkpoint, shard: Path, name: str, found: Tensor, target: Tensor) -> UserError:
    shapes, adapter = f"{name} has shape {list(found.shape)}", checkpoint.adapter
    if adapter:
        return UserError(
            f"{adapter.weights} does not fit {shard}: {shapes}, and must have {list(target.shape)}. "
            f"Check that this is its base. If it is: {MERGE_IT}"
        )
    return UserError(
        f"{shard}: {shapes}, but config.json implies {list(target.shape)}. "
        "Use the config that came with these weights."
    )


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
