"""Screens trials for `aim: ship`: estimates each against the baseline, and drops those that cannot win.

Losses are [metric, item], in the one order in which all trials take the items. The metrics are the loss of
quality, the cost, and then any costs that have a limit. The screen only steers the search, so its normal
approximations cannot lead to a false verdict: that comes from the held-out items.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from maskfront.statistics.scores import Floats

_NORMAL = NormalDist()
_PRIOR_ITEMS = 8
"""The weight of the usual variance beside a trial's own, which a few items may show to be 0."""
_COST_VARIANCE = 0.35**2
"""Of one more item's cost beside the leader's, since the first few may happen to cost both the same."""
_LEAST_SCALE = 0.02
_LEAST_GAIN = 0.03
"""A trial that is cheaper by a smaller share is not worth its items."""
_SAFE = 0.45
"""The chance of confirmation from which a trial may be the one to beat."""
_SECOND_RISK, _LAST_RISK = 0.75, 0.25
"""As a share of the risk, the least hope of being within the margin for which a stopped trial runs on."""
MOST_GAIN = 0.2
"""A gain in log speed counts for no more, as what is far faster than the leader is seldom any good."""


@dataclass(frozen=True)
class Estimate:
    """A trial beside the baseline, from its first `items`."""

    items: int
    loss: float
    """The baseline's quality less its own."""
    variance: float
    """Of that difference on one item."""
    log_cost: float
    """Of its cost over the baseline's."""

    def least_loss(self, risk: float) -> float:
        """The lower end of a two-sided interval at the level `risk`."""
        return self.loss + _NORMAL.inv_cdf(risk / 2) * math.sqrt(self.variance / self.items)

    def shrunk(self, towards: float, spread: float) -> tuple[float, float]:
        """The mean and variance of the true loss, under a normal prior."""
        noise = self.variance / self.items
        trust = spread**2 / (spread**2 + noise)
        return trust * self.loss + (1 - trust) * towards, trust * noise


class Drop(NamedTuple):
    rival: int | None
    cause: str


