"""A top-k sparse autoencoder. Shape suffixes: N tokens, D width, F features, K active features."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear, normalize

from maskfront_workloads.steering.features import Array


class Autoencoder(nn.Module):
    scale: Tensor

    def __init__(self, columns_FD: Tensor, mean_D: Tensor, scale: float, k: int) -> None:
        """Biases are learnt in units of `scale`, so that one learning rate suits every backbone and layer."""
        super().__init__()
        self.k = min(k, len(columns_FD))
        self.columns = nn.Parameter(normalize(columns_FD, dim=1))
        self.encoder = nn.Parameter(self.columns.detach().clone())
        self.centre = nn.Parameter(mean_D / scale)
        self.thresholds = nn.Parameter(columns_FD.new_zeros(len(columns_FD)))
        self.register_buffer("scale", torch.tensor(float(scale)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], k: int) -> Self:
        state = {name: torch.tensor(array).float() for name, array in arrays.items()}
        autoencoder = cls(state["columns"], state["centre"], 1, k)
        autoencoder.load_state_dict(state)
        autoencoder.renormalise()
        return autoencoder

    def as_arrays(self) -> dict[str, Array]:
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}

    def encode(self, h_ND: Tensor) -> tuple[Tensor, Tensor]:
        """The activations of each token's top features, and which those are. Both are [N, K]."""
        bias_F = self.thresholds - self.encoder @ self.centre
        values, features = linear(h_ND / self.scale, self.encoder, bias_F).topk(self.k, sorted=False)
        return values.relu() * self.scale, features

    def decode(self, values_NK: Tensor, features_NK: Tensor) -> Tensor:
        mixed_ND = embedding_bag(features_NK, self.columns, per_sample_weights=values_NK, mode="sum")
        return mixed_ND + self.centre * self.scale

    def forward(self, h_ND: Tensor) -> Tensor:
        return self.decode(*self.encode(h_ND))

    @torch.no_grad()
    def totals(self, h_ND: Array, group_N: Array, groups: int) -> Array:
        """[groups, F]: each feature's activation, summed over the tokens of each group."""
        device, size = self.columns.device, len(self.columns)
        totals = torch.zeros(groups * size, device=device)
        for at in range(0, len(h_ND), TOKENS_AT_ONCE):
            rows = slice(at, at + TOKENS_AT_ONCE)
            values, features = self.encode(torch.tensor(h_ND[rows], device=device).float())
            cells = torch.tensor(group_N[rows], device=device)[:, None] * size + features
            totals.index_add_(0, cells.flatten(), values.flatten())
        return totals.view(groups, size).cpu().numpy()

    @torch.no_grad()
    def renormalise(self) -> None:
        self.columns.copy_(normalize(self.columns, dim=1))


TOKENS_AT_ONCE = 2048
