"""Gives a network its memory, on one device or with its layers spread over several."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn


def place(network: Any, devices: Sequence[torch.device], dtype: torch.dtype) -> None:
    """Allocate a network that was built on the meta device, and freeze it. Its buffers stay float32.

    Each device takes a run of `blocks`, and the first also all the rest, so a pass starts and ends there.
    """
    for parameter in network.parameters():
        parameter.data = parameter.data.to(dtype)
    blocks, first = network.blocks, devices[0]
    network.to_empty(device=first, recurse=False)
    for module in network.children():
        if module is not blocks:
            module.to_empty(device=first)
    sizes = [_bytes(block) for block in blocks]
    for block, share in zip(blocks, shares(_bytes(network) - sum(sizes), sizes, len(devices)), strict=True):
        block.to_empty(device=devices[share])
        if share:
            block.register_forward_pre_hook(partial(_move_inputs, devices[share]))
    if len(devices) > 1:
        network.norm.register_forward_pre_hook(partial(_move_inputs, first))
    network.requires_grad_(False).eval()


def shares(rest: int, sizes: Sequence[int], count: int) -> list[int]:
    """Which device takes each block, so that all hold about as many bytes. The first has `rest` already."""
    total = rest + sum(sizes)
    ends = accumulate(sizes)
    return [(rest + end - size // 2) * count // total for end, size in zip(ends, sizes, strict=True)]


def _bytes(module: nn.Module) -> int:
    return sum(parameter.nbytes for parameter in module.parameters())


def _move_inputs(device: torch.device, module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(value.to(device) if isinstance(value, Tensor) else value for value in inputs)
