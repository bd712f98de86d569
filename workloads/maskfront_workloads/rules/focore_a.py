"""Under FoCore, commit more nearby tokens once the masks have stopped changing (arXiv:2605.01373)."""

import numpy as np

from maskfront.methods import Canvas, Move, Needs, Range, Readout, Rule, parameter
from maskfront_workloads.rules.quota import quota, step_budgets


class FoCoreA(Rule):
    steps: int | None = parameter(
        None, "steps in all without extra commits; by default, the length", search=step_budgets, ge=1
    )
    tau: float = parameter(
        0.02,
        "a step makes extra commits if the masks' mean instability is below this",
        search=Range(1e-4, 0.2, "log"),
        ge=0,
    )
    extra: int = parameter(4, "the most extra commits in a step", search=Range(1, 16), ge=0)
    radius: int = parameter(
        8,
        "how far an extra commit may be from a regular one",
        search=lambda chosen: Range(min(2, chosen["block"]), chosen["block"]),
        ge=1,
    )
    c_min: float = parameter(0.8, "the confidence that an extra commit needs", search=Range(0, 0.95), ge=0)

    mechanisms = ("calm_steps", "extra_commits")

    @property
    def needs(self) -> Needs:
        return Needs(shared="instability")

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.tau and self.extra else ()

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        regular, rest = np.split(seen.ranked(canvas.masked), [max(1, quota(canvas, self.steps))])
        instability = canvas.shared.get("instability")
        if instability is None or instability[canvas.masked].mean() >= self.tau:
            return Move(regular)
        is_near = (np.abs(rest[:, None] - regular) <= self.radius).any(1)
        extra = rest[is_near & (seen.confidence[rest] >= self.c_min)][: self.extra]
        canvas.count("calm_steps")
        canvas.count("extra_commits", len(extra))
        return Move(np.concatenate([regular, extra]))
