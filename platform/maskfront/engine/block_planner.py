"""Plans the passes of a model with an exact cache. Each feeds one block, and sees the finished text."""

from dataclasses import replace

import numpy as np

from maskfront.backbones.feed import block_horizons
from maskfront.engine.kv_cache import BlockPass, Ids, KVCache, common_prefix
from maskfront.engine.planner import Planner
from maskfront.engine.query import Pass
from maskfront.engine.request import DecodeError, Work
from maskfront.methods import Canvas, Look, Positions, Recipe


class BlockPlanner(Planner):
    def __init__(self, canvas: Canvas, recipe: Recipe, work: Work, share_prefix: bool) -> None:
        super().__init__(canvas, recipe, work)
        self._block = canvas.block_size if canvas.backbone.info.paradigm == "block" else 1
        capacity = len(canvas.ids) + canvas.block_size  # A draft or an appendix may run past the canvas.
        self._caches = [KVCache(capacity, self._block, canvas.start * share_prefix) for _ in range(2)]
        """The second is for a contrast that hides finished tokens."""
        self._held_alone = dict.fromkeys(self._caches, canvas.ids[:0])
        """What each would hold without the memo and the prefix cache, which is what `Work` counts by."""

    def _sequence(self, look: Look) -> Ids:
        canvas = self._canvas
        if look.tokens is None:
            return canvas.ids
        stop = canvas.view.start + len(look.tokens)
        # A causal pass also predicts the position after its last token.
        after = canvas.ids[stop:] if stop < len(canvas.ids) else np.full(int(look.causal), canvas.mask_id)
        return np.concatenate([canvas.ids[: canvas.view.start], look.tokens, after])

    def _fed(self, look: Look, size: int) -> slice:
        view, asked = self._canvas.view, look.rows.tolist()
        stop = view.stop if look.tokens is None else view.start + len(look.tokens)
        if any(not view.start <= row < stop + look.causal for row in asked if row < size):
            raise DecodeError(
                "a look reaches outside the block, which is all that a pass of this model computes. "
                "Keep to `canvas.view`, or say in `Needs.paradigms` that the rule is for `masked` models"
            )
        if not look.causal:
            return slice(view.start, stop)
        edited = look.embeddings or look.appendix or look.nudge or look.contrast
        if edited or look.attention_layers or look.hidden_layers or not self._info.predicts_next:
            raise DecodeError(
                "a causal look needs a model that predicts the next token, and only reads logits"
            )
        return slice(min(asked) - 1, max(asked))

    def _build(self, look: Look, ids: Ids, fed: slice, hidden: Positions | None) -> Pass:
        feed = self._feed(look, ids, np.arange(fed.start, fed.stop), hidden, fills=False)
        rows, context = len(feed.ids), ids[: fed.start].copy()
        horizons = block_horizons(rows, 1) if look.causal and rows > 1 else None
        feed = replace(feed, stored=rows * look.causal, horizons=horizons, conditioning=look.conditioning)
        which = int(hidden is not None and hidden.min() < fed.start)
        if hidden is not None:
            context[hidden[hidden < fed.start]] = self._canvas.mask_id
        return BlockPass(feed, fed, len(ids), look.causal, cache=self._caches[which], context=context)

    def _count(self, new: Pass) -> None:
        """The part of the context that the cache lacks counts too."""
        assert isinstance(new, BlockPass)
        super()._count(new)
        start, held = new.fed.start, common_prefix(self._held_alone[new.cache], new.context, self._block)
        self._held_alone[new.cache] = np.concatenate([new.context, new.feed.ids[: new.feed.stored]])
        self._work.rows += start - held
        self._work.pairs += (start - held) * (held + start + self._block) // 2
