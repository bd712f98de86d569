"""One step of Learn2PD: the quota, whatever else the filter accepts, and the end-of-text cut."""

import numpy as np

from maskfront.methods import (
    Canvas,
    Choice,
    FittedRule,
    Look,
    Move,
    Needs,
    Part,
    Positions,
    Range,
    Readout,
    parameter,
)
from maskfront_workloads.rules.learn2pd.network import scores, trained_block
from maskfront_workloads.rules.quota import quota

KIND = "learn2pd"


class Learn2PD(FittedRule):
    mechanisms = ("accepted", "cuts")

    theta: float = parameter(
        0.96,
        "the filter's output above which a position is accepted",
        search=Range(0.8, 0.995, "logit"),
        ge=0,
    )
    steps: int | None = parameter(
        None, "steps of the quota that is committed in any case; by default one position a step", ge=1
    )
    eos_cut: bool = parameter(
        False, "drop everything after a predicted end of the text", search=Choice(False, True)
    )

    @property
    def needs(self) -> Needs:
        return Needs(reach="later" if self.eos_cut else "block", part=KIND)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.eos_cut else ("accepted",)

    def objection(self, length: int, block: int, part: Part | None) -> str | None:
        if part is None or block <= (trained := trained_block(part.tensors)):
            return None
        return (
            f"this Learn2PD filter was trained for blocks of {trained}, and cannot read one of {block}. "
            f"Set `block` to {trained} or less, or fit a wider filter."
        )

    def look(self, canvas: Canvas) -> Look:
        later = canvas.generated[canvas.generated > canvas.block[-1]] if self.eos_cut else canvas.block[:0]
        return Look(np.concatenate([canvas.block, canvas.masks_in(later)]), ("peak",))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        assert canvas.part is not None, "the engine admits no request without its part"
        final = scores(canvas.part.tensors, seen.peak[canvas.block]) > self.theta
        accepted = canvas.masked[final[canvas.masked - canvas.block[0]]]
        canvas.count("accepted", len(accepted))
        commit = np.union1d(accepted, seen.ranked(canvas.masked)[: quota(canvas, self.steps)])
        return Move(commit, cut=self._cut(canvas, seen, accepted) if self.eos_cut else None)

    def _cut(self, canvas: Canvas, seen: Readout, accepted: Positions) -> int | None:
        ends = accepted[canvas.is_end(seen.token[accepted])]
        if not len(ends):
            masks = canvas.masks_in(canvas.generated)
            ends = seen.ranked(masks[canvas.is_end(seen.token[masks])])
        if not len(ends) or ends[0] + 1 == canvas.end:
            return None
        canvas.count("cuts")
        return int(ends[0]) + 1
