"""Float32 products on a processor with AVX2, from weights that are laid out for its registers once.

A BLAS lays the weights out again at every call, which at the few dozen rows of a decode costs a third of the
time. oneDNN keeps its layout only for convolutions, so a product is run as one with a kernel of size 1.
"""

import math
from functools import cache
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_ROWS, _COLUMNS = 256, 4096
"""The most of one call. With more rows the input falls out of the cache."""
_ROWS_A_KERNEL = 4
_LEAST_WEIGHTS = 1 << 17
"""A smaller product is over before a convolution has been dispatched."""
_POINTWISE = ([0, 0], [1, 1], [1, 1], 1)
"""Padding, stride, dilation and groups."""


class BlockedLinear(nn.Linear):
    """For frozen weights. It holds a second copy of them, in the layout for the present threads."""

    _slabs: list[tuple[Tensor, Tensor | None]]
    _threads = 0

    def forward(self, input: Tensor) -> Tensor:
        is_one_row = input.numel() <= self.in_features  # It needs no layout.
        if is_one_row or input.requires_grad or input.dtype != torch.float32:
            return super().forward(input)
        if self._threads != torch.get_num_threads():  # The layout may depend on them.
            self.lay_out()
        x_TD = input.flatten(0, -2) if input.dim() > 1 else input[None]
        pieces = [self._product(some) for some in x_TD.split(tile_rows(len(x_TD)))]
        return _joined(pieces, 0).view(*input.shape[:-1], self.out_features)

    def lay_out(self) -> None:
        weights = self.weight.split(_COLUMNS)
        biases = [None] * len(weights) if self.bias is None else self.bias.split(_COLUMNS)
        self._slabs = [(_laid_out(weight, _ROWS), bias) for weight, bias in zip(weights, biases, strict=True)]
        self._threads = torch.get_num_threads()

    def _product(self, x_TD: Tensor) -> Tensor:
        rows, outputs = len(x_TD), []
        for weight, bias in self._slabs:
            spare = _padded(rows, weight.shape[0], self.in_features, self._threads) - rows
            image = (pad(x_TD, (0, 0, 0, spare)) if spare else x_TD.contiguous())[None, None].permute(
                0, 3, 1, 2
            )
            out = torch.ops.mkldnn._convolution_pointwise(image, weight, bias, *_POINTWISE, "none", [], "")
            outputs.append(out[0, :, 0, :rows].T)
        return _joined(outputs, 1)


def tile_rows(rows: int) -> int:
    """The size of equal pieces that each take one call, and of which only the last needs padding."""
    share = math.ceil(rows / math.ceil(rows / _ROWS))
    return share + -share % _ROWS_A_KERNEL


def block_products(network: nn.Module) -> None:
    """Where it was measured to pay. Elsewhere the network stays as it is."""
    for module in network.modules():
        if type(module) is nn.Linear and _gains(module.weight):
            module.__class__ = BlockedLinear
            cast(BlockedLinear, module).lay_out()


def _gains(weight: Tensor) -> bool:
    is_worth_it = weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= _LEAST_WEIGHTS
    return is_worth_it and torch.backends.cpu.get_cpu_capability() == "AVX2" and _works()


@cache
def _works() -> bool:
    """The operators are private to torch, so another release or build may lack them, or have changed them."""
    layer = BlockedLinear(8, 8, bias=False, device="meta")
    layer.weight = nn.Parameter(torch.arange(64.0).view(8, 8), requires_grad=False)
    try:
        return layer(torch.eye(8)).equal(layer.weight.T)
    except (AttributeError, RuntimeError, TypeError):
        return False


@cache
def _padded(rows: int, outputs: int, inputs: int, threads: int) -> int:
    """The fewest rows, from these on, for which oneDNN wants the layout that the weights have.

    For some it wants another, and would convert the weights at every call, for 100 times the product's cost.
    """
    wanted = _layout(_ROWS, outputs, inputs, threads)
    sizes = range(rows + -rows % _ROWS_A_KERNEL, _ROWS + 1, _ROWS_A_KERNEL)
    return next(size for size in sizes if _layout(size, outputs, inputs, threads) == wanted)


@cache
def _layout(rows: int, outputs: int, inputs: int, threads: int) -> bytes:
    blank = _laid_out(torch.empty(outputs, inputs), rows)
    return torch.ops.mkldnn._get_mkldnn_serialized_md(blank).numpy().tobytes()


def _laid_out(weight: Tensor, rows: int) -> Tensor:
    image_shape = [1, weight.shape[1], 1, rows]
    return torch.ops.mkldnn._reorder_convolution_weight(weight[:, :, None, None], *_POINTWISE, image_shape)


def _joined(pieces: list[Tensor], dim: int) -> Tensor:
    return torch.cat(pieces, dim) if len(pieces) > 1 else pieces[0]
