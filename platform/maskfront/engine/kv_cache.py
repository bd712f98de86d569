"""The exact cache of a block model, and the passes that read and extend it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.backbone import Backbone
from maskfront.backbones.feed import Activations, Feed, Past, Slab, block_horizons
from maskfront.engine.query import Pass, digest

Ids = NDArray[np.int64]
PREFILL_ROWS = 2048
"""A longer context is computed in pieces, which bounds the size of its attention mask."""


@dataclass(eq=False)
class KVCache:
    """One decode's keys and values. It remembers their tokens, so a pass keeps whatever is still right."""

    capacity: int
    block: int
    """The span within which finished tokens see each other: the block size, or 1 if they are causal."""
    shareable: int
    """This many first tokens may go to, and come from, the engine's `PrefixCache`."""
    ids: Ids = field(default_factory=lambda: np.empty(0, np.int64))
    slab: Slab | None = None

    def room(self, backbone: Backbone) -> Slab:
        """Allocated on first use, since the memo may answer a whole decode."""
        if self.slab is None:
            self.slab = backbone.new_cache(self.capacity)
        return self.slab

    def keep_prefix_of(self, context: Ids) -> int:
        """Forget what does not belong to `context`, and return how many tokens are left."""
        self.ids = self.ids[: common_prefix(self.ids, context, self.block)]
        return len(self.ids)


def common_prefix(first: Ids, second: Ids, block: int) -> int:
    """How many tokens the two begin with alike, in whole blocks."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    length = int(differing[0]) if len(differing) else length
    return length - length % block


@dataclass(eq=False, kw_only=True)
class BlockPass(Pass):
    """A pass over one block. The part of its context that the cache lacks is fed in front of the block."""

    cache: KVCache
    context: Ids
    """The finished tokens before the block."""

    @cached_property
    def key(self) -> bytes:
        """It leaves out the length of the canvas, which only an appendix's rows depend on."""
        size = None if self.feed.allowed is None else self.size
        return digest(*self.inputs(), size, self.context, self.cache.block, self.shifted)

    @property
    def keys(self) -> int:
        return self.fed.start + len(self.feed.ids)

    def full_feed(self, backbone: Backbone) -> Feed:
        held = self.cache.keep_prefix_of(self.context)
        shared_ids = self.cache.ids[: self.cache.shareable]
        past = Past(self.cache.room(backbone), (slice(0, held),), shared_ids, self.cache.block)
        ids = self.context[held : held + max(PREFILL_ROWS // self.cache.block, 1) * self.cache.block]
        count = len(ids)
        if not count:
            return replace(self.feed, past=past)
        horizons, positions = block_horizons(count, self.cache.block), held + np.arange(count)
        context = Feed(ids, positions, past, horizons=horizons, stored=count, context_rows=count)
        return context if held + count < len(self.context) else _joined(context, self.feed)

    def finish(self, feed: Feed, output: Activations) -> None:
        if feed.stored:
            self.cache.ids = np.concatenate([self.cache.ids[: feed.positions[0]], feed.ids[: feed.stored]])
        if feed.context_rows < len(feed.ids):
            self.output = output

    def key_positions(self) -> Ids:
        return np.concatenate([np.arange(self.fed.stop), self._appendix_rows()])


def _joined(context: Feed, block: Feed) -> Feed:
    """One feed of both. The block's edits move down by the context's rows."""
    assert context.horizons is not None
    assert block.stored is not None
    count, rows = len(context.ids), len(block.ids)
    horizons = np.full(rows, rows) if block.horizons is None else block.horizons
    nudge = block.nudge and (block.nudge[0], count + np.arange(rows)[block.nudge[1]], block.nudge[2])
    return replace(
        block,
        ids=np.concatenate([context.ids, block.ids]),
        positions=np.concatenate([context.positions, block.positions]),
        past=context.past,
        horizons=np.concatenate([context.horizons, count + horizons]),
        allowed=None if block.allowed is None else np.pad(block.allowed, (count, 0), constant_values=True),
        embeddings=block.embeddings and (count + block.embeddings[0], block.embeddings[1]),
        nudge=nudge,
        stored=count + block.stored,
        context_rows=count,
    )
