"""Rotary positions in the half-split layout. Shape suffixes are in `batch`."""

import torch
from torch import Tensor


def turns(angles_T1F: Tensor) -> tuple[Tensor, Tensor]:
    """What `rotate` needs, from an angle for each pair of channels."""
    cos, sin = angles_T1F.cos(), angles_T1F.sin()
    return torch.cat((cos, cos), -1), torch.cat((-sin, sin), -1)


def rotate(x_THE: Tensor, cos_T1E: Tensor, sin_T1E: Tensor) -> Tensor:
    """Channel i turns with channel i + E/2, in float32 whatever the weights are."""
    return torch.addcmul(x_THE * cos_T1E, x_THE.roll(x_THE.shape[-1] // 2, -1), sin_T1E).to(x_THE.dtype)
