"""Plain decoding: a fixed number of the best positions at each step (Nie et al., arXiv:2502.09992)."""

from typing import Self

import pydantic

from maskfront.methods import MASKING, Canvas, Choice, Chosen, Look, Move, Needs, Readout, Rule, parameter
from maskfront_workloads.rules.ordering import SIGNALS, Order, best_first


def step_budgets(chosen: Chosen) -> Choice:
    """The values of `steps` to search: one for each position, or for every second, fourth or eighth."""
    return Choice(None, *(max(1, chosen["length"] // share) for share in (2, 4, 8)))


def steps_in_block(canvas: Canvas, steps: int | None) -> int:
    """The current block's share of `steps`, by its size. By default there is a step for each position."""
    first = canvas.block[0] - canvas.start
    stop = min(first + canvas.block_size, canvas.length)  # Not the block's end, which a cut may have moved.
    if canvas.backbone.info.has_exact_cache:  # Its blocks need not be counted from the prompt's end.
        stop = first + len(canvas.block)
    total = steps or canvas.length
    return max(1, int(total * stop // canvas.length - total * first // canvas.length))


def quota(canvas: Canvas, steps: int | None) -> int:
    """How many positions this step commits, if the block's masks are spread evenly over its steps."""
    each, remainder = divmod(canvas.opening_masks, steps_in_block(canvas, steps))
    return each + (canvas.step < remainder)


class Quota(Rule):
    steps: int | None = parameter(None, "steps in all, shared among the blocks", ge=1)
    per_step: int = parameter(
        1,
        "commits per step, unless `steps` is given",
        search=lambda chosen: Choice(*(min(count, chosen["block"]) for count in (1, 2, 4, 8))),
        when=lambda chosen: chosen["steps"] is None,
        ge=1,
    )
    order: Order = parameter(
        "confidence", "what ranks the positions", search=Choice("confidence", "margin", "entropy")
    )

    @pydantic.model_validator(mode="after")
    def _one_pace(self) -> Self:
        if self.steps is not None and self.per_step != 1:
            raise ValueError("give `steps` or `per_step`, not both.")
        return self

    @property
    def needs(self) -> Needs:
        is_autoregressive = self.per_step == 1 and self.steps is None
        paradigms = (*MASKING, "autoregressive") if is_autoregressive else MASKING
        return Needs(randomness=self.order == "random", paradigms=paradigms)

    def look(self, canvas: Canvas) -> Look:
        return Look(canvas.masked, SIGNALS[self.order])

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        count = self.per_step if self.steps is None else max(1, quota(canvas, self.steps))
        return Move(best_first(canvas, seen, self.order)[:count])
