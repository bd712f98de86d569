"""Decode plainly until the answer is clear, then fill in everything (Prophet, arXiv:2508.19982)."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pydantic

from maskfront.methods import Canvas, Look, Move, Needs, Part, Positions, Range, Readout, Rule, parameter
from maskfront_workloads.rules.quota import quota, step_budgets, steps_in_block

_MIDDLE, _LATE = 0.33, 0.67


def _up_to(earlier_gap: float, low: float) -> Range:
    return Range(min(low, earlier_gap), min(12.0, earlier_gap))


class Prophet(Rule):
    steps: int | None = parameter(
        None, "steps in all if it never exits; by default, the length", search=step_budgets, ge=1
    )
    gap_early: float = parameter(
        7.5, "the mean gap between the top two logits that ends the first third", search=Range(4, 12), ge=0
    )
    gap_mid: float = parameter(
        5.0, "the same in the second third", search=lambda chosen: _up_to(chosen["gap_early"], 2.0), ge=0
    )
    gap_late: float = parameter(
        2.5, "the same in the last third", search=lambda chosen: _up_to(chosen["gap_mid"], 0.5), ge=0
    )
    cue: str | tuple[int, ...] | None = parameter(
        None, "text or token ids to pin before the first step, such as `The answer is`"
    )
    cue_start: int | None = parameter(None, "the generated position of the cue, counted from 0", ge=0)
    region_start: int | None = parameter(
        None, "the generated position of the answer; without it, all remaining masks are watched", ge=0
    )
    region_length: int = parameter(
        5,
        "the positions watched from `region_start`",
        when=lambda chosen: chosen["region_start"] is not None,
        ge=1,
    )

    mechanisms = ("early_exits", "filled_at_exit")

    @pydantic.model_validator(mode="after")
    def _cue_has_a_place(self) -> Self:
        if (self.cue is None) != (self.cue_start is None):
            raise ValueError("give `cue` and `cue_start` together.")
        return self

    @property
    def needs(self) -> Needs:
        # A fixed region lies behind the block once decoding has passed it.
        return Needs(reach="later" if self.region_start is None else "everywhere")

    def objection(self, length: int, block: int, part: Part | None) -> str | None:
        for key, position in (("cue_start", self.cue_start), ("region_start", self.region_start)):
            if position is not None and position >= length:
                return f"prophet's `{key}` of {position} lies beyond the length of {length}. Lower it."
        return None

    def pins(self, canvas: Canvas) -> Mapping[int, int]:
        model = canvas.backbone.description
        if isinstance(self.cue, str):
            ids = model.encode(self.cue, chat=False)[len(model.info.opening) :]
        else:
            ids = list(self.cue or ())
            model.check_fits(ids, 0)
        return dict(enumerate(ids, canvas.start + (self.cue_start or 0)))

    def look(self, canvas: Canvas) -> Look:
        return Look(np.union1d(canvas.masks_in(canvas.generated), self._region(canvas)), ("gap",))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        progress = (canvas.steps + 1) / (self.steps or canvas.length)
        bar = self.gap_early if progress < _MIDDLE else self.gap_mid if progress < _LATE else self.gap_late
        if seen.gap[self._region(canvas)].mean() >= bar:
            remaining = canvas.masks_in(canvas.generated)
            canvas.count("early_exits")
            canvas.count("filled_at_exit", len(remaining))
            return Move(remaining)
        # Progress is a clock, so a block takes all its steps even where the cue has left it fewer masks.
        has_steps_left = canvas.step + 1 < steps_in_block(canvas, self.steps)
        return Move(seen.ranked(canvas.masked)[: quota(canvas, self.steps)], hold=has_steps_left)

    def _region(self, canvas: Canvas) -> Positions:
        if self.region_start is None:
            return canvas.masks_in(canvas.generated)
        return canvas.generated[self.region_start : self.region_start + self.region_length]
