"""Turns one decode's looks into queries: decides what each pass is fed, and counts the work."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.feed import Feed
from maskfront.backbones.info import NO_MASK
from maskfront.backbones.noise import implied_time
from maskfront.engine.query import Mix, Pass, Query, Sampling
from maskfront.engine.request import DecodeError, Work
from maskfront.methods import Canvas, Floats, Look, Nudge, Positions, Recipe

Ids = NDArray[np.int64]
_Identity = tuple[bytes, int, int, int]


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
        self._this_step: dict[_Identity, Pass] = {}
        self._guessed: dict[_Identity, tuple[Ids, Pass]] = {}
        """The passes that ran ahead and may still come, each with its canvas."""
        self._latest: dict[bool, Mix] = {}
        self._previous: dict[bool, Mix] = {}
        """What `js_drift` (True) and `drift` (False) compare with. Only the second may be guided."""
        self._uniforms: np.ndarray | None = None
        self._suffix = recipe.suffix and (recipe.suffix.begin(canvas), canvas.separate_rng())
        self._dropped = canvas.generated[:0]

    @property
    def next_block_is_fed_alike(self) -> bool:
        """Whether a canvas whose block is full would be fed as the present one is."""
        is_last = self._canvas.block_end == self._canvas.end
        return not (is_last or self._suffix or self._recipe.cache != "none" or self._info.has_exact_cache)

    def next_step(self) -> None:
        canvas = self._canvas
        self._previous, self._latest = self._latest, {}
        self._this_step, self._uniforms = {}, None
        if self._guessed:
            shown = canvas.ids != canvas.mask_id
            self._guessed = {
                key: (ids, guess)
                for key, (ids, guess) in self._guessed.items()
                if len(ids) == len(shown) and (ids[shown] == canvas.ids[shown]).all()
            }
        if canvas.step == 0:
            self._fillers = {}
        if canvas.step == 0 and self._suffix:
            (suffix, rng), later = self._suffix, np.arange(canvas.block_end, canvas.end)
            self._dropped = canvas.masks_in(later[~suffix.keep(len(later), rng)])

    def query(self, look: Look) -> Query:
        ids = self._sequence(look)
        standing = np.concatenate([ids, ids[look.appendix.positions]]) if look.appendix else ids.copy()
        asked = look.rows.tolist()
        if asked and not 0 <= min(asked) <= max(asked) < len(standing):
            raise DecodeError(f"a look asked for rows outside the sequence of {len(standing)}")
        fed, computed = self._fed(look, len(ids)), self._work.passes - self._work.skipped
        mix = Mix(self._pass(look, ids, fed, None))
        if look.contrast:
            mix = Mix(mix.main, self._pass(look, ids, fed, look.contrast[0]), look.contrast[1])
        self._work.calls += self._work.passes - self._work.skipped > computed
        drifts, previous = look.compares_steps, None
        if drifts:
            previous, self._latest[bool(look.js_top_k)] = self._previous.get(bool(look.js_top_k)), mix
        if (look.filter, look.temperature) != (self._sampling.filter, self._sampling.divisor):
            self._sampling = replace(self._sampling, filter=look.filter, divisor=look.temperature)
        sampling = self._sampling
        # A causal look may check a draft, and so must not reuse the draws that made it.
        is_drawn = self._uniforms is not None and len(self._uniforms) == len(standing) and not look.causal
        if sampling.temperature and not is_drawn:
            self._uniforms = self._canvas.rng.random(len(standing))
        sorts = (look.filter is not None and look.filter.top_p < 1) + (sampling.top_p < 1)
        reductions = (
            len(look.signals) + bool(look.top_k or look.js_top_k) + bool(sampling.temperature) + 4 * sorts
        )
        reductions += 3 * drifts  # A second softmax and two logarithms.
        self._work.reads += 1
        self._work.head_rows += len(look.rows) * (1 + drifts)
        self._work.signal_rows += len(look.rows) * reductions
        # Under the dual cache, the step before has no logits for a new block.
        previous = previous if previous and previous.main.covers(look.rows) else None
        return Query(look, mix, sampling, standing, previous, self._uniforms)

    def guess(self, query: Query, canvases: Iterable[Ids], most: int) -> tuple[Pass, ...]:
        """The passes of a query's look over up to `most` canvases that have not been guessed before."""
        look, guesses = query.look, list[Pass]()
        has_own_input = look.tokens is not None or look.embeddings is not None or look.causal
        has_own_time = self._info.timed and look.time is not None
        if has_own_input or has_own_time or any(one.feed.keep_kv for one in query.mix.passes):
            return ()  # No later step asks for the same, or the cache that guesses would share is not filled.
        fed = self._fed(look, len(self._canvas.ids))
        for ids in canvases:
            passes = [self._build(look, ids, fed, None)]
            passes += [self._build(look, ids, fed, look.contrast[0])] if look.contrast else []
            new = {key: one for one in passes if (key := _identity(one)) not in self._guessed}
            for key, one in new.items():
                self._guessed[key] = ids, one
                self._count(one)
            guesses += new.values()
            most -= bool(new)
            if not most:
                break
        return tuple(guesses)

    def _sequence(self, look: Look) -> Ids:
        """The tokens that the look is taken of."""
        if look.tokens is not None or look.causal or look.conditioning is not None:
            raise DecodeError(
                "`tokens`, `causal` and `conditioning` are for block models; see `Needs.paradigms`"
            )
        return self._canvas.ids

    def _fed(self, look: Look, size: int) -> slice:
        """The part of the sequence that this step feeds."""
        canvas, cache, asked = self._canvas, self._recipe.cache, look.rows.tolist()
        if self._suffix and any(canvas.block_end <= row < size for row in asked):
            raise DecodeError("a look reaches masks that `suffix` may drop; declare that in `Needs.reach`")
        if cache == "none" or canvas.step == 0:
            return slice(0, size)
        first, stop = int(canvas.block[0]), int(canvas.block[-1]) + 1 if cache == "dual" else size
        frozen = [row for row in asked if row < first or stop <= row < size]
        if frozen or look.attention_layers or look.hidden_layers:
            raise DecodeError(
                f"a look reaches past what the {cache} cache feeds; declare that in `Needs.reach`"
            )
        return slice(max(0, first - (self._info.shifted and first in asked)), stop)

    def _pass(self, look: Look, ids: Ids, fed: slice, hidden: Positions | None) -> Pass:
        """The pass to answer a look with: one of this step, one that was guessed, or a new one."""
        new = self._build(look, ids, fed, hidden)
        key = _identity(new)
        if key not in self._this_step:
            is_guessed = key in self._guessed and not new.feed.keep_kv
            self._this_step[key] = self._guessed.pop(key)[1] if is_guessed else new
            self._work.passes += 1
            self._work.skipped += is_guessed
            if not is_guessed:
                self._count(new)
        if new.feed.keep_kv:
            self._fillers[hidden is not None] = self._this_step[key]
        return self._this_step[key]

    def _build(self, look: Look, ids: Ids, fed: slice, hidden: Positions | None) -> Pass:
        size, kept = len(ids), None
        filler = self._fillers.get(hidden is not None) if self._canvas.step else None
        if filler and filler.size != size:  # The canvas was cut, so the stored positions are wrong.
            filler = None
        fed = fed if filler else slice(0, size)
        if len(self._dropped):
            kept = np.delete(np.arange(size), self._dropped[self._dropped < self._canvas.end])
            fed = slice(fed.start, min(fed.stop, len(kept)))
        positions = np.arange(fed.start, fed.stop) if kept is None else kept[fed]
        feed = self._feed(look, ids, positions, hidden, fills=self._recipe.cache != "none" and not filler)
        return Pass(feed, fed, size, self._info.shifted, filler, kept=kept)

    def _count(self, new: Pass) -> None:
        rows, work, keys = len(new.feed.ids), self._work, new.keys
        work.rows += rows
        work.pairs += rows * keys
        work.watched_pairs += rows * keys * min(new.feed.attention_layers, self._info.depth)

    def _feed(
        self, look: Look, ids: Ids, positions: Positions, hidden: Positions | None, fills: bool
    ) -> Feed:
        canvas, ids = self._canvas, ids.copy()
        if hidden is not None:
            ids[hidden] = canvas.mask_id
        allowed = embeddings = nudge = time = None
        if canvas.backbone.info.timed:
            time = implied_time(ids, canvas.mask_id) if look.time is None else float(look.time)
        ids, real = ids[positions], positions
        if look.embeddings is not None:
            edited, vectors = look.embeddings
            rows = positions.searchsorted(edited)
            kept = positions.take(rows, mode="clip") == edited
            if hidden is not None:
                kept &= ~np.isin(edited, hidden)
            embeddings = (rows[kept], vectors[kept].astype(np.float32)) if kept.any() else None
        if appendix := look.appendix:
            ids, positions = (
                np.concatenate([ids, appendix.ids]),
                np.concatenate([positions, appendix.positions]),
            )
            allowed = np.ones((len(ids), len(ids)), bool)
            allowed[: len(real), len(real) :] = False
            allowed[len(real) :, : len(real)] = appendix.sees[:, real]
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


def _identity(one: Pass) -> _Identity:
    """Passes that agree on this give the same output."""
    return one.key, one.feed.attention_layers, one.feed.hidden_layers, id(one.feed.conditioning)
