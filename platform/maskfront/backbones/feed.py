"""What enters one pass, and what comes out of it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


class Slab(list[Tensor]):
    """A sequence's keys and values for each layer, in one piece of memory that a kernel can find."""

    def __init__(self, whole: Tensor) -> None:
        super().__init__(whole.unbind())
        self.address, self.positions = whole.data_ptr(), whole.shape[1]

    def holds(self, spans: tuple[slice, ...]) -> bool:
        return all(0 <= span.start <= span.stop <= self.positions and not span.step for span in spans)


@dataclass(frozen=True)
class Past:
    """Stored keys and values that the fed rows attend to, besides their own."""

    kv: list[Tensor]
    """Per layer, [positions, 2, kv heads, head size]."""
    spans: tuple[slice, ...]
    """The stored positions to use, each with an explicit start and stop."""

    def __len__(self) -> int:
        return sum(span.stop - span.start for span in self.spans)


@dataclass(frozen=True)
class Feed:
    """One sequence, or the slice of it that a cache leaves. Rows count from the first fed token."""

    ids: NDArray[np.int64]
    positions: NDArray[np.int64]
    past: Past | None = None
    allowed: NDArray[np.bool_] | None = None
    """[rows, rows]: which row may attend to which. The past is always visible."""
    embeddings: tuple[NDArray[np.int64], NDArray[np.float32]] | None = None
    """Rows, and the vectors that replace their token embeddings."""
    nudge: tuple[int, slice | NDArray[np.int64], NDArray[np.float32]] | None = None
    """After this many layers, add to these rows of the residual stream this vector."""
    keep_kv: bool = False
    attention_layers: int = 0
    """Return the attention weights, averaged over the heads of this many last layers."""
    hidden_layers: int = 0
    """Return this many last states of the residual stream. The embedding counts as the first."""
    time: float | None = None
    """For a model that takes the time of the diffusion. By default, what the share of masks implies."""


@dataclass
class Activations:
    features: Tensor = field(init=False)
    """[rows, width]: the input of the output head, which runs later and only where it is read."""
    kv: list[Tensor] = field(default_factory=list)
    attention: Tensor | None = None
    hidden: list[Tensor] = field(default_factory=list)
