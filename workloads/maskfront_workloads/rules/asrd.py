"""Stable tokens become anchors, which guide the masks and stress-test the other tokens (arXiv:2606.16847)."""

import math
from collections import deque
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import (
    Canvas,
    Choice,
    Chosen,
    Floats,
    Look,
    Move,
    Needs,
    Positions,
    Range,
    Readout,
    Rule,
    parameter,
)

Probe = Literal["orthogonal", "parallel", "random"]


def probe_directions(probe: Probe, centroid: Floats, tokens: Floats, rng: np.random.Generator) -> Floats:
    """The centroid's part across or along each token's embedding, or noise as long as the part across."""
    squares = np.maximum((tokens * tokens).sum(1), np.finfo(np.float32).tiny)
    along = (tokens @ centroid / squares)[:, None] * tokens
    across = centroid - along
    if probe == "random":
        noise = rng.standard_normal(tokens.shape, np.float32)
        return noise * (np.linalg.norm(across, axis=1) / np.linalg.norm(noise, axis=1))[:, None]
    return across if probe == "orthogonal" else along


def _revokes(chosen: Chosen) -> bool:
    return chosen["verify"] and chosen["rho"] > 0


class Asrd(Rule):
    """A generated position is masked, pending (committed but revocable) or final."""

    tau: float = parameter(0.7, "the confidence that drafts a position", search=Range(0.4, 0.95), ge=0)
    k: int = parameter(2, "the steps in a row on top that make a token an anchor", search=Range(1, 4), ge=1)
    cache_size: int = parameter(
        16, "how many of the latest anchors are kept", search=Range(4, 64, "log"), ge=1
    )
    guide: bool = parameter(True, "mix the anchors' centroid into the masks")
    gamma_max: float = parameter(
        0.2,
        "with `guide`, the centroid's share in a mask of the highest entropy",
        search=Range(0, 0.8),
        when=lambda chosen: chosen["guide"],
        ge=0,
        le=1,
    )
    verify: bool = parameter(True, "probe the pending tokens, and revoke those that give way")
    rho: int = parameter(
        2,
        "with `verify`, the most times that one position is revoked",
        search=Range(0, 4),
        when=lambda chosen: chosen["verify"],
        ge=0,
    )
    beta: float = parameter(0.2, "the strength of the probe", search=Range(0, 2), when=_revokes, ge=0)
    probe: Probe = parameter(
        "orthogonal", "the probe's direction; `parallel` and `random` are ablations", when=_revokes
    )
    max_draft: int | None = parameter(
        None,
        "the most positions drafted in a step, the most confident; null for no limit",
        search=Choice(None, 2, 4, 8, 16),
        ge=1,
    )

    mechanisms = ("promoted", "guided_masks", "revoked")
    _anchors: deque[int]
    _pending: Positions
    _best: NDArray[np.int64]
    _streak: NDArray[np.int64]
    _revocations: NDArray[np.int64]
    _entropy: Floats

    @property
    def needs(self) -> Needs:
        return Needs(internals=True, randomness=self._verifies and self.probe == "random")

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return ("promoted",) + ("guided_masks",) * self._guides + ("revoked",) * self._verifies

    @property
    def _guides(self) -> bool:
        return self.guide and self.gamma_max > 0

    @property
    def _verifies(self) -> bool:
        return self.verify and self.rho > 0

    def start(self, canvas: Canvas) -> None:
        size = len(canvas.ids)
        self._anchors, self._pending = deque(maxlen=self.cache_size), canvas.block[:0]
        self._best, self._entropy = np.full(size, -1), np.zeros(size, np.float32)
        self._streak, self._revocations = np.zeros(size, np.int64), np.zeros(size, np.int64)

    def settled(self, canvas: Canvas) -> int:
        return int(self._pending[0]) if self._verifies and len(self._pending) else canvas.end

    def look(self, canvas: Canvas) -> Look:
        return Look(self._undecided(canvas), ("peak", "entropy"), embeddings=self._edits(canvas))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        rows, pending, streak = self._undecided(canvas), self._pending, self._streak
        streak[rows] = np.where(seen.best[rows] == self._best[rows], streak[rows] + 1, 1)
        self._best[rows], self._entropy[rows] = seen.best[rows], seen.entropy[rows]

        was_probed = self._verifies and bool(self._anchors)
        revoke = pending[(seen.best[pending] != canvas.ids[pending]) & was_probed]
        streak[revoke] = 0
        self._revocations[revoke] += 1

        draft = canvas.masked[seen.confidence[canvas.masked] >= self.tau]
        if self.max_draft:
            draft = seen.ranked(draft)[: self.max_draft]
        if not len(draft):  # The engine's fallback would not become pending.
            canvas.count("fallbacks")
            draft = seen.ranked(canvas.masked)[:1]

        pending = np.union1d(np.setdiff1d(pending, revoke, assume_unique=True), draft)
        tokens = np.where(canvas.ids == canvas.mask_id, seen.token, canvas.ids)[pending]
        promoted = (tokens == seen.best[pending]) & (streak[pending] >= self.k)
        self._anchors.extend(tokens[promoted].tolist())
        block_ends = len(draft) == len(canvas.masks_in(canvas.block)) and not len(revoke)
        self._pending = pending[~(promoted | (self._revocations[pending] >= self.rho) | block_ends)]

        canvas.count("promoted", promoted.sum())
        canvas.count("revoked", len(revoke))
        return Move(draft, revoke)

    def _undecided(self, canvas: Canvas) -> Positions:
        return np.union1d(canvas.masks_in(canvas.block), self._pending)

    def _edits(self, canvas: Canvas) -> tuple[Positions, Floats] | None:
        masks = canvas.masked[(self._entropy[canvas.masked] > 0) & self._guides]
        probed = self._pending if self._verifies and self.beta else masks[:0]
        edited = np.concatenate([masks, probed])
        if not (self._anchors and len(edited)):
            return None
        table = canvas.backbone.embed(np.concatenate([list(self._anchors), canvas.ids[edited]]))
        anchors, mask_vectors, tokens = np.split(table, np.cumsum([len(self._anchors), len(masks)]))
        centroid = anchors.mean(0)
        share = self.gamma_max * self._entropy[masks, None] / math.log(canvas.backbone.info.vocab_size)
        guided = (1 - share) * mask_vectors + share * centroid
        pushed = tokens + self.beta * probe_directions(self.probe, centroid, tokens, canvas.rng)
        canvas.count("guided_masks", len(masks))
        return edited, np.concatenate([guided, pushed])
