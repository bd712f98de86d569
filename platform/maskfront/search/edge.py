"""The sampler of `aim: ship`: constrained Bayesian optimisation, at the edge of the margin.

It models the cost and the loss of quality, and proposes the candidate with the most expected improvement on
the leading recipe, times its chance of staying within the margin and the constraints.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial
from scipy.special import ndtr

from maskfront.backbones.info import BackboneInfo
from maskfront.evaluation.screen import MOST_GAIN, Estimate, Screen
from maskfront.methods import Range
from maskfront.search.parameters import Parameter
from maskfront.search.recipe_sampler import RecipeSampler
from maskfront.search.space import InvalidRecipe, Space
from maskfront.search.study import STOPPED, as_param
from maskfront.search.surrogate import Belief, Encoder, Features, Values, kernel, predict
from maskfront.statistics.scores import Floats

_POOL, _MOVES, _PARENTS = 200, 24, 6
"""The candidates that are kept, and how many each proposal adds beside how many of the best trials."""
_REMEMBERED = 128
"""A proposal takes time in the cube of the trials that it learns from."""
_COST_SCALE, _LOSS_SCALE, _BREACH_SCALE = 0.3, 0.15, 0.4
_EARLIER_ITEMS = 32
"""However long a trial of an earlier sweep ran, it counts for fewer items than this."""


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A value for each parameter. Only the one that is proposed is made into a recipe, which takes time."""

    values: Values
    features: Features

    @property
    def params(self) -> dict[str, Any]:
        return {parameter.name: as_param(value) for parameter, value in self.values}

    @property
    def key(self) -> int:
        return hash(repr(self.params))


@dataclass(frozen=True)
class _Observation:
    candidate: _Candidate
    estimate: Estimate
    is_breach: bool = False
    is_earlier: bool = False


