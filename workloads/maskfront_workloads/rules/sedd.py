"""SEDD's samplers: a mask jumps to a token at a rate set by its score (Lou et al., arXiv:2310.16834)."""

import math
from typing import Literal

import numpy as np

from maskfront.backbones.noise import noise, noise_rate
from maskfront.methods import Canvas, Choice, Look, Move, Needs, Part, Readout, Rule, parameter
from maskfront_workloads.rules.mdlm import time_at
from maskfront_workloads.rules.quota import step_budgets

_STEPS_PER_POSITION = 8
"""The engine's patience: it lets no rule take more."""


class Sedd(Rule):
    steps: int | None = parameter(None, "steps in all; by default, the length", search=step_budgets, ge=1)
    predictor: Literal["euler", "analytic"] = parameter(
        "analytic", "how a score becomes the chance of a jump", search=Choice("euler", "analytic")
    )

    @property
    def needs(self) -> Needs:
        return Needs(blocks=False, randomness=True)

    def objection(self, length: int, block: int, part: Part | None) -> str | None:
        if (self.steps or length) < (limit := _STEPS_PER_POSITION * length):
            return None
        return f"sedd takes under {limit} steps at length {length}. Lower `steps`, or raise `length`."

    def look(self, canvas: Canvas) -> Look:
        time = time_at(canvas.steps, self.steps or canvas.length)
        return Look(canvas.masked, ("log_total",) if canvas.backbone.info.scores else (), time=time)

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        steps, masked, info = self.steps or canvas.length, canvas.masked, canvas.backbone.info
        if canvas.steps >= steps:
            return Move(masked)
        now, then = time_at(canvas.steps, steps), time_at(canvas.steps + 1, steps)
        if self.predictor == "euler":
            weight = (now - then) * noise_rate(now)
        else:
            weight = math.expm1(noise(now) - noise(then))
        # The scores of a position sum to mass / (e^sigma - 1). A model of probabilities has mass 1.
        log_mass = seen.log_total[masked] - math.log(info.vocab_size - 1) if info.scores else 0.0
        chance = np.exp(np.minimum(log_mass + math.log(weight / math.expm1(noise(now))), 0))
        return Move(masked[canvas.rng.random(len(masked)) < chance], hold=True)
