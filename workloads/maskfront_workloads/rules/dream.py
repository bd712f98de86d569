"""Dream's sampler: the best positions under a linear time schedule, without blocks (DreamLM/Dream)."""

import numpy as np

from maskfront.methods import (
    Canvas,
    Choice,
    Chosen,
    Filter,
    Look,
    Move,
    Needs,
    Range,
    Readout,
    Rule,
    parameter,
)
from maskfront_workloads.rules.ordering import SIGNALS, Score, score
from maskfront_workloads.rules.quota import step_budgets

_FINAL_TIME = 0.001


def _is_sampled(chosen: Chosen) -> bool:
    return chosen["temperature"] > 0


class Dream(Rule):
    steps: int | None = parameter(None, "steps in all; by default, the length", search=step_budgets, ge=1)
    order: Score = parameter(
        "entropy", "what ranks the positions", search=Choice("confidence", "margin", "entropy")
    )
    order_temperature: float = parameter(
        0.0,
        "above 0, positions are drawn by their scores",
        search=lambda chosen: Range(0, 1) if _is_sampled(chosen) else Choice(0.0),
        ge=0,
    )
    top_p: float = parameter(
        1.0,
        "the probability mass kept, for proposals and scores",
        search=lambda chosen: Range(0.8, 1) if _is_sampled(chosen) else Choice(1.0),
        gt=0,
        le=1,
    )
    top_k: int | None = parameter(None, "the number of tokens kept, after `top_p`", ge=1)

    @property
    def needs(self) -> Needs:
        return Needs(blocks=False, randomness=self.order_temperature > 0)

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.masked, SIGNALS[self.order], filter=Filter(self.top_p, self.top_k))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        steps = self.steps or canvas.length
        if canvas.steps >= steps - 1:
            return Move(canvas.masked)
        # The authors count in float32, which matters when the product is close to a whole number.
        now, then = (np.float32(1 - (1 - _FINAL_TIME) / steps * k) for k in (canvas.steps, canvas.steps + 1))
        count = int(np.float32(len(canvas.masked)) * (1 - then / now))
        scores = score(seen, self.order)
        if self.order_temperature:  # The top of Gumbel-perturbed scores is a draw without replacement.
            scores = scores / self.order_temperature + canvas.rng.gumbel(size=len(scores))
        return Move(seen.ranked(canvas.masked, scores)[:count], hold=True)
