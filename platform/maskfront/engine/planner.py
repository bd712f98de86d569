"""Turns one decode's looks into queries. The prefix and dual caches, and the counting of work, live here."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.feed import Feed
from maskfront.backbones.info import NO_MASK
from maskfront.backbones.noise import implied_time
from maskfront.engine.query import Mix, Pass, Query, Sampling
from maskfront.engine.request import DecodeError, Work
from maskfront.methods import Canvas, Floats, Look, Nudge, Positions, Recipe


class Planner:
    def __init__(self, canvas: Canvas, recipe: Recipe, work: Work) -> None:
        info = canvas.backbone.info
        self._canvas, self._recipe, self._work, self._info = canvas, recipe, work, info
        banned = (info.mask_id,) * (recipe.ban_mask and info.mask_id != NO_MASK) + info.end_ids[
            :1
        ] * recipe.forbid_eos
        deferred = info.end_ids * recipe.defer_eos
        self._sampling = Sampling(recipe.temperature, None, banned, deferred, recipe.top_p)
        self._fillers: dict[bool, Pass] = {}
        """The passes that filled this block's caches: one for the plain sequence, one for its contrast."""
        self._this_step: dict[tuple[bytes, int, int, int], Pass] = {}
        self._latest: Mix | None = None
        self._previous: Mix | None = None
        self._uniforms: np.ndarray | None = None

    def next_step(self) -> None:
        self._previous, self._latest = self._latest, None
        self._this_step, self._uniforms = {}, None
        if self._canvas.step == 0:
            self._fillers = {}

    def query(self, look: Look) -> Query:
        ids = self._sequence(look)
        standing = np.concatenate([ids, ids[look.appendix.positions]]) if look.appendix else ids.copy()
        asked = look.rows.tolist()
        if asked and not 0 <= min(asked) <= max(asked) < len(standing):
            raise DecodeError(f"a look asked for rows outside the sequence of {len(standing)}")
        fed = self._fed(look, len(ids))
        mix = Mix(self._pass(look, ids, fed, None))
        if look.contrast:
            mix = Mix(mix.main, self._pass(look, ids, fed, look.contrast[0]), look.contrast[1])
        drifts = "drift" in look.signals
        self._latest = mix if drifts else self._latest
        if (look.filter, look.temperature) != (self._sampling.filter, self._sampling.divisor):
            self._sampling = replace(self._sampling, filter=look.filter, divisor=look.temperature)
        sampling = self._sampling
        # A causal look may check a draft, and so must not reuse the draws that made it.
        is_drawn = self._uniforms is not None and len(self._uniforms) == len(standing) and not look.causal
        if sampling.temperature and not is_drawn:
            self._uniforms = self._canvas.rng.random(len(standing))
        sorts = (look.filter is not None and look.filter.top_p < 1) + (sampling.top_p < 1)
        reductions = len(look.signals) + bool(look.top_k) + bool(sampling.temperature) + 4 * sorts
        reductions += 3 * drifts  # A second softmax and two logarithms.
        self._work.reads += 1
        self._work.head_rows += len(look.rows) * (1 + drifts)
        self._work.signal_rows += len(look.rows) * reductions
        previous = self._previous if drifts and self._was_fed(look.rows) else None
        return Query(look, mix, sampling, standing, previous, self._uniforms)

    def _was_fed(self, rows: Positions) -> bool:
        """Whether the step before has logits at these rows. Under the dual cache, a new block has none."""
        if self._previous is None:
            return False
        before = self._previous.main
        sources = np.maximum(rows - before.shifted, 0)
        return bool(((sources >= before.fed.start) & (sources < before.fed.stop)).all())

    def _sequence(self, look: Look) -> NDArray[np.int64]:
        """The tokens that the look is taken of."""
        if look.tokens is not None or look.causal or look.conditioning is not None:
            raise DecodeError(
                "`tokens`, `causal` and `conditioning` are for block models; see `Needs.paradigms`"
            )
        return self._canvas.ids

    def _fed(self, look: Look, size: int) -> slice:
        """The part of the sequence that this step feeds."""
        canvas, cache, asked = self._canvas, self._recipe.cache, look.rows.tolist()
        if cache == "none" or canvas.step == 0:
            return slice(0, size)
        first, stop = int(canvas.block[0]), int(canvas.block[-1]) + 1 if cache == "dual" else size
        frozen = [row for row in asked if row < first or stop <= row < size]
        if frozen or look.attention_layers or look.hidden_layers:
            raise DecodeError(
                f"a look reaches past what the {cache} cache feeds; declare that in `Needs.reach`"
            )
        return slice(max(0, first - (self._info.shifted and first in asked)), stop)

    def _pass(self, look: Look, ids: NDArray[np.int64], fed: slice, hidden: Positions | None) -> Pass:
        canvas, is_contrast, size = self._canvas, hidden is not None, len(ids)
        filler = self._fillers.get(is_contrast) if canvas.step else None
        if filler and filler.size != size:  # The canvas was cut, so the stored positions are wrong.
            filler = None
        fed = fed if filler else slice(0, size)
        fills = self._recipe.cache != "none" and not filler
        new = Pass(self._feed(look, ids, fed, hidden, fills), fed, size, self._info.shifted, filler)
        known = self._once_a_step(new)
        if known is new:
            self._count(new, keys=size + len(new.feed.ids) - (fed.stop - fed.start))
        if fills:
            self._fillers[is_contrast] = known
        return known

    def _once_a_step(self, new: Pass) -> Pass:
        """The pass itself, or an equal one that this step has already asked for."""
        feed = new.feed
        key = new.key, feed.attention_layers, feed.hidden_layers, id(feed.conditioning)
        return self._this_step.setdefault(key, new)

    def _count(self, new: Pass, keys: int) -> None:
        rows, work = len(new.feed.ids), self._work
        work.passes += 1
        work.rows += rows
        work.pairs += rows * keys
        work.watched_pairs += rows * keys * min(new.feed.attention_layers, self._info.depth)

    def _feed(
        self, look: Look, ids: NDArray[np.int64], fed: slice, hidden: Positions | None, fills: bool
    ) -> Feed:
        canvas, ids = self._canvas, ids.copy()
        if hidden is not None:
            ids[hidden] = canvas.mask_id
        allowed = embeddings = nudge = time = None
        if canvas.backbone.info.timed:
            time = implied_time(ids, canvas.mask_id) if look.time is None else float(look.time)
        ids, positions = ids[fed], np.arange(fed.start, fed.stop)
        if look.embeddings is not None:
            edited, vectors = look.embeddings
            kept = (edited >= fed.start) & (edited < fed.stop)
            if hidden is not None:
                kept &= ~np.isin(edited, hidden)
            embeddings = (edited[kept] - fed.start, vectors[kept].astype(np.float32)) if kept.any() else None
        if appendix := look.appendix:
            real = len(ids)
            ids, positions = (
                np.concatenate([ids, appendix.ids]),
                np.concatenate([positions, appendix.positions]),
            )
            allowed = np.ones((len(ids), len(ids)), bool)
            allowed[:real, real:] = False
            allowed[real:, :real] = appendix.sees[:, fed]
        if look.nudge:
            nudge = (look.nudge.layer, self._generated_rows(positions), self._checked(look.nudge))
        watched = hidden is None  # Attention and hidden states are those of the plain sequence.
        return Feed(
            ids,
            positions,
            allowed=allowed,
            embeddings=embeddings,
            nudge=nudge,
            keep_kv=fills,
            attention_layers=look.attention_layers * watched,
            hidden_layers=look.hidden_layers * watched,
            time=time,
        )

    def _generated_rows(self, positions: Positions) -> slice | Positions:
        """An appendix counts too: a shadow that was not steered would disown the tokens that were."""
        rows = np.flatnonzero((positions >= self._canvas.start) & (positions < self._canvas.end))
        first, stop = int(rows[0]), int(rows[-1]) + 1
        return slice(first, stop) if stop - first == len(rows) else rows

    def _checked(self, nudge: Nudge) -> Floats:
        info = self._canvas.backbone.info
        if not 0 <= nudge.layer <= info.depth or nudge.vector.shape != (info.width,):
            raise DecodeError(
                f"a nudge of shape {nudge.vector.shape} after layer {nudge.layer} does not fit a model of "
                f"width {info.width} with {info.depth} layers"
            )
        return nudge.vector.astype(np.float32)
