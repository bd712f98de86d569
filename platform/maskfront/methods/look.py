"""A rule asks for a `Look` at the model, and gets a `Readout`: logits reduced on the device to NumPy rows."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]
"""Indexes into the whole sequence, prompt included."""
Floats = NDArray[np.float32]
Signal = Literal["peak", "margin", "gap", "entropy", "held", "drift", "log_total", "expected_embeddings"]


@dataclass(frozen=True)
class Appendix:
    """Extra tokens after the sequence, which see each other and which the sequence does not see.

    With a sequence of n tokens they are read as rows n, n + 1, ...
    """

    ids: NDArray[np.int64]
    positions: Positions
    sees: NDArray[np.bool_]
    """[extra tokens, n]: which tokens of the sequence each may attend to."""


@dataclass(frozen=True)
class Nudge:
    """A vector added to the residual stream of every generated position, after `layer` layers."""

    layer: int
    vector: Floats


@dataclass(frozen=True)
class Filter:
    """Propose and score under the tempered distribution, cut by top-p and then top-k."""

    top_p: float = 1.0
    top_k: int | None = None


@dataclass(frozen=True)
class Look:
    rows: Positions
    """Where the head runs. Every row gets a `token` and a `confidence`."""
    signals: tuple[Signal, ...] = ()
    top_k: int = 0
    """Also read this many most probable tokens."""
    attention_layers: int = 0
    """Also read the attention weights, averaged over the heads of this many last layers."""
    hidden_layers: int = 0
    """Also read this many last states of the residual stream."""
    embeddings: tuple[Positions, Floats] | None = None
    """Feed these vectors at these positions, in place of the tokens' embeddings."""
    appendix: Appendix | None = None
    nudge: Nudge | None = None
    filter: Filter | None = None
    contrast: tuple[Positions, float] | None = None
    time: float | None = None
    """The time of the diffusion, from 1 down to above 0, for a model that takes it, as SEDD does.

    By default it is the time that the sequence's share of masks implies.
    """
    temperature: float = 1.0
    """Divides the logits before anything is read from them. The recipe's applies on top, to samples alone."""
    tokens: NDArray[np.int64] | None = None
    """On a block model, feed these in place of `canvas.view`. They may run on past the canvas."""
    causal: bool = False
    """Where `info.predicts_next`, predict each row from the tokens before it alone."""
    conditioning: Any = None
    """For a `uniform` model, the `expected_embeddings` of the step before."""
    final_norm: bool = False
    """Read the last of `hidden_layers` after the model's final norm, as the output head gets it."""
    js_top_k: int = 0
    """Also read `js_drift`, over this many most probable tokens."""
    candidates: NDArray[np.int64] | None = None
    """[positions, n]: also read the probabilities of these tokens, as `candidate_probabilities`."""

    @property
    def is_self_conditioned(self) -> bool:
        return self.conditioning is not None or "expected_embeddings" in self.signals

    @property
    def compares_steps(self) -> bool:
        return bool(self.js_top_k) or "drift" in self.signals

    def against(self, hidden: Positions, omega: float) -> Self:
        """This look under l + omega * (l - l'), where l' comes from a second pass with `hidden` masked."""
        return replace(self, contrast=(hidden, omega)) if omega and len(hidden) else self


class Readout:
    """Arrays indexed by position. A row that the look did not ask for holds NaN, or -1 for ids."""

    token: NDArray[np.int64]
    """The proposal: the most probable token, or a sample above temperature 0."""
    confidence: Floats
    """The probability of the proposal."""
    peak: Floats
    """The largest probability. At temperature 0 it equals the confidence."""
    best: NDArray[np.int64]
    """The most probable token. It comes with `peak`."""
    margin: Floats
    """The largest probability minus the second."""
    gap: Floats
    """The largest logit minus the second."""
    entropy: Floats
    """In nats."""
    held: Floats
    """The probability of the token that stands at the row's position."""
    drift: Floats
    """KL divergence from the step before. Infinite at the first step, or if a cache left these rows unfed."""
    log_total: Floats
    """The log of the sum of e^logit over the allowed tokens. It has a meaning where `info.scores` is set."""
    js_drift: Floats
    """The Jensen-Shannon sum against the last look that asked for it, over this step's top tokens alone.

    Nothing is renormalised. It is NaN at the first step, or if a cache left these rows unfed.
    """
    candidate_probabilities: Floats
    top_ids: NDArray[np.int64]
    top_probabilities: Floats
    attention: Floats
    """[query, key], after the softmax. It is not shifted on Dream. Queries outside `canvas.view` hold 0."""
    hidden: Any
    """A torch tensor [layers, positions, width] on the backbone's device, shifted as the logits are."""
    expected_embeddings: Any
    """A torch tensor [rows of the look, width]: the mean embedding under each row's distribution."""

    def __init__(self, **arrays: Any) -> None:
        self.__dict__.update(arrays)

    def ranked(self, positions: Positions, score: NDArray[Any] | None = None) -> Positions:
        """`positions` by falling score, the confidence by default. Ties go to the leftmost."""
        values = (self.confidence if score is None else score)[positions]
        return positions[np.lexsort((positions, -values))]
