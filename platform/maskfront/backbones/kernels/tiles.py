"""Describes a batch to the attention kernel as a table, so that one CUDA graph serves any batch of its size.

A tile is up to `TILE` queries of one sequence. Its row of the table says where that sequence's rows, cache
and mask lie in memory, so a cache is read in place and belongs to no pool.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.feed import Feed, Packed, Slab

TILE = 64
BUCKETS = (16, 32, 48, *range(64, 256, 32), *range(256, 1025, 64))
"""The numbers of rows that have graphs. With more rows a large model keeps the device ahead of the host."""


class Tile(NamedTuple):
    """The columns of the table. An address of 0 stands for nothing."""

    tiles: int
    """How many the table holds. Whatever follows them is left from earlier batches."""
    first_query: int
    """Counted from the sequence's first row."""
    first_row: int
    rows: int
    visible_rows: int
    """The furthest horizon of its queries."""
    mask: int
    """The address of its `mask_words`."""
    keep: int = 0
    """The address of the slab that takes this sequence's keys and values."""
    keep_positions: int = 0
    """How many that slab holds."""
    keep_start: int = 0
    """Where the first row goes."""
    kept_rows: int = 0
    past: int = 0
    """The address of the slab that it attends to."""
    past_positions: int = 0
    """How many that slab holds."""
    past_keys: int = 0
    """How many of them are attended to, in a head and a tail."""
    head_start: int = 0
    head_keys: int = 0
    tail_start: int = 0


def bucket_of(rows: int) -> int | None:
    return BUCKETS[bisect_left(BUCKETS, rows)] if rows <= BUCKETS[-1] else None


def can_tile(feed: Feed) -> bool:
    """The engine's feeds all can: a cache leaves out one run of positions."""
    past = feed.past
    return not past or (isinstance(past.kv, Slab) and len(past.spans) <= 2 and past.kv.holds(past.spans))


def row_horizons(feeds: Sequence[Feed]) -> NDArray[np.int32]:
    """For each row of the batch, how many rows of its sequence it may attend to."""
    each = [np.full(len(f.ids), len(f.ids)) if f.horizons is None else f.horizons for f in feeds]
    return np.concatenate(each, dtype=np.int32)


def mask_words(feed: Feed) -> NDArray[np.int64] | None:
    """[rows, words]: for each query, a bit for each key that it may attend to, those of the past first."""
    if feed.allowed is None:
        return None
    rows, past = len(feed.ids), len(feed.past or ())
    bits = np.ones((rows, -(-(past + rows) // 64) * 64), bool)
    bits[:, past : past + rows] = feed.allowed
    return np.packbits(bits, axis=1, bitorder="little").view(np.int64)


def tile_table(sequences: Sequence[Packed], masks: Sequence[int]) -> NDArray[np.int64]:
    """[tiles, columns], given the address of each sequence's mask."""
    count, tiles = sum(-(-len(sequence.feed.ids) // TILE) for sequence in sequences), []
    for sequence, mask in zip(sequences, masks, strict=True):
        feed, rows = sequence.feed, len(sequence.feed.ids)
        shared = (mask, *_keep_columns(sequence), *_past_columns(feed))
        for first in range(0, rows, TILE):
            visible = rows if feed.horizons is None else int(feed.horizons[first : first + TILE].max())
            tiles.append(Tile(count, first, sequence.rows.start, rows, visible, *shared))
    return np.array(tiles, np.int64)


def _keep_columns(sequence: Packed) -> tuple[int, int, int, int]:
    feed, kept = sequence.feed, sequence.out.kv
    if feed.stored and feed.past is not None and isinstance(feed.past.kv, Slab):
        return feed.past.kv.address, feed.past.kv.positions, len(feed.past), feed.stored
    return (kept.address, kept.positions, 0, kept.positions) if isinstance(kept, Slab) else (0, 0, 0, 0)


def _past_columns(feed: Feed) -> tuple[int, ...]:
    past = feed.past
    if not (past and isinstance(past.kv, Slab)):
        return ()
    head, tail = past.spans[0], past.spans[-1]
    return past.kv.address, past.kv.positions, len(past), head.start, head.stop - head.start, tail.start
