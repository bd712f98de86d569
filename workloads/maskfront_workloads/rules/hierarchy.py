"""Let each run of masks advance by itself (hierarchy decoding; dInfer, arXiv:2510.08666)."""

import numpy as np

from maskfront.methods import Canvas, Choice, Look, Move, Needs, Positions, Range, Readout, Rule, parameter


class Hierarchy(Rule):
    tau: float = parameter(0.9, "a confidence above this commits a position", search=Range(0.7, 0.99), ge=0)
    tau_low: float = parameter(
        0.4,
        "the best position of each run of masks is committed above this",
        search=lambda chosen: Range(min(0.3, chosen["tau"]), chosen["tau"]),
        ge=0,
    )
    tau_remask: float = parameter(
        0.0,
        "a token of the block is reopened if its position's top probability is below this",
        search=Choice(0.0, 0.3, 0.35),
        ge=0,
        le=1,
    )

    edition = 2
    mechanisms = ("run_commits", "revoked")

    @property
    def needs(self) -> Needs:
        return Needs(rewrites=self.tau_remask > 0)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return ("run_commits",) * (self.tau_low < self.tau) + ("revoked",) * (self.tau_remask > 0)

    def settled(self, canvas: Canvas) -> int:
        return int(canvas.block[0]) if self.tau_remask and len(canvas.masked) else canvas.end

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.block, ("peak",)) if self.tau_remask else Look(canvas.masked)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        doubted = canvas.visible_in(canvas.block) if self.tau_remask else canvas.block[:0]
        doubted = doubted[seen.peak[doubted] < self.tau_remask] if len(doubted) else doubted
        undecided = np.union1d(canvas.masked, doubted)
        ranked = seen.ranked(undecided)
        is_sure = seen.confidence[ranked] > self.tau
        is_chosen = is_sure | (_leads_its_run(ranked, undecided) & (seen.confidence[ranked] > self.tau_low))
        canvas.count("run_commits", (is_chosen & ~is_sure)[1:].sum())
        lacking = len(doubted) + 1 - is_chosen.sum()  # A step gains at least one token.
        is_chosen[np.flatnonzero(~is_chosen)[: max(lacking, 0)]] = True
        revoke = np.setdiff1d(doubted, ranked[is_chosen], assume_unique=True)
        canvas.count("revoked", len(revoke))
        return Move(ranked[is_chosen], revoke)


def _leads_its_run(ranked: Positions, in_order: Positions) -> np.ndarray:
    """For each ranked position, whether it is the first in rank of its run of adjacent ones."""
    runs = ranked - in_order.searchsorted(ranked)
    leads = np.zeros(len(ranked), bool)
    leads[np.unique(runs, return_index=True)[1]] = True
    return leads
