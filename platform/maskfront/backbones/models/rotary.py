"""Rotary positions in the half-split layout. Shape suffixes are in `batch`; F is half the turned channels."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor

from maskfront.backbones.architectures.shape import Shape


def turns(angles_T1F: Tensor, amplitude: float = 1.0) -> tuple[Tensor, Tensor]:
    """What `rotate` needs, from an angle for each pair of channels."""
    cos, sin = angles_T1F.cos(), angles_T1F.sin()
    if amplitude != 1:
        cos, sin = cos * amplitude, sin * amplitude
    return torch.cat((cos, cos), -1), torch.cat((-sin, sin), -1)


def rotate(x_THE: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn the first 2F channels in place. Channel i turns with channel i + F, in float32."""
    turned = x_THE[..., : cos.shape[-1]]
    turned.copy_((turned * cos).addcmul_(turned.roll(cos.shape[-1] // 2, -1), sin))
    return x_THE


def rotated(qkv_THE: Tensor, heads: int, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """The queries, and the keys beside the values, of a fused projection, which is overwritten."""
    rotate(qkv_THE[:, : (qkv_THE.shape[1] + heads) // 2], cos, sin)
    return split_heads(qkv_THE, heads)


def split_heads(qkv_THE: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    return qkv_THE[:, :heads], qkv_THE[:, heads:].unflatten(1, (2, -1))


def plain_periods(theta: float, size: int, device: torch.device) -> Tensor:
    """For each pair of channels, the positions that it takes to turn by one radian."""
    return theta ** (torch.arange(0, size, 2, device=device, dtype=torch.float32) / size)


@cache
def periods(shape: Shape, device: torch.device) -> Tensor:
    """`plain_periods`, of which the long ones are stretched as the shape's scaling says."""
    plain_F, scaling = plain_periods(shape.rope_theta, shape.rotary_size, device), shape.rope_scaling
    if not scaling:
        return plain_F
    stretched_F = _stretched_share(shape, plain_F)
    return plain_F / (1 - stretched_F + stretched_F / scaling["factor"])


def amplitude(scaling: Mapping[str, Any]) -> float:
    """What YaRN multiplies sines and cosines by (Peng et al., arXiv:2309.00071)."""
    if scaling.get("rope_type") != "yarn":
        return 1.0
    if scaling.get("attention_factor") is not None:
        return scaling["attention_factor"]
    growth = 0.1 * math.log(max(scaling["factor"], 1))
    if scaling.get("mscale") and scaling.get("mscale_all_dim"):
        return (1 + scaling["mscale"] * growth) / (1 + scaling["mscale_all_dim"] * growth)
    return 1 + growth


def query_scales(scaling: Mapping[str, Any], positions_T: Tensor) -> Tensor | None:
    """Llama 4's factor on the queries, which grows past the length that the model was trained on."""
    if not scaling.get("llama_4_scaling_beta"):
        return None
    spans_T = positions_T // scaling["original_max_position_embeddings"]
    return 1 + scaling["llama_4_scaling_beta"] * spans_T.float().log1p()


def _stretched_share(shape: Shape, plain_F: Tensor) -> Tensor:
    """From 0 for a pair that keeps its speed to 1 for a pair that is slowed by the whole factor."""
    scaling, size = shape.rope_scaling, shape.rotary_size
    if scaling["rope_type"] == "linear":
        return torch.ones_like(plain_F)
    trained = scaling["original_max_position_embeddings"] / (2 * math.pi)
    if scaling["rope_type"] == "llama3":
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        return ((high - trained / plain_F) / (high - low)).clamp(0, 1)
    first, last = (
        size * math.log(trained / rotations) / (2 * math.log(shape.rope_theta))
        for rotations in (scaling.get("beta_fast") or 32, scaling.get("beta_slow") or 1)
    )
    if scaling.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, size - 1)
    pairs_F = torch.arange(len(plain_F), device=plain_F.device)
    return ((pairs_F - first) / (last - first or 1e-3)).clamp(0, 1)
