"""16-bit weights on a processor that has no instructions for them.

Torch emulates those products at about an eighth of the float32 rate. Widening both sides first gives the same
exact products, summed in float32 and rounded once, while the weights and the caches stay at half the size.
"""

from torch import Tensor, nn
from torch.nn.functional import linear

_WEIGHTS_AT_ONCE = 1 << 19
"""Their float32 copy stays in the processor's cache."""


class WideningLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        wide, out = input.float(), input.new_empty((*input.shape[:-1], self.out_features))
        step = max(64, _WEIGHTS_AT_ONCE // self.in_features)
        for start in range(0, self.out_features, step):
            rows = slice(start, start + step)
            bias = None if self.bias is None else self.bias[rows].float()
            out[..., rows] = linear(wide, self.weight[rows].float(), bias)
        return out


def widen_products(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = WideningLinear
