"""DiffusionGemma's sampler: keep the positions of least entropy, and draw all the others afresh."""

from collections import deque
from typing import Any, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from maskfront.methods import Canvas, Choice, Look, Move, Needs, Part, Range, Readout, Rule, parameter

_STEPS_PER_POSITION = 8
"""The engine's patience: it lets no rule take more."""


class Renoise(Rule):
    """Nothing is final until the whole block is, so the noisy block is the rule's own state."""

    steps: int = parameter(48, "the most steps for a block", search=Range(8, 48, "log"), ge=1)
    gamma: float = parameter(
        0.1,
        "the nats of entropy that a step may keep, not counting the largest",
        search=Range(0.02, 2, "log"),
        ge=0,
    )
    t_min: float = parameter(0.4, "the temperature that the steps fall towards", gt=0)
    t_max: float = parameter(0.8, "the temperature of a block's first step", gt=0)
    stable_steps: int = parameter(
        1, "a block ends early only if this many steps before had its tokens", search=Choice(0, 1, 2), ge=0
    )
    stop_entropy: float = parameter(
        0.005, "and only if its mean entropy is below this", search=Range(0.001, 0.2, "log"), ge=0
    )
    noise_seed: int | None = parameter(
        None, "seeds the noise alike for every item; by default the item's seed does", ge=0, lt=2**32
    )

    mechanisms = ("early_stops",)
    _noise: np.random.RandomState
    _tokens: NDArray[np.int64]
    _conditioning: Any = None
    _earlier: deque[list[int]]

    @pydantic.model_validator(mode="after")
    def _cools_down(self) -> Self:
        if self.t_min > self.t_max:
            raise ValueError(f"`t_min` ({self.t_min:g}) is above `t_max` ({self.t_max:g}). Swap them.")
        return self

    @property
    def needs(self) -> Needs:
        return Needs(paradigms=("uniform",), randomness=self.noise_seed is None, unguided=True)

    @property
    def expected_mechanisms(self) -> tuple[str, ...]:
        return self.mechanisms if self.stop_entropy else ()

    def objection(self, length: int, block: int, part: Part | None) -> str | None:
        if self.steps <= (limit := _STEPS_PER_POSITION * block):
            return None
        return f"renoise takes at most {limit} steps on a block of {block}. Lower `steps`, or raise `block`."

    def start(self, canvas: Canvas) -> None:
        seed = canvas.rng.integers(2**32) if self.noise_seed is None else self.noise_seed
        self._noise = np.random.RandomState(seed)

    def look(self, canvas: Canvas) -> Look:
        if canvas.step == 0:
            self._tokens, self._conditioning = self._draw(canvas), None
            self._earlier = deque(maxlen=self.stable_steps)
        return Look(
            canvas.block,
            ("peak", "entropy", "expected_embeddings"),
            temperature=self.t_min + (self.t_max - self.t_min) * (self.steps - canvas.step) / self.steps,
            tokens=self._tokens,
            conditioning=self._conditioning,
        )

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        block = canvas.block
        entropy, best = seen.entropy[block].astype(np.float64), seen.best[block]
        order = entropy.argsort(kind="stable")
        kept = order[entropy[order].cumsum() - entropy[order] <= self.gamma]
        self._tokens, self._conditioning = self._draw(canvas), seen.expected_embeddings
        self._tokens[kept] = seen.token[block[kept]]

        is_stable = self._earlier.count(best.tolist()) == self.stable_steps
        self._earlier.append(best.tolist())
        is_last = canvas.step + 1 == self.steps
        if not (is_last or (is_stable and entropy.mean() < self.stop_entropy)):
            return Move(hold=True)
        canvas.count("early_stops", not is_last)
        return Move(block, tokens=best)

    def _draw(self, canvas: Canvas) -> NDArray[np.int64]:
        return self._noise.randint(0, canvas.backbone.info.vocab_size, len(canvas.block)).astype(np.int64)
