"""Draft with a loose threshold, and in the same pass re-check with a strict one (WINO, arXiv:2507.18578)."""

import numpy as np

from maskfront.methods import Appendix, Canvas, Look, Move, Needs, Positions, Range, Readout, Rule, parameter

_DRAFT_SHARE, _LOWEST_CAP, _HIGHEST_CAP = 0.7, 5, 20


def shadow_block(canvas: Canvas) -> Appendix:
    """A mask at each position of the block, which sees every token but the one that stands there."""
    block = canvas.block
    return Appendix(np.full(len(block), canvas.mask_id), block, np.arange(len(canvas.ids)) != block[:, None])


class Wino(Rule):
    tau: float = parameter(0.6, "the confidence that a draft must exceed", search=Range(0.4, 0.9), ge=0)
    tau_verify: float = parameter(
        0.9, "a token is revoked if its shadow gives it less than this", search=Range(0.5, 0.99), ge=0
    )

    mechanisms = ("revoked",)
    _drafted_before: int = 0

    @property
    def needs(self) -> Needs:
        return Needs(internals=True, unshifted=True)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.tau_verify else ()

    def settled(self, canvas: Canvas) -> int:
        return int(canvas.block[0]) if self.tau_verify and len(canvas.masked) else canvas.end

    def look(self, canvas: Canvas) -> Look:
        revocable = self._revocable(canvas)
        if not len(revocable):  # No real token sees the shadow, so leaving it out changes only the cost.
            return Look(canvas.masked)
        rows = np.concatenate([canvas.masked, _shadow_rows(canvas, revocable)])
        return Look(rows, ("held",), appendix=shadow_block(canvas))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        ranked = seen.ranked(canvas.masked)
        cap = min(max(int(_DRAFT_SHARE * len(ranked)), _LOWEST_CAP), _HIGHEST_CAP)
        draft = ranked[seen.confidence[ranked] > self.tau][:cap]
        revocable, revoke = self._revocable(canvas), draft[:0]
        if len(draft) > 1 and len(revocable):
            support = seen.held[_shadow_rows(canvas, revocable)]
            failures = int((support < self.tau_verify).sum())
            # Taking back less than the step before gave is what makes the block end.
            revoke = revocable[support.argsort(kind="stable")][: min(failures, self._drafted_before - 1)]
        self._drafted_before = len(draft)
        canvas.count("revoked", len(revoke))
        return Move(draft, revoke)

    def _revocable(self, canvas: Canvas) -> Positions:
        may_revoke = self.tau_verify > 0 and self._drafted_before > 1 and len(canvas.masked) > 1
        return canvas.visible_in(canvas.block) if may_revoke else canvas.block[:0]


def _shadow_rows(canvas: Canvas, positions: Positions) -> Positions:
    return len(canvas.ids) + positions - canvas.block[0]
