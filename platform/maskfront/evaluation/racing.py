"""Decides whether a point of the front has beaten a trial that has run only the first items.

Losses are [objective, item], in the one order in which all trials take the items. None is negative, which is
all that the evidence assumes. `docs/statistics.md` gives the guarantee.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from maskfront.evaluation.metrics import COSTS
from maskfront.statistics import log_wealth
from maskfront.statistics.scores import Floats

if TYPE_CHECKING:
    from maskfront.config.spec import Racing


def rungs(first: int, items: int) -> Iterator[int]:
    """The numbers of items after which a trial is judged. The last is all of them."""
    taken = first
    while taken + first // 2 < items:
        yield taken
        taken += max(first, taken // 2)
    yield items


class Race:
    """One trial against fixed rivals, each of which has run all the items."""

    def __init__(self, racing: "Racing", objectives: Sequence[str], rivals: Mapping[int, Floats]) -> None:
        self._rivals, self._risk = list(rivals), racing.risk
        losses = np.array(list(rivals.values()))
        is_cost = np.array([name in COSTS for name in objectives])[:, None]
        self._bars = np.where(is_cost, losses * (1 - racing.cost), losses - (racing.quality or 0))
        """[rival, objective, item]. A trial escapes a rival if in some objective its mean is under this."""

    def winner(self, losses: Floats) -> int | None:
        """The rival with the most evidence against the trial, if all of them together have enough."""
        taken, items = losses.shape[-1], self._bars.shape[-1]
        evidence = log_wealth(losses - self._bars[..., :taken], -self._bars.max(-1), items).min(-1)
        # A rival must win every objective, hence the least. Any rival will do, hence the mean.
        is_enough = np.logaddexp.reduce(evidence) - np.log(len(evidence)) >= -np.log(self._risk)
        return self._rivals[int(evidence.argmax())] if is_enough else None
