"""Estimates latency in the search from counted work, priced by a short calibration on a worker.

Wall time in a shared batch would measure the neighbours, and a memo hit would look free.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from maskfront.config.load import MOST_UTILISATION, Load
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


@dataclass(frozen=True)
class LoadedCostModel(CostModel):
    """Estimates latency under a `load`, from the prices of a request alone and of its share of a batch."""

    batched: CostModel
    concurrency: int
    """The size of the batch that `batched` was priced in."""
    load: Load

    def estimate(self, works: Sequence[Work]) -> np.ndarray:
        """Between those two, each further request in flight adds the same time to the others."""
        alone, share = super().estimate(works), self.batched.estimate(works)
        overhead_s = self.load.overhead_ms / 1000
        if self.load.rate is None:
            return np.maximum(self.concurrency * share + overhead_s, self.concurrency * overhead_s)
        added_s = (
            (self.concurrency * share - alone).mean() / (self.concurrency - 1)
            if self.concurrency > 1
            else alone.mean()
        )
        utilisation = self.load.rate / self.load.replicas * max(added_s, overhead_s)
        # Past the most that a replica holds, the estimate only has to keep the recipes in order.
        slowdown = max(1, utilisation / MOST_UTILISATION) / (1 - min(utilisation, MOST_UTILISATION))
        return (alone + overhead_s) * slowdown


def _amount(work: Work, kind: str) -> int:
    """A pass that rode along as a guess pays for its rows alone."""
    return work.passes - work.skipped if kind == "passes" else getattr(work, kind)
