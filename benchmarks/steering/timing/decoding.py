"""Decodes on the engine, and scores the texts with the language's own probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from benchmarks.steering.timing import language
from benchmarks.steering.timing.language import BLOCK, LENGTH, WORDS
from benchmarks.steering.timing.model import START
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.methods import Canvas, Look, Move, Part, Readout, Recipe, Rule


class RandomOrder(Rule):
    """Writes one word a step at a random position, and keeps the distribution that it was drawn from."""

    _drawn_from_SV: np.ndarray
    _position: np.ndarray

    def start(self, canvas: Canvas) -> None:
        self._drawn_from_SV = np.zeros((LENGTH, len(WORDS)))

    def look(self, canvas: Canvas) -> Look:
        self._position = canvas.rng.permutation(canvas.masked)[:1]
        return Look(self._position, top_k=len(WORDS))

    def step(self, canvas: Canvas, seen: Readout) -> Move:
        (at,) = position = self._position
        self._drawn_from_SV[canvas.steps, seen.top_ids[at]] = seen.top_probabilities[at]
        return Move(position)

    def trace(self, canvas: Canvas) -> dict[str, np.ndarray]:
        return {"drawn_from": self._drawn_from_SV}


@dataclass(frozen=True)
class Samples:
    """Shape suffixes are in `language`, and S counts steps."""

    words_NL: np.ndarray
    steps_NL: np.ndarray
    drawn_from_NSV: np.ndarray

    def costs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each step in nats: the written word's surprisal, and the KL divergence from the language.

        Both are expectations over the word, which have the mean of the drawn word's figure and less noise.
        """
        exact = [
            language.predictions(self.words_NL, self.steps_NL < step)[self.steps_NL == step]
            for step in range(LENGTH)
        ]
        exact_NSV = np.stack(exact, axis=1)
        surprisal_S = -(self.drawn_from_NSV * np.log(exact_NSV)).sum(2).mean(0)
        return surprisal_S, rel_entr(self.drawn_from_NSV, exact_NSV).sum(2).mean(0)


def sample(
    engine: Engine,
    seed: tuple[int, ...],
    count: int,
    steering: Mapping | None = None,
    part: Part | None = None,
) -> Samples:
    """The same seed gives the same orders and random draws under any steering."""
    recipe = Recipe(
        rule=RandomOrder(), length=LENGTH, block=BLOCK, temperature=1, stop_at_eos=False, steering=steering
    )
    requests = (Request([START], recipe, (*seed, number), steering_part=part) for number in range(count))
    decodes = list(engine.decode(requests))
    return Samples(
        np.array([decoded.ids for decoded in decodes]),
        np.array([decoded.commit_steps for decoded in decodes]),
        np.array([decoded.trace["drawn_from"] for decoded in decodes]),
    )
