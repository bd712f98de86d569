"""What enters one pass, and what comes out of it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


class Slab(list[Tensor]):
    """A sequence's keys and values for each layer, in as few pieces of memory as their shapes allow."""

    def __init__(self, *pieces: Tensor) -> None:
        """Each piece is [layers, positions, 2, kv heads, head size]."""
        super().__init__(layer for piece in pieces for layer in piece.unbind())
        self.pieces, self.positions = pieces, pieces[0].shape[1]
        self.address = pieces[0].data_ptr()
        """For the fused kernels, whose networks have one piece."""

    def holds(self, spans: tuple[slice, ...]) -> bool:
        return all(0 <= span.start <= span.stop <= self.positions and not span.step for span in spans)


@dataclass(frozen=True)
class Past:
    """Stored keys and values that the fed rows attend to, besides their own."""

    kv: list[Tensor]
    """Per layer, [positions, 2, kv heads, head size]."""
    spans: tuple[slice, ...]
    """The stored positions to use, each with an explicit start and stop."""
    shared_ids: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """The first tokens of an exact cache, as far as other decodes may read its keys and values as theirs."""
    block: int = 1
    """The span within which those tokens saw each other."""
    positions: NDArray[np.int64] | None = None
    """Of the stored tokens, if they have gaps."""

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
    horizons: NDArray[np.int64] | None = None
    """For each row, how many of the fed rows it may attend to, from the first. See `block_horizons`."""
    stored: int | None = None
    """Set where `past` is a decode's exact cache. This many first rows are appended to it."""
    context_rows: int = 0
    """This many first rows only extend the cache, and are left out of the outputs."""
    conditioning: Tensor | None = None
    """[other rows, width]: the embeddings that the step before expected, for a model that reads them."""


def block_horizons(rows: int, block: int) -> NDArray[np.int64]:
    """Each row sees its own block and the earlier ones. Blocks of 1 give the causal mask."""
    return np.minimum((np.arange(rows) // block + 1) * block, rows)


@dataclass
class Activations:
    features: Tensor = field(init=False)
    """[rows, width]: the input of the output head, which runs later and only where it is read."""
    kv: list[Tensor] = field(default_factory=list)
    attention: Tensor | None = None
    hidden: list[Tensor] = field(default_factory=list)


@dataclass
class Packed:
    """A sequence and its place in a batch."""

    feed: Feed
    rows: slice
    out: Activations

    @property
    def read_rows(self) -> slice:
        return slice(self.rows.start + self.feed.context_rows, self.rows.stop)
