"""A look, spelt out for the batcher: which passes must have run, and how their logits are to be read."""

import hashlib
import marshal
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from maskfront.backbones.feed import Activations, Feed, Past
from maskfront.methods import Filter, Look, Positions

if TYPE_CHECKING:
    from maskfront.backbones.backbone import Backbone

_PLAIN = frozenset({bytes, str, int, float, bool, type(None)})


def digest(*parts: Any) -> bytes:
    plain = [part if type(part) in _PLAIN else _spelt(part) for part in parts]
    # From version 3 on, marshal's output depends on which of its objects are shared.
    return hashlib.blake2b(marshal.dumps(plain, 2), digest_size=16).digest()


def _spelt(part: Any) -> bytes | str:
    return part.tobytes() if isinstance(part, np.ndarray) else repr(part)


@dataclass(eq=False)
class Pass:
    """One run of the backbone over one sequence. It runs only if a query that needs it misses the memo."""

    feed: Feed
    fed: slice
    """The part of the sequence that is fed, without dropped masks. The rest comes from the cache."""
    size: int
    """The length of the whole sequence, without an appendix."""
    shifted: bool
    """Row i - 1 of the output predicts position i."""
    filler: "Pass | None" = None
    """The pass that fills the cache."""
    output: Activations | None = None
    kept: Positions | None = None
    """If masks after the block are dropped, the positions that are left."""

    @cached_property
    def key(self) -> bytes:
        """A hash of all that enters the pass."""
        return digest(*self.inputs(), self.size, self.filler and self.filler.key)

    def inputs(self) -> tuple[Any, ...]:
        feed = self.feed
        edits = (*(feed.embeddings or [None]), *(feed.nudge or [None]))
        return feed.ids, feed.positions, feed.allowed, *edits, feed.time

    def next_to_run(self) -> "Pass | None":
        if self.output is not None:
            return None
        filler = self.filler  # If the memo served it, it has no output, or one without keys and values.
        return filler if filler and not (filler.output and filler.output.kv) else self

    def full_feed(self, backbone: "Backbone") -> Feed:
        """What to run now: the feed, with its cache."""
        if not (self.filler and self.filler.output):
            return self.feed
        outside = (slice(0, self.fed.start), slice(self.fed.stop, self.filler.fed.stop))
        spans = tuple(span for span in outside if span.stop > span.start)
        return replace(self.feed, past=Past(self.filler.output.kv, spans, positions=self.kept))

    def finish(self, feed: Feed, output: Activations) -> None:
        """Take the result of running `full_feed`."""
        self.output = output

    @property
    def keys(self) -> int:
        """How many tokens its rows attend to."""
        return len(self.feed.ids) + (
            self.filler.fed.stop - (self.fed.stop - self.fed.start) if self.filler else 0
        )

    def covers(self, rows: Positions) -> bool:
        """Whether the output predicts these rows of the sequence."""
        sources = np.maximum(rows - self.shifted, 0)
        if not ((sources >= self.fed.start) & (sources < self.fed.stop)).all():
            return False
        return self.kept is None or bool((self.kept[sources] == sources).all())

    def key_positions(self) -> Positions | None:
        """The rows of the sequence, and of its appendix, that the pass attends to. None if it is all."""
        return None if self.kept is None else np.concatenate([self.kept, self._appendix_rows()])

    def _appendix_rows(self) -> Positions:
        return self.size + np.arange(len(self.feed.ids) - (self.fed.stop - self.fed.start))

    def feed_rows(self, rows: Positions) -> Positions:
        """The rows of the output that predict these rows of the sequence."""
        if self.shifted:
            rows = np.maximum(rows - 1, 0)
        if self.fed.stop < self.size:
            rows = np.where(rows >= self.size, rows - (self.size - self.fed.stop), rows)
        return rows - self.fed.start


@dataclass(frozen=True)
class Mix:
    """The logits l + omega * (l - l') of a pass and its contrast."""

    main: Pass
    contrast: Pass | None = None
    omega: float = 0.0

    @property
    def passes(self) -> tuple[Pass, ...]:
        return (self.main, self.contrast) if self.contrast else (self.main,)

    @property
    def key(self) -> bytes:
        return digest(self.main.key, self.contrast.key, self.omega) if self.contrast else self.main.key


@dataclass(frozen=True)
class Sampling:
    """How logits become a distribution and a proposal. Queries that agree on it are reduced together."""

    temperature: float = 0.0
    filter: Filter | None = None
    banned: tuple[int, ...] = ()
    deferred: tuple[int, ...] = ()
    top_p: float = 1.0
    """Cuts what is sampled, after the filter. Unlike the filter, it leaves every score as it is."""
    divisor: float = 1.0
    """The look's own temperature, which comes before all the rest."""

    @cached_property
    def key(self) -> str:
        return repr(self)


@dataclass(eq=False)
class Query:
    look: Look
    mix: Mix
    sampling: Sampling
    standing: NDArray[np.int64]
    """For each row of the sequence and the appendix, the token that stands at its position."""
    previous: Mix | None = None
    """The step before, for `drift` and `js_drift`."""
    uniforms: NDArray[np.float64] | None = None
    """A draw for each row, above temperature 0."""
    guesses: tuple[Pass, ...] = ()
    """Passes over canvases that may come next. They run beside this query's, and are read only if they do."""

    @property
    def passes(self) -> tuple[Pass, ...]:
        return self.mix.passes + (self.previous.passes if self.previous else ())

    @cached_property
    def key(self) -> bytes | None:
        """What the memo knows it by. None for samples, which never recur, and for outputs on the device."""
        look = self.look
        if self.uniforms is not None or look.hidden_layers or look.is_self_conditioned:
            return None
        before = look.compares_steps and (self.previous.key if self.previous else "first step")
        extras = (look.top_k, look.js_top_k, look.attention_layers, "log_total" in look.signals)
        drifts = "drift" in look.signals
        return digest(self.mix.key, before, drifts, *extras, look.candidates, self.sampling.key)
