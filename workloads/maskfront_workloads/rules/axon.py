"""When a parallel decoder struggles, reveal what the doubtful positions most need (arXiv:2606.04236)."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pydantic

from maskfront.methods import (
    MASKING,
    AnyRule,
    Canvas,
    Choice,
    Floats,
    Look,
    Methods,
    Move,
    Needs,
    Positions,
    Range,
    Readout,
    parameter,
)
from maskfront_workloads.rules.attention import POOLED_LAYERS, AttentionRule
from maskfront_workloads.rules.dawn import Dawn
from maskfront_workloads.rules.localleap import LocalLeap
from maskfront_workloads.rules.threshold import Threshold

Objective = Literal["max", "sum"]
_TIE_BREAK = 1e-6
_REACHED = 1 - 1e-5
"""The anchors' coverage often equals the base set's exactly, and rounding must not decide that comparison."""


def greedy_cover(weights: Floats, confidence: Floats, objective: Objective) -> Iterator[tuple[int, float]]:
    """Each column in turn that adds most to the coverage, and what it adds.

    A row is covered by the largest of its weights in the chosen columns, or else by their sum.
    """
    covered = np.zeros((len(weights), 1))
    preference = _TIE_BREAK * confidence.astype(np.float64)
    for _ in range(weights.shape[1]):
        gains = np.maximum(weights - covered, 0).sum(0)
        column = int((gains + preference).argmax())
        yield column, float(gains[column])
        preference[column] = -np.inf
        if objective == "max":
            covered = np.maximum(covered, weights[:, column, None])


class Axon(AttentionRule):
    base: AnyRule = parameter(
        Dawn(),
        "the rule that decides while the gate is silent, with its own parameters",
        search=Methods("threshold", "localleap", "dawn"),
    )
    gate: Literal["coverage", "pace", "blend"] = parameter(
        "coverage",
        "what shows that the base rule struggles",
        search=Choice("coverage", "pace", "blend"),
        family_defaults={"dream": "pace"},
    )
    alpha: float = parameter(
        0.5,
        "the `blend` gate's weight on pace; giving it implies that gate",
        search=Range(0, 1),
        when=lambda chosen: chosen["gate"] == "blend",
        ge=0,
        le=1,
    )
    target_steps: int | None = parameter(
        None,
        "the steps that the `pace` gate allows a block; by default, half its size",
        search=lambda chosen: Range(max(1, chosen["block"] // 8), chosen["block"]),
        when=lambda chosen: chosen["gate"] == "pace",
        ge=1,
    )
    interventions: int = parameter(
        1, "the most times that the gate fires in a block", search=Range(1, 4), ge=0
    )
    first_steps_only: bool = parameter(
        False, "consult the gate only in a block's first `interventions` steps", search=Choice(False, True)
    )
    candidates: int = parameter(
        32,
        "how many of the most confident masks may become anchors",
        search=lambda chosen: Range(min(4, chosen["block"]), chosen["block"]),
        ge=1,
    )
    selector: Literal["fixed", "cover"] = parameter(
        "fixed",
        "`cover` adds anchors until they cover as much as the base rule's set",
        search=Choice("fixed", "cover"),
    )
    anchors: int = parameter(1, "the number of anchors; under `cover`, the fewest", search=Range(1, 4), ge=1)
    mode: Literal["replace", "union"] = parameter(
        "replace", "whether anchors replace the base rule's set or join it", search=Choice("replace", "union")
    )
    objective: Objective = parameter("max", "`sum` is the additive ablation, which ignores redundancy")

    mechanisms = ("gate_fired", "gate_silent", "anchors", *LocalLeap.mechanisms, *Dawn.mechanisms)
    _fired: int = 0
    _pace_before: float = 0.0

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"gate": "blend"} if "alpha" in given else {}

    @pydantic.model_validator(mode="after")
    def _base_fits(self) -> Self:
        if not isinstance(self.base, Threshold | LocalLeap | Dawn):
            raise ValueError(f"`base` must be threshold, localleap or dawn, not {self.base.name}.")
        if isinstance(self.base, Dawn) and self.base.layers not in (POOLED_LAYERS, self.layers):
            raise ValueError("a pass pools attention once. Set `layers` on axon, not on its `base`.")
        return self

    @property
    def needs(self) -> Needs:
        if not self.interventions:
            return self.base.needs
        # A block's first pass is a full one under any cache, so its attention is always there to read.
        first_pass_only = self.first_steps_only and self.interventions == 1
        return Needs(
            reach=self.base.needs.reach if first_pass_only else "everywhere",
            internals=True,
            paradigms=MASKING,
        )

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return ("gate_fired", "anchors") * bool(self.interventions) + self.base.expected_mechanisms

    def start(self, canvas: Canvas) -> None:
        self.base.start(canvas)

    def look(self, canvas: Canvas) -> Look:
        if canvas.step == 0:
            self._fired, self._pace_before = 0, 0.0
        look = self.base.look(canvas)
        watches = look.attention_layers or self._may_intervene(canvas)
        return replace(look, attention_layers=self.layers) if watches else look

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        counts_before = canvas.counts.copy()
        move = self.base.step(canvas, seen)
        assert isinstance(move, Move), "each base rule decides on one pass"
        proposed = move.commit if len(move.commit) else seen.ranked(canvas.masked)[:1]
        rest = np.setdiff1d(canvas.masked, proposed, assume_unique=True)
        if not (self._may_intervene(canvas) and len(rest)):
            return move
        if not self._struggles(canvas, seen, proposed, rest):
            canvas.count("gate_silent")
            return move

        self._fired += 1
        anchors = self._choose_anchors(canvas, seen, proposed, rest)
        if self.mode == "replace":
            canvas.counts = counts_before  # What the base rule counted does not take place.
        canvas.count("gate_fired")
        canvas.count("anchors", len(anchors))
        return Move(anchors if self.mode == "replace" else np.union1d(anchors, proposed))

    def _may_intervene(self, canvas: Canvas) -> bool:
        return (canvas.step if self.first_steps_only else self._fired) < self.interventions

    def _struggles(self, canvas: Canvas, seen: Readout, proposed: Positions, rest: Positions) -> bool:
        pace = len(proposed) / len(canvas.masked)
        if self.gate == "pace":
            is_slowing, self._pace_before = pace <= self._pace_before, pace
            steps_left = max(1, (self.target_steps or canvas.block_size // 2) - canvas.step)
            return is_slowing and len(proposed) < math.ceil(len(canvas.masked) / steps_left)
        attention = seen.attention[rest]
        support = (attention[:, proposed].sum(1) / (attention[:, canvas.block].sum(1) + 1e-8)).mean()
        doubt = 1 - seen.confidence[rest].mean()
        bar = max(pace, doubt) if self.gate == "coverage" else self.alpha * pace + (1 - self.alpha) * doubt
        return bool(support < bar)

    def _choose_anchors(
        self, canvas: Canvas, seen: Readout, proposed: Positions, rest: Positions
    ) -> Positions:
        masked, confidence = canvas.masked, seen.confidence

        def weights(attention: Floats, doubtful: Positions, revealed: Positions) -> Floats:
            return attention[:, revealed] * (1 - confidence[doubtful, None]) * confidence[revealed]

        target, most = 0.0, self.anchors
        if self.selector == "cover":
            own = weights(seen.attention[rest], rest, proposed)
            target = _REACHED * float(own.max(1).sum() if self.objective == "max" else own.sum())
            most = math.ceil(math.log2(len(masked) + 1))

        pool = seen.ranked(masked)[: self.candidates]
        offered = weights(self.cleaned(canvas, seen.attention, masked), masked, pool)
        chosen: list[int] = []
        coverage = 0.0
        for column, gain in greedy_cover(offered, confidence[pool], self.objective):
            if len(chosen) >= self.anchors and (len(chosen) >= most or coverage >= target or gain <= 0):
                break
            chosen.append(column)
            coverage += gain
        return pool[chosen]