class Screen:
    """The ended trials' estimates, and the leader among them that running trials must beat."""

    def __init__(
        self, margin: float, holdout: int, seeks_quality: bool, limits: Sequence[float] = ()
    ) -> None:
        """With `seeks_quality` the aim is the best recipe within `limits`, and not the cheapest."""
        self.margin, self.seeks_quality = margin, seeks_quality
        self._holdout, self._limits, self._scale = holdout, np.array(limits), max(margin, _LEAST_SCALE)
        self.estimates: dict[int, Estimate] = {}
        self.contenders: set[int] = set()
        """The trials that have run all items, and could be recommended."""
        self.leader: int | None = None
        """The contender to beat."""
        self.baseline: int | None = None
        self._partial: dict[int, Floats] = {}
        """The losses of the stopped trials."""
        self._complete: set[int] = set()
        self._baseline = self._sum = self._leader_costs = np.empty(0)

    @property
    def wants_quality(self) -> bool:
        """Whether the next trial should be a better one, and not a cheaper one."""
        return self.seeks_quality

    def set_baseline(self, trial: int, losses: Floats) -> None:
        """Call it before anything else."""
        if self.baseline is None:
            self.baseline, self._baseline, self._sum, self._complete = trial, losses, losses[:2], {trial}

    def add(self, trial: int, losses: Floats, may_win: bool = False) -> None:
        """Take in a trial that has ended. Only one that has run all items `may_win`."""
        if len(losses[0]) < len(self._sum[0]):
            self._partial[trial] = losses
        elif trial not in self._complete:
            self._partial.pop(trial, None)
            self._complete.add(trial)
            self._sum = self._sum + losses[:2]
            self.estimates.update({number: self.estimate(own) for number, own in self._partial.items()})
        self.estimates[trial] = self.estimate(losses)
        if may_win:
            self.contenders.add(trial)
            if self._takes_the_lead(trial):
                self.leader, self._leader_costs = trial, losses[1]

    def estimate(self, losses: Floats) -> Estimate:
        """The first items may be hard or slow ones. The complete trials show by how much, and correct it."""
        baseline, items = self._baseline, losses.shape[1]
        usual = self._sum / len(self._complete)
        loss = (losses[0] - usual[0, :items]).mean() + (usual[0] - baseline[0]).mean()
        cost = losses[1].sum() / usual[1, :items].sum() * usual[1].sum() / baseline[1].sum()
        squares = np.square(losses[0] - baseline[0, :items]).sum()
        variance = (squares + _PRIOR_ITEMS * self._scale) / (items + _PRIOR_ITEMS)
        return Estimate(items, float(loss), float(variance), math.log(cost))

    def chance(self, trial: int) -> float:
        """That the held-out items confirm a trial.

        The search ends among many recipes near the margin, and the best of them owes something to luck. So
        a loss is first shrunk towards the margin, the more so the noisier it is.
        """
        if trial == self.baseline:
            return 1.0
        seen = self.estimates[trial]
        loss, doubt = seen.shrunk(self.margin, self._scale)
        # A holdout that could confirm nothing is planned for as if it could, so that it names a size.
        error = min(math.sqrt(seen.variance / (self._holdout or seen.items)), self._scale / 2.5)
        return _NORMAL.cdf((self.margin - 1.645 * error - loss) / math.sqrt(doubt + error**2))

    def drop(self, losses: Floats, risk: float, is_favoured: bool = False) -> Drop | None:
        """Why a running trial should stop, if it should. Cost comes first, as a few items settle it.

        A user's suggestions are favoured: they run a quarter of the `risk`.
        """
        if self.baseline is None:
            return None
        risk /= 4 if is_favoured else 1
        z, seen = _NORMAL.inv_cdf(1 - risk), self.estimate(losses)
        if self._is_over_a_limit(losses, risk):
            return Drop(None, "over a limit")
        least_loss = seen.least_loss(risk)
        if self.seeks_quality:  # The best within the limits is worth seeing, even outside the margin.
            is_worse = self.leader is not None and least_loss > self.estimates[self.leader].loss
            return Drop(self.leader, f"no better than trial {self.leader}") if is_worse else None
        if self.leader is not None:
            least = _least_log_ratio(losses[1], self._leader_costs[: seen.items], z)
            if least > -_LEAST_GAIN:
                return Drop(self.leader, f"no faster than trial {self.leader}")
        return Drop(self.baseline, "outside the margin") if least_loss > self.margin else None

    def second_chances(self, risk: float, is_last: bool = False) -> Iterator[int]:
        """The stopped trials that may yet beat the leader, the most promising first.

        A few unlucky items stop many a good recipe. Later there is a leader to weigh it against, and the
        complete trials have shown which items were hard for all. Less hope will do where this `is_last`:
        there is nothing new left to try.
        """
        risk *= _LAST_RISK if is_last else _SECOND_RISK
        promise = {trial: self._promise(self.estimates[trial], risk) for trial in self._partial}
        for trial in sorted(filter(promise.get, promise), key=lambda trial: -promise[trial]):
            if not self._is_over_a_limit(self._partial[trial], risk):
                yield trial

    def _is_over_a_limit(self, losses: Floats, risk: float) -> bool:
        z, pairs = 2 * _NORMAL.inv_cdf(1 - risk), zip(losses[2:], self._limits, strict=True)
        return any(_least_log_ratio(costs, np.full(len(costs), limit), z) > 0 for costs, limit in pairs)

    def _promise(self, seen: Estimate, risk: float) -> float:
        """The expected gain on the leader, or 0 if there is no hope of any."""
        leader = None if self.leader is None else self.estimates[self.leader]
        if self.seeks_quality:
            return max(0, (leader.loss if leader else self.margin) - seen.loss)
        gain = leader.log_cost - seen.log_cost if leader else MOST_GAIN
        if gain <= _LEAST_GAIN or seen.least_loss(risk) > self.margin:
            return 0
        loss, doubt = seen.shrunk(self.margin + self._scale, self._scale)
        return min(gain, MOST_GAIN) * _NORMAL.cdf((self.margin - loss) / math.sqrt(doubt))

    def _takes_the_lead(self, trial: int) -> bool:
        if self.seeks_quality:
            return self.leader is None or self.estimates[trial].loss < self.estimates[self.leader].loss
        return self.chance(trial) >= _SAFE and (
            self.leader is None or self._worth(trial) > self._worth(self.leader)
        )

    def _worth(self, trial: int) -> tuple[float, float]:
        """The expected gain on the baseline, so that a doubtful trial does not shut out safer ones."""
        speed = -self.estimates[trial].log_cost
        return self.chance(trial) * max(speed, 0), speed


def _least_log_ratio(ours: Floats, theirs: Floats, z: float) -> float:
    """A lower limit, `z` standard errors down, on the log of the ratio of two mean costs."""
    ratio, items = ours.sum() / theirs.sum(), len(ours)
    squares = np.square((ours - ratio * theirs) / ours.mean()).sum()
    return math.log(ratio) - z * math.sqrt((squares + _COST_VARIANCE) / items**2)
