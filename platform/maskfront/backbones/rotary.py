"""Rotary positions in the half-split layout. Shape suffixes are in `batch`."""

import torch
from torch import Tensor


def turns(angles_T1F: Tensor) -> tuple[Tensor, Tensor]:
    """What `rotated` needs, from an angle for each pair of channels."""
    cos, sin = angles_T1F.cos(), angles_T1F.sin()
    return torch.cat((cos, cos), -1), torch.cat((-sin, sin), -1)


def rotated(qkv_THE: Tensor, heads: int, cos_T1E: Tensor, sin_T1E: Tensor) -> tuple[Tensor, Tensor]:
    """The queries, and the keys beside the values, of a fused projection, which is overwritten.

    Channel i turns with channel i + E/2, in float32 whatever the weights are.
    """
    _, all_heads, size = qkv_THE.shape
    qk_THE = qkv_THE[:, : (all_heads + heads) // 2]
    qk_THE.copy_((qk_THE * cos_T1E).addcmul_(qk_THE.roll(size // 2, -1), sin_T1E))
    return split_heads(qkv_THE, heads)


def split_heads(qkv_THE: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    return qkv_THE[:, :heads], qkv_THE[:, heads:].unflatten(1, (2, -1))
