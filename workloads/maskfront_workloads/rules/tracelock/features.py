"""What the controller reads at a position: hidden states, their differences, and the confidence.

Shapes: L layers, T positions, D the backbone's width, F features.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import layer_norm, linear

from maskfront.methods import Floats, Part

_ENCODERS = ("state", "difference")


def normalised(hidden_LTD: Tensor) -> tuple[Tensor, Tensor]:
    """The states, and the differences of consecutive layers. In float32, for bf16 would blur a difference."""
    hidden_LTD = hidden_LTD.float()
    width = hidden_LTD.shape[-1:]
    return layer_norm(hidden_LTD, width), layer_norm(hidden_LTD.diff(dim=0), width)


def features(part: Part, hidden_LTD: Tensor, confidence_T: Floats) -> Tensor:
    """[T, F]. States and differences go through the part's encoders, if it has any."""
    device, views = hidden_LTD.device, list(normalised(hidden_LTD))
    if encoders := part.built(("encoders", device), lambda: _encoders(part, device)):
        views = [linear(view, *encoder) for view, encoder in zip(views, encoders, strict=True)]
    confidence_T1 = torch.from_numpy(confidence_T).to(device)[:, None]
    return torch.cat([*views[0], *views[1], confidence_T1], 1)


def fit_encoders(
    samples: Iterable[tuple[NDArray[Any], NDArray[Any]]], sizes: tuple[int, int], device: str
) -> dict[str, Floats]:
    """The tensors of both encoders, from batches of normalised states and of normalised differences."""
    moments = (_Moments(), _Moments())
    for sample in samples:
        for moment, rows in zip(moments, sample, strict=True):
            moment.add(torch.tensor(rows, dtype=torch.float32, device=device))
    tensors = {}
    for name, moment, size in zip(_ENCODERS, moments, sizes, strict=True):
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = moment.principal_map(size)
    return tensors


def _encoders(part: Part, device: torch.device) -> list[tuple[Tensor, ...]]:
    return [
        tuple(torch.tensor(part.tensors[f"{name}.{key}"], device=device) for key in ("weight", "bias"))
        for name in _ENCODERS
        if f"{name}.weight" in part.tensors
    ]


class _Moments:
    """Running sums, from which PCA needs no second look at the rows."""

    def __init__(self) -> None:
        self._count, self._sum_D, self._products_DD = 0, torch.zeros(()), torch.zeros(())

    def add(self, rows_TD: Tensor) -> None:
        self._count += len(rows_TD)
        self._sum_D = self._sum_D + rows_TD.sum(0).cpu().double()
        self._products_DD = self._products_DD + (rows_TD.T @ rows_TD).cpu().double()

    def principal_map(self, size: int) -> tuple[Floats, Floats]:
        """The affine map onto the leading components, scaled so that their mean variance is 1."""
        mean_D = self._sum_D / self._count
        variances, vectors = torch.linalg.eigh(self._products_DD / self._count - mean_D.outer(mean_D))
        weight = vectors[:, -size:].flip(1).T / variances[-size:].mean().clamp_min(1e-12).sqrt()
        return np.ascontiguousarray(weight.float().numpy()), (-weight @ mean_D).float().numpy()
