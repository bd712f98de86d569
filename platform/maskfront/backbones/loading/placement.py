"""Gives a network its memory, on one device or with its layers spread over several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn


class _Uninitialised(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if function is nn.init.normal_ else function(*args, **(kwargs or {}))


@contextmanager
def sketching() -> Iterator[None]:
    """Build networks without memory. Drawing their weights would spend a second on imports."""
    with torch.device("meta"), _Uninitialised():
        yield


def place(network: Any, devices: Sequence[torch.device], dtype: torch.dtype) -> None:
    """Allocate a network that was built on the meta device, and freeze it. Its buffers stay float32.

    Each device takes a run of `blocks`, and the first also all the rest, so a pass starts and ends there.
    """
    blocks, first = network.blocks, devices[0]
    sizes, homes = [_weights(block) for block in blocks], dict.fromkeys(network.modules(), first)
    for block, share in zip(blocks, shares(_weights(network) - sum(sizes), sizes, len(devices)), strict=True):
        homes |= dict.fromkeys(block.modules(), devices[share])
        if share:
            block.register_forward_pre_hook(partial(_move_inputs, devices[share]))
    allocated: dict[Tensor, nn.Parameter] = {}  # So that tied weights stay tied.
    for module, home in homes.items():
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight not in allocated:
                allocated[weight] = nn.Parameter(torch.empty(weight.shape, device=home, dtype=dtype))
            setattr(module, name, allocated[weight])
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, torch.empty(buffer.shape, device=home, dtype=buffer.dtype))
    if len(devices) > 1:
        network.norm.register_forward_pre_hook(partial(_move_inputs, first))
    network.requires_grad_(False).eval()


def shares(rest: int, sizes: Sequence[int], count: int) -> list[int]:
    """Which device takes each block, so that all hold about as many bytes. The first has `rest` already."""
    total = rest + sum(sizes)
    ends = accumulate(sizes)
    return [(rest + end - size // 2) * count // total for end, size in zip(ends, sizes, strict=True)]


def _weights(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _move_inputs(device: torch.device, module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(value.to(device) if isinstance(value, Tensor) else value for value in inputs)
