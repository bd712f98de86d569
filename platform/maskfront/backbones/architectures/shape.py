"""The sizes and options of the one transformer that most families share."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ExpertShape:
    """A mixture of experts that is routed as DeepSeek-V3's: by sigmoid scores, within the best groups."""

    count: int
    per_token: int
    width: int
    shared_width: int
    groups: int
    kept_groups: int
    scale: float
    dense_layers: int
    """This many first layers have a plain MLP."""


@dataclass(frozen=True)
class Shape:
    vocab_size: int
    width: int
    depth: int
    heads: int
    kv_heads: int
    mlp_width: int
    rope_theta: float
    norm_eps: float
    max_length: int
    qkv_bias: bool = False
    head_dim: int | None = None
    """By default the width over the heads."""
    qk_norm: bool = False
    """Each head of the queries and keys is normalised before it is rotated."""
    tied_head: bool = False
    rotary_share: float = 1.0
    """Of a head's channels, from the first."""
    rope_scaling: dict[str, Any] = field(default_factory=dict, hash=False)
    """As in a config of `transformers`, with its `rope_type`."""
    experts: ExpertShape | None = None

    @property
    def head_size(self) -> int:
        return self.head_dim or self.width // self.heads

    @property
    def rotary_size(self) -> int:
        return int(self.head_size * self.rotary_share)
