"""Favour a token that keeps being proposed (CreditDecoding; arXiv:2510.06133)."""

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import Canvas, Chosen, Look, Move, Positions, Range, Readout, Rule, parameter

_MORE_SLOTS = 4
"""Looks with as many candidates are read together, so the lists grow by several at a time."""


def _gives_credit(chosen: Chosen) -> bool:
    return chosen["alpha"] > 0


class Credit(Rule):
    """Adds alpha * ln(1 + credit) to a token's logit. Only a position's past proposals have any credit."""

    tau: float = parameter(
        0.9, "the confidence, with credit, that commits a position", search=Range(0.5, 0.995), ge=0
    )
    alpha: float = parameter(0.7, "the weight of the credit", search=Range(0, 1.5), ge=0, le=100)
    beta: float = parameter(
        0.8, "the share of credit that outlasts a step", search=Range(0, 0.95), when=_gives_credit, ge=0, lt=1
    )
    gamma: float = parameter(
        0.2,
        "a proposal earns its probability to this power",
        search=Range(0.1, 1),
        when=_gives_credit,
        ge=0,
    )

    edition = 2
    mechanisms = ("credited_commits",)
    _tokens: NDArray[np.int64]
    """[positions, slots]: the past proposals, and -1 in the free slots."""
    _credit: NDArray[np.float64]

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.alpha else ()

    def look(self, canvas: Canvas) -> Look:
        if canvas.step == 0:
            self._tokens, self._credit = (
                np.empty((len(canvas.ids), 0), np.int64),
                np.empty((len(canvas.ids), 0)),
            )
        if not (self._tokens[canvas.masked] < 0).any(1).all():
            wider = ((0, 0), (0, _MORE_SLOTS))
            self._tokens, self._credit = (
                np.pad(self._tokens, wider, constant_values=-1),
                np.pad(self._credit, wider),
            )
        return Look(canvas.masked, ("peak",), candidates=self._tokens.copy())

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        rows = canvas.masked
        probabilities = self._give_credit(rows, seen)
        boosted = probabilities * (1 + self._credit[rows]) ** self.alpha
        total = 1 + (boosted - probabilities).sum(1)
        # Where the most probable token was drawn, the best with credit replaces it. Other samples stand,
        # and so does a deferred end token, whose probability reads 0.
        tokens = np.where(
            (seen.token[rows] == seen.best[rows]) & (seen.peak[rows] > 0),
            self._tokens[rows, boosted.argmax(1)],
            seen.token[rows],
        )
        own = (boosted * (self._tokens[rows] == tokens[:, None])).sum(1)
        confidence = (np.maximum(own, seen.confidence[rows]) / total).astype(np.float32)
        chosen = np.flatnonzero(confidence >= self.tau)
        canvas.count("credited_commits", (seen.confidence[rows[chosen]] < self.tau).sum())
        if not len(chosen):
            canvas.count("fallbacks")
            chosen = confidence.argmax(keepdims=True)
        return Move(rows[chosen], tokens=tokens[chosen])

    def _give_credit(self, rows: Positions, seen: Readout) -> NDArray[np.float64]:
        """Decay all credit, reward the top tokens, and return the probability of each slot's token."""
        tokens, best, peak = self._tokens[rows], seen.best[rows], seen.peak[rows]
        slots = ((tokens == best[:, None]) | (tokens < 0)).argmax(1)
        self._tokens[rows, slots] = best
        self._credit *= self.beta
        self._credit[rows, slots] += peak**self.gamma
        probabilities = np.where(tokens < 0, 0, seen.candidate_probabilities[rows].astype(np.float64))
        probabilities[np.arange(len(rows)), slots] = peak
        return probabilities
