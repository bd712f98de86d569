"""Gated MLPs, and mixtures of them. Shape suffixes are in `batch`; X is experts, K those chosen."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, grouped_mm, linear, silu

from maskfront.backbones.architectures.shape import ExpertShape

Gate = Callable[[Tensor], Tensor]
"""From a row's gates and ups, side by side, to their activated product."""


def silu_gated(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return silu(gate).mul_(up)


class Mlp(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate_up = nn.Linear(width, 2 * inner, bias=False)
        self.down = nn.Linear(inner, width, bias=False)

    def forward(self, x_TD: Tensor, gated: Gate = silu_gated) -> Tensor:
        return self.down(gated(self.gate_up(x_TD)))


class GroupedLinear(nn.Module):
    """A matrix for each expert, applied to that expert's run of the rows."""

    def __init__(self, experts: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(experts, outputs, inputs))
        nn.init.normal_(self.weight, std=inputs**-0.5)

    def forward(self, rows: Tensor, ends_X: Tensor) -> Tensor:
        if rows.dtype != torch.float64:
            return grouped_mm(rows, self.weight.mT, offs=ends_X)
        runs = rows.tensor_split(ends_X[:-1].tolist())  # The grouped product has no float64.
        return torch.cat([linear(run, weight) for run, weight in zip(runs, self.weight, strict=True)])


class Experts(nn.Module):
    """Sorts the tokens by expert, so that each expert runs once, on those that were routed to it."""

    def __init__(self, count: int, width: int, inner: int) -> None:
        super().__init__()
        self.gate_up, self.down = GroupedLinear(count, width, 2 * inner), GroupedLinear(count, inner, width)

    def forward(self, x_TD: Tensor, chosen_TK: Tensor, weights_TK: Tensor, gated: Gate) -> Tensor:
        experts, order = chosen_TK.flatten().sort(stable=True)
        numbers_X = torch.arange(len(self.down.weight), device=x_TD.device)
        ends_X = torch.searchsorted(experts, numbers_X, right=True, out_int32=True)
        routed = x_TD.index_select(0, order // chosen_TK.shape[1])
        outputs = self.down(gated(self.gate_up(routed, ends_X)), ends_X)
        # Each token gathers and sums its own rows. Adding them up by index would not be repeatable on a GPU.
        rows_TK = order.argsort().view_as(chosen_TK)
        return embedding_bag(rows_TK, outputs, mode="sum", per_sample_weights=weights_TK.to(outputs.dtype))


class GroupRouter(nn.Module):
    """DeepSeek-V3's routing (arXiv:2412.19437). It stays in float32, since rounding can swap an expert."""

    weight: Tensor
    expert_bias: Tensor

    def __init__(self, width: int, shape: ExpertShape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("weight", torch.empty(shape.count, width))
        self.register_buffer("expert_bias", torch.zeros(shape.count))
        nn.init.normal_(self.weight, std=width**-0.5)

    def forward(self, x_TD: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's experts, and their weights. The bias sways the choice, and not the weights."""
        shape = self.shape
        scores_TX = linear(x_TD.to(self.weight.dtype), self.weight).sigmoid()
        by_group = (scores_TX + self.expert_bias).unflatten(1, (shape.groups, -1))
        merits = by_group.topk(min(2, by_group.shape[-1]), sorted=False).values.sum(-1)
        dropped = merits.topk(shape.groups - shape.kept_groups, largest=False, sorted=False).indices
        by_group.scatter_(1, dropped[..., None].expand(-1, -1, by_group.shape[-1]), -torch.inf)
        chosen_TK = by_group.flatten(1).topk(shape.per_token, sorted=False).indices
        weights_TK = scores_TX.gather(1, chosen_TK)
        return chosen_TK, weights_TK * (shape.scale / (weights_TK.sum(1, keepdim=True) + 1e-20))


class MixtureOfExperts(nn.Module):
    def __init__(self, width: int, shape: ExpertShape) -> None:
        super().__init__()
        self.router = GroupRouter(width, shape)
        self.experts = Experts(shape.count, width, shape.width)
        self.shared = Mlp(width, shape.shared_width)

    def forward(self, x_TD: Tensor, gated: Gate = silu_gated) -> Tensor:
        return self.experts(x_TD, *self.router(x_TD), gated) + self.shared(x_TD, gated)
