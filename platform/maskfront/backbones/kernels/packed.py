"""Products on a processor with AVX2 or AVX-512, from weights that oneDNN has packed once.

Torch's own product packs the weights again at every call. At the few rows of a block model's pass that
takes longer than the arithmetic.
"""

from functools import cache

import psutil
import torch
from torch import Tensor, nn

from maskfront.backbones.kernels.blocked import block_products
from maskfront.backbones.models.mlp import GroupedLinear

_LEAST_WEIGHTS = 1 << 17
"""A smaller product is over before oneDNN has been dispatched."""
_USUAL_ROWS = 64


class PackedLinear(nn.Linear):
    """For frozen weights, of which it holds a second copy."""

    packed: list[Tensor]

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype != self.packed[0].dtype or not input.numel():
            return super().forward(input)
        return _product(input, self.packed[0], self.bias)


class PackedGroupedLinear(GroupedLinear):
    packed: list[Tensor]

    def forward(self, rows: Tensor, ends_X: Tensor) -> Tensor:
        if rows.dtype != self.packed[0].dtype:
            return super().forward(rows, ends_X)
        ends = ends_X.tolist()
        runs = zip([0, *ends], ends, self.packed, strict=False)
        return torch.cat([_product(rows[start:end], weight) for start, end, weight in runs if end > start])


def pack_products(network: nn.Module) -> None:
    """Where it was measured to pay, and where the second copy leaves half of the free memory."""
    kinds: dict[type, type] = {nn.Linear: PackedLinear, GroupedLinear: PackedGroupedLinear}
    weights = {
        module: module.get_parameter("weight") for module in network.modules() if type(module) in kinds
    }
    weights = {module: weight for module, weight in weights.items() if _gains(weight)}
    if 2 * sum(weight.nbytes for weight in weights.values()) > psutil.virtual_memory().available:
        return
    block_products(network)  # With AVX2 alone that is quicker still, for all but the experts.
    for module, weight in weights.items():
        if type(module) in kinds:
            module.__class__ = kinds[type(module)]
            vars(module)["packed"] = [_packed(matrix) for matrix in weight.view(-1, *weight.shape[-2:])]


def _gains(weight: Tensor) -> bool:
    is_worth_it = weight.is_cpu and weight.shape[-2] * weight.shape[-1] >= _LEAST_WEIGHTS
    return (
        is_worth_it and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and _works(weight.dtype)
    )


@cache
def _works(dtype: torch.dtype) -> bool:
    """The operators are private to torch, and the processor may lack instructions for the dtype."""
    weight = torch.arange(64, dtype=dtype).view(8, 8)
    try:
        return _product(torch.eye(8, dtype=dtype), _packed(weight)).equal(weight.T)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)


def _product(x: Tensor, packed: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, packed, bias, "none", [], "")
