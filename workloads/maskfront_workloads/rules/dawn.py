"""Read dependencies from attention, and never commit two coupled, doubtful positions (arXiv:2602.06953)."""

import numpy as np
from numpy.typing import NDArray

from maskfront.methods import MASKING, Canvas, Chosen, Look, Move, Needs, Range, Readout, parameter
from maskfront_workloads.rules.attention import AttentionRule


def _below_tau_high(chosen: Chosen) -> Range:
    return Range(min(0.5, chosen["tau_high"]), min(0.9, chosen["tau_high"]))


def independent_set(linked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of candidates in order of merit, keep each that is not linked, either way, to one kept before it."""
    kept = np.zeros(len(linked), bool)
    for candidate, links in enumerate(linked | linked.T):
        kept[candidate] = not (links & kept).any()
    return kept


class Dawn(AttentionRule):
    tau_edge: float = parameter(
        0.07,
        "the attention from which a position depends on another",
        search=Range(0.02, 0.3, "log"),
        family_defaults={"dream": 0.1},
        gt=0,
    )
    tau_high: float = parameter(
        0.9, "the confidence that commits a mask, or makes a token an anchor", search=Range(0.85, 0.99), ge=0
    )
    tau_induce: float = parameter(
        0.7,
        "the confidence that commits a position which depends on an anchor",
        search=_below_tau_high,
        family_defaults={"dream": 0.75},
        ge=0,
    )
    tau_low: float = parameter(
        0.7,
        "the confidence that commits a position which is coupled to no other",
        search=_below_tau_high,
        family_defaults={"dream": 0.8},
        ge=0,
    )
    cautious: bool = parameter(False, "a candidate waits if it depends on any safe or induced commit")

    mechanisms = ("induced_commits", "independent_commits", "blocked", "conflicts")

    @property
    def needs(self) -> Needs:
        return Needs(reach="everywhere", internals=True, paradigms=MASKING)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        induces, relaxes = self.tau_induce < self.tau_high, self.tau_low < self.tau_high
        return ("induced_commits",) * induces + ("independent_commits", "blocked", "conflicts") * relaxes

    def look(self, canvas: Canvas) -> Look:
        return Look(np.arange(canvas.view.start, canvas.block_end), ("peak",), attention_layers=self.layers)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        masked = seen.ranked(canvas.masked)
        confidence = seen.confidence[masked]
        depends = self.cleaned(canvas, seen.attention, masked) >= self.tau_edge
        visible = canvas.visible_in(np.arange(canvas.view.start, canvas.block_end))
        anchors = visible[seen.peak[visible] >= self.tau_high]

        safe = confidence >= self.tau_high
        induced = depends[:, anchors].any(1) & (confidence >= self.tau_induce)
        doubtful = ~(safe | induced) & (confidence >= self.tau_low)
        # The authors' code waits only for commits that are both safe and induced.
        blocked = depends[:, masked[safe | induced if self.cautious else safe & induced]].any(1)
        candidates = doubtful & ~blocked
        independent = independent_set(depends[candidates][:, masked[candidates]])

        canvas.count("induced_commits", (induced & ~safe).sum())
        canvas.count("independent_commits", independent.sum())
        canvas.count("blocked", (doubtful & blocked).sum())
        canvas.count("conflicts", (~independent).sum())
        return Move(np.union1d(masked[safe | induced], masked[candidates][independent]))
