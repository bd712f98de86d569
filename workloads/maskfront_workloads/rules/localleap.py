"""Lower the threshold next to very confident positions (LocalLeap, arXiv:2510.07081)."""

import numpy as np

from maskfront.methods import Canvas, Move, Range, Readout, Rule, parameter


class LocalLeap(Rule):
    tau: float = parameter(0.9, "the confidence that makes a mask an anchor", search=Range(0.8, 0.99), ge=0)
    tau_relaxed: float = parameter(
        0.75,
        "the confidence that commits a position near an anchor",
        search=lambda chosen: Range(min(0.5, chosen["tau"]), min(1.0, chosen["tau"])),
        family_defaults={"dream": 0.8},
        ge=0,
    )
    radius: int = parameter(4, "how many positions away still counts as near", search=Range(1, 8), ge=0)

    mechanisms = ("relaxed_commits",)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.radius and self.tau_relaxed < self.tau else ()

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        masked, confidence = canvas.masked, seen.confidence[canvas.masked]
        is_anchor = confidence >= self.tau
        is_near = (np.abs(masked[:, None] - masked[is_anchor]) <= self.radius).any(1)
        relaxed = is_near & ~is_anchor & (confidence >= self.tau_relaxed)
        canvas.count("relaxed_commits", relaxed.sum())
        return Move(masked[is_anchor | relaxed])
