"""Estimates latency in the search from counted work, priced by a short calibration on a worker.

Wall time in a shared batch would measure the neighbours, and a memo hit would look free.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from maskfront.engine.request import Work

_PRICED = ("reads", "passes", "rows", "pairs", "watched_pairs", "head_rows", "signal_rows")


@dataclass(frozen=True)
class CostModel:
    prices: dict[str, float]
    """Seconds for each unit of each kind of work."""

    @classmethod
    def fit(cls, samples: Sequence[tuple[Work, float]]) -> Self:
        """The non-negative prices with the least relative error on timed work."""
        from scipy.optimize import nnls

        seconds = np.array([taken for _, taken in samples])
        amounts = np.array([[_amount(work, kind) for kind in _PRICED] for work, _ in samples])
        amounts = amounts / seconds[:, None]
        share = 1 - np.array([work.rule_s for work, _ in samples]) / seconds
        scale = np.maximum(amounts.max(0), 1)
        return cls(dict(zip(_PRICED, (nnls(amounts / scale, share)[0] / scale).tolist(), strict=True)))

    def estimate(self, works: Sequence[Work]) -> np.ndarray:
        """Seconds for each of one recipe's decodes. The rule's own time is taken at its median a step."""
        steps = np.array([max(work.steps, 1) for work in works])
        rule_s = steps * np.median([work.rule_s for work in works] / steps)
        prices = self.prices.items()
        return rule_s + [sum(price * _amount(work, kind) for kind, price in prices) for work in works]


def _amount(work: Work, kind: str) -> int:
    """A pass that rode along as a guess pays for its rows alone."""
    return work.passes - work.skipped if kind == "passes" else getattr(work, kind)
