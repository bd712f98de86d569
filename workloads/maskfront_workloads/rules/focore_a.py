"""Under FoCore, commit a burst of tokens once a block, when the text has settled (arXiv:2605.01373)."""

import numpy as np

from maskfront.methods import Canvas, Move, Needs, Positions, Range, Readout, Rule, parameter
from maskfront_workloads.guidance.focore import visible
from maskfront_workloads.rules.quota import quota, step_budgets


class FoCoreA(Rule):
    steps: int | None = parameter(
        None, "steps in all without extra commits; by default, the length", search=step_budgets, ge=1
    )
    tau: float = parameter(
        0.01,
        "the burst comes when the visible tokens' mean instability is below this",
        search=Range(1e-4, 0.2, "log"),
        legacy_default=0.02,
        ge=0,
    )
    extra: int = parameter(10, "the extra commits of a burst", search=Range(1, 16), legacy_default=4, ge=0)
    radius: int | None = parameter(
        None,
        "how far an extra commit may be from a regular one",
        search=lambda chosen: Range(min(2, chosen["block"]), chosen["block"]),
        legacy_default=8,
        legacy_only=True,
        ge=1,
    )
    c_min: float | None = parameter(
        None,
        "the confidence that an extra commit needs",
        search=Range(0, 0.95),
        legacy_default=0.8,
        legacy_only=True,
        ge=0,
    )

    mechanisms = ("calm_steps", "extra_commits")
    _has_burst: bool = False

    @property
    def needs(self) -> Needs:
        return Needs(shared="instability")

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.tau and self.extra else ()

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        regular, rest = np.split(seen.ranked(canvas.masked), [max(1, quota(canvas, self.steps))])
        self._has_burst &= canvas.step > 0
        if self.radius is None or self.c_min is None:
            is_due = not self._has_burst and self._is_calm(canvas, visible(canvas))
        else:  # The legacy form tests the masks at every step, and adds only confident neighbours.
            is_due = self._is_calm(canvas, canvas.masked)
            is_near = (np.abs(rest[:, None] - regular) <= self.radius).any(1)
            rest = rest[is_near & (seen.confidence[rest] >= self.c_min)]
        if not is_due:
            return Move(regular)
        self._has_burst, extra = True, rest[: self.extra]
        canvas.count("calm_steps")
        canvas.count("extra_commits", len(extra))
        return Move(np.concatenate([regular, extra]))

    def _is_calm(self, canvas: Canvas, positions: Positions) -> bool:
        instability = canvas.shared.get("instability")
        return instability is not None and instability[positions].mean() < self.tau
