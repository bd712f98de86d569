"""One of Optuna's samplers over a space. It never proposes a recipe twice.

The study learns only through `observe`, from a finished trial's recipe. So a resumed sweep, a wider space
and a starting point all take the path that a fresh proposal takes, and the study itself needs no storage.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

import moocore
import numpy as np
import optuna
from optuna.distributions import BaseDistribution

from maskfront.backbones.info import BackboneInfo
from maskfront.config.spec import Sampler
from maskfront.methods import Recipe
from maskfront.search.parameters import Parameter, SuggestFn, from_optuna, lookup
from maskfront.search.samplers import BranchSampler, make_sampler
from maskfront.search.space import InvalidRecipe, Space

_SAMPLER_TRIES, _RANDOM_TRIES = 4, 1000
_BEST, _REMEMBERED, _SLACK = 50, 150, 100
"""A proposal takes TPE time in proportion to the study. So whenever that has grown by `_SLACK`, it is cut
back to the best trials, from which TPE draws, and a sample of the others, which tell it what to avoid."""


class Searcher:
    def __init__(
        self, space: Space, backbone: BackboneInfo, objectives: int, seed: int, sampler: Sampler = "tpe"
    ) -> None:
        self._space, self._backbone, self._random = space, backbone, Random(seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._sampler, self._objectives = sampler, objectives
        self.study = self._new_study(seed % 2**32)
        is_genetic = isinstance(self.study.sampler, optuna.samplers.BaseGASampler)
        self._genome = self._questions() if is_genetic else []
        """Only what every trial has is inherited. So a trial gets random genes for the other branches."""
        self._seen: list[tuple[float, optuna.trial.FrozenTrial]] = []
        """The study's trials, each with how far it breaks the constraints."""

    def propose(self, is_wanted: Callable[[Recipe], bool]) -> Recipe | None:
        """A recipe that `is_wanted` accepts, or None if the space seems to hold no more."""
        for picker in self._pickers():
            with contextlib.suppress(InvalidRecipe):
                if is_wanted(recipe := self._space.draw(picker, self._backbone)):
                    return recipe
        return None

    def observe(
        self, recipe: Mapping[str, Any], losses: Sequence[float], excesses: Mapping[str, float]
    ) -> None:
        """Learn from a finished trial. One with a method that is not in the space teaches nothing."""
        params: dict[str, Any] = {}
        distributions: dict[str, BaseDistribution] = {}

        def note(question: Parameter, value: Any) -> Any:
            name, param, distribution = question.gene(value)
            params[name], distributions[name] = param, distribution
            return value

        def replay(question: Parameter) -> Any:
            value = lookup(recipe, question)
            return note(question, value) if question.admits(value) else question.nearest(value)

        for question in self._genome:
            note(question, question.at(self._random.random()))

        with contextlib.suppress(InvalidRecipe):
            walked = self._space.draw(replay, self._backbone).as_dict()
            if all(
                walked.get(key, {}).get("name") == recipe.get(key, {}).get("name")
                for key in ("rule", "guidance", "steering")
            ):
                trial = optuna.trial.create_trial(
                    params=params,
                    distributions=distributions,
                    values=list(map(float, losses)),
                    constraints=dict(excesses) or None,
                )
                self._add(trial)
                self._seen.append((sum(max(0, excess) for excess in excesses.values()), trial))
        if len(self._seen) >= _REMEMBERED + _SLACK:
            self._forget()

    def _questions(self) -> list[Parameter]:
        """As many of the space's as random walks come upon."""
        found: dict[str, Parameter] = {}

        def pick(question: Parameter) -> Any:
            value = question.at(self._random.random())
            found[question.gene(value)[0]] = question
            return value

        for _ in range(_RANDOM_TRIES):
            with contextlib.suppress(InvalidRecipe):
                self._space.draw(pick, self._backbone)
        return list(found.values())

    def _forget(self) -> None:
        values = np.array([trial.values for _, trial in self._seen])
        breaches = np.array([breach for breach, _ in self._seen])
        ranks = np.zeros(len(values))
        if (feasible := breaches == 0).any():
            ranks[feasible] = moocore.pareto_rank(values[feasible])
        order = sorted(range(len(values)), key=lambda at: (breaches[at], ranks[at], self._random.random()))
        kept = order[:_BEST] + self._random.sample(order[_BEST:], _REMEMBERED - _BEST)
        self._seen = [self._seen[at] for at in sorted(kept)]
        self.study = self._new_study(self._random.getrandbits(32))
        for _, trial in self._seen:
            self._add(trial)

    def _new_study(self, seed: int) -> optuna.Study:
        sampler = make_sampler(self._sampler, seed)
        return optuna.create_study(directions=["minimize"] * self._objectives, sampler=sampler)

    def _add(self, trial: optuna.trial.FrozenTrial) -> None:
        self.study.add_trial(trial)
        if isinstance(self.study.sampler, BranchSampler):
            self.study.sampler.note(trial.distributions)

    def _pickers(self) -> Iterator[SuggestFn]:
        for _ in range(_SAMPLER_TRIES):
            trial = self.study.ask()
            try:
                yield from_optuna(trial)
            finally:
                self.study.tell(trial, state=optuna.trial.TrialState.FAIL)  # Samplers pass over these.
        for _ in range(_RANDOM_TRIES):
            yield lambda question: question.at(self._random.random())