class EdgeSampler(RecipeSampler):
    def __init__(
        self,
        screen: Screen,
        space: Space,
        backbone: BackboneInfo,
        seed: int,
        earlier: Sequence[tuple[Mapping[str, Any], Estimate]] = (),
    ) -> None:
        """`earlier` are recipes with what other sweeps found of them."""
        super().__init__(space, backbone, seed)
        self._screen, self._encode = screen, Encoder()
        self._pool: list[_Candidate] = []
        self._known: dict[int, _Candidate | None] = {}
        self._ended: dict[int, tuple[int, _Candidate, bool]] = {}
        """By its number in the sweep, a trial's place in the study, and whether it breaks a constraint."""
        self._taken: set[int] = set()
        """The keys of all candidates so far."""
        found = ((self._candidate_of(recipe), estimate) for recipe, estimate in earlier)
        self._earlier = [_Observation(one, estimate, is_earlier=True) for one, estimate in found if one]

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        seen, running = self._read(study)
        for _ in range(1 if self._pool else 2 * _POOL):
            self._draw()
        for parent in self._random.choices(self._parents(seen), k=_MOVES) if seen and self._pool else ():
            self._offer(self._beside(parent))
        if not self._pool:
            return {}
        worth = self._worth(seen, running) if seen else np.zeros(len(self._pool))
        chosen, *self._pool = [self._pool[at] for at in np.argsort(-worth, kind="stable")[:_POOL]]
        return chosen.params

    def _read(self, study: optuna.Study) -> tuple[list[_Observation], list[_Candidate]]:
        """The trials to learn from, and those that are still running."""
        running = self._catch_up(study)
        estimates, ended = self._screen.estimates, self._ended
        numbers = sorted(ended.keys() & estimates, key=lambda number: ended[number][0])
        items = [one.estimate.items for one in self._earlier] + [estimates[one].items for one in numbers]
        kept = list(range(len(items)))
        if len(kept) > _REMEMBERED:
            kept.sort(key=items.__getitem__, reverse=True)
            longest = _REMEMBERED // 2
            kept[longest:] = self._random.sample(kept[longest:], _REMEMBERED - longest)

        def observation(at: int) -> _Observation:
            if at < len(self._earlier):
                return self._earlier[at]
            number = numbers[at - len(self._earlier)]
            _, candidate, is_breach = ended[number]
            return _Observation(candidate, estimates[number], is_breach)

        return [observation(at) for at in kept], running

    def _catch_up(self, study: optuna.Study) -> list[_Candidate]:
        """Take in the trials that have ended, and return those that are running."""
        running = []
        for trial in self._changed_trials(study):
            if (number := trial.user_attrs.get("trial")) is None:
                continue
            if number not in self._known:
                self._known[number] = self._candidate_of(trial.user_attrs["recipe"])
            if (candidate := self._known[number]) is None:
                continue
            self._taken.add(candidate.key)
            if trial.state.is_finished():  # A trial that gets a second chance is in the study twice.
                place = self._ended[number][0] if number in self._ended else trial.number
                is_breach = any(excess > 0 for name, excess in trial.constraints.items() if name != STOPPED)
                self._ended[number] = place, candidate, is_breach
            else:
                running.append(candidate)
        return running

    def _candidate_of(self, recipe: Mapping[str, Any]) -> _Candidate | None:
        values, has_known_methods = self._space.values_of(recipe, self._backbone)
        return _Candidate(values, self._encode(recipe["rule"]["name"], values)) if has_known_methods else None

    def _draw(self) -> None:
        values = []

        def suggest(parameter: Parameter) -> Any:
            values.append((parameter, parameter.at(self._random.random())))
            return values[-1][1]

        with suppress(InvalidRecipe):
            rule = self._space.draw(suggest, self._backbone).rule.name
            self._offer(_Candidate(values, self._encode(rule, values)))

    def _offer(self, candidate: _Candidate) -> None:
        if (key := candidate.key) not in self._taken:
            self._taken.add(key)
            self._pool.append(candidate)

    def _parents(self, seen: Sequence[_Observation]) -> list[_Candidate]:
        """The most promising trials: cheap, and not far past the margin."""

        def handicap(one: _Observation) -> float:
            estimate = one.estimate
            doubt = estimate.loss + (estimate.variance / estimate.items) ** 0.5
            if self._screen.wants_quality:
                return doubt + one.is_breach
            return estimate.log_cost + 2 * max(0, doubt - self._screen.margin) + one.is_breach

        return [one.candidate for one in sorted(seen, key=handicap)[:_PARENTS]]

    def _beside(self, parent: _Candidate) -> _Candidate:
        """As the parent, but for a parameter or two. With another rule, the other settings stay."""
        values, rule = list(parent.values), parent.features.rule
        for _ in range(self._random.choice((1, 1, 2))):
            if not values or values[at := self._random.randrange(len(values))][0].name == "rule":
                donor = self._random.choice(self._pool)
                kept = {one.name: value for one, value in values if one.path[0] != "rule"}
                values = [(one, one.nearest(kept.get(one.name, value))) for one, value in donor.values]
                rule = donor.features.rule
                continue
            parameter, value = values[at]
            fraction = self._random.random()
            if isinstance(parameter.domain, Range):
                step = self._random.gauss(0, self._random.choice((0.05, 0.2)))
                fraction = min(max(parameter.fraction_of(value, parameter.domain) + step, 0), 1)
            values[at] = parameter, parameter.at(fraction)
        return _Candidate(values, self._encode(rule, values))

    def _worth(self, seen: Sequence[_Observation], running: Sequence[_Candidate]) -> Floats:
        """Of each candidate in the pool."""
        screen, count = self._screen, len(seen)
        covariance, variance = kernel(
            [one.candidate.features for one in seen], [one.features for one in self._pool]
        )
        noise = np.array([1 / one.estimate.items + one.is_earlier / _EARLIER_ITEMS for one in seen])
        costs = np.array([one.estimate.log_cost for one in seen])
        cost = predict(covariance, variance, costs, 0.02 * noise + 4e-4, _COST_SCALE)
        # Whatever the rule, quality falls as it gets faster. So recipes of a like cost are alike too.
        place = np.r_[costs, cost.mean[count:]]
        covariance = covariance + 2 * np.exp(-2 * np.square(costs[:, None] - place))
        losses = _steadied(np.array([one.estimate.loss for one in seen]))
        loss = predict(covariance, variance + 2, losses, noise / 6, _LOSS_SCALE)
        leader = None if screen.leader is None else screen.estimates[screen.leader]
        if screen.wants_quality:
            worth = _improvement(loss, _steadied(np.array(leader.loss if leader else screen.margin)))
        else:
            to_beat = leader.log_cost if leader else costs.max()
            worth = _improvement(cost, to_beat) - _improvement(cost, to_beat - MOST_GAIN)
            worth *= ndtr((_steadied(np.array(screen.margin / 2)) - loss.mean) / loss.spread)
        if (breaches := np.array([one.is_breach for one in seen], float)).any():
            breach = predict(covariance, variance + 2, breaches, noise / 6 + 0.01, _BREACH_SCALE)
            worth *= ndtr((0.5 - breach.mean) / breach.spread)
        rules = [one.features.rule for one in running]
        return worth[count:] / [1 + 2 * rules.count(one.features.rule) for one in self._pool]


def _steadied(losses: Floats) -> Floats:
    """On this scale, the noise of a rate of failures hardly depends on the rate."""
    return np.sign(losses + 0.05) * np.sqrt(np.abs(losses + 0.05))


def _improvement(belief: Belief, to_beat: Floats | float) -> Floats:
    """By how much each is expected to fall below `to_beat`."""
    z = (to_beat - belief.mean) / belief.spread
    return belief.spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
