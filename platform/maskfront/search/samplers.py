"""The samplers that a spec can name: Optuna's, adapted to a conditional space and to long searches."""

import json
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import moocore
import numpy as np
import optuna
from optuna import samplers
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from maskfront.backbones.info import BackboneInfo
from maskfront.methods import Range
from maskfront.search.parameters import Parameter
from maskfront.search.recipe_sampler import RecipeSampler
from maskfront.search.space import InvalidRecipe, Space
from maskfront.search.study import STOPPED, as_param
from maskfront.search.tpe import BranchSampler

_POPULATION = 16
"""With Optuna's 50, a search of the default size would hardly leave its first generation."""
_MUTATION = 0.1
"""Optuna's is one gene of all, and most genes belong to other rules."""
_BEST, _REMEMBERED, _SLACK = 50, 150, 100
"""A proposal takes TPE time in proportion to its history. So whenever that has grown by `_SLACK`, it is cut
back to the best trials, from which TPE draws, and a sample of the others, which tell it what to avoid."""
_GENOME_DRAWS = 1000


class SpaceSampler(RecipeSampler):
    """Proposes whole recipes with one of Optuna's samplers, which sees a rescaled and bounded history.

    In that history every range runs from 0 to 1. This gives the sampler the logit scale, which Optuna lacks,
    and one distribution for a range whose ends depend on other values, as multivariate TPE needs.
    """

    def __init__(
        self, name: str, space: Space, backbone: BackboneInfo, seed: int, constant_liar: bool = False
    ) -> None:
        """With `constant_liar`, TPE keeps away from the trials that are running."""
        super().__init__(space, backbone, seed)
        self._name, self._seed, self._constant_liar = name, seed % 2**32, constant_liar
        self._history: optuna.Study | None = None
        self._finished: list[FrozenTrial] = []
        self._running: dict[int, optuna.Trial] = {}
        self._learnt: dict[int, list[float]] = {}
        """By its number in the sweep, the losses of each trial that has been taken in."""
        self._genome = self._all_parameters() if name.startswith("nsga") else []
        """Only what every trial has is inherited. So a trial gets random genes for the other branches."""

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        history = self._catch_up(study)
        self._withdraw(trial.number)
        self._running[trial.number] = proposal = history.ask()
        params = {}

        def suggest(parameter: Parameter) -> Any:
            if isinstance(parameter.domain, Range):
                value = parameter.at(proposal.suggest_float(parameter.name, 0, 1))
            else:
                name, options = _labelled(parameter.name, parameter.domain.values)
                value = parameter.domain.values[options.index(proposal.suggest_categorical(name, options))]
            params[parameter.name] = as_param(value)
            return value

        with suppress(InvalidRecipe):
            self._space.draw(suggest, self._backbone)
        return params

    def _catch_up(self, study: optuna.Study) -> optuna.Study:
        """Take in the study's newly finished trials, and return the history."""
        signs = np.array([1.0 if one.name == "MINIMIZE" else -1.0 for one in study.directions])
        if self._history is None:
            self._start_history(len(signs), self._seed)
        for trial in self._changed_trials(study):
            if not trial.state.is_finished():
                continue
            self._withdraw(trial.number)
            if trial.values and trial.user_attrs["trial"] not in self._learnt:
                self._learn(trial, signs * trial.values)
            if len(self._finished) >= _REMEMBERED + _SLACK:
                self._cut_back()
        assert self._history
        return self._history

    def _learn(self, trial: FrozenTrial, own_losses: np.ndarray) -> None:
        # Luck on a few items must not lift a stopped trial over the one that beat it.
        losses = np.maximum(own_losses, self._learnt.get(trial.user_attrs["stopped_by"], own_losses))
        self._learnt[trial.user_attrs["trial"]] = losses.tolist()
        values, has_known_methods = self._space.values_of(trial.user_attrs["recipe"], self._backbone)
        if not has_known_methods:
            return
        fillers = [(parameter, parameter.at(self._random.random())) for parameter in self._genome]
        genes = [_rescaled(parameter, value) for parameter, value in (*fillers, *values)]
        excesses = {name: excess for name, excess in trial.constraints.items() if name != STOPPED}
        rescaled = optuna.trial.create_trial(
            params={name: value for name, value, _ in genes},
            distributions={name: distribution for name, _, distribution in genes},
            values=losses.tolist(),
            constraints=excesses or None,
        )
        self._finished.append(rescaled)
        self._add(rescaled)

    def _cut_back(self) -> None:
        values = np.array([trial.values for trial in self._finished])
        breaches = np.array([sum(max(0, x) for x in one.constraints.values()) for one in self._finished])
        ranks, feasible = np.zeros(len(values)), breaches == 0
        if feasible.any():
            ranks[feasible] = moocore.pareto_rank(values[feasible])
        order = sorted(range(len(values)), key=lambda at: (breaches[at], ranks[at], self._random.random()))
        kept = order[:_BEST] + self._random.sample(order[_BEST:], _REMEMBERED - _BEST)
        self._finished = [self._finished[at] for at in sorted(kept)]
        self._start_history(values.shape[1], self._random.getrandbits(32))

    def _start_history(self, objectives: int, seed: int) -> None:
        sampler = _make_sampler(self._name, seed, self._constant_liar)
        self._history = optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)
        self._running.clear()
        for trial in self._finished:
            self._add(trial)

    def _add(self, trial: FrozenTrial) -> None:
        assert self._history
        self._history.add_trial(trial)
        if isinstance(self._history.sampler, BranchSampler):
            self._history.sampler.note(trial.distributions)

    def _withdraw(self, number: int) -> None:
        if number in self._running:
            proposal = self._running.pop(number)
            proposal.study.tell(proposal, state=TrialState.FAIL)  # Samplers pass over these.

    def _all_parameters(self) -> list[Parameter]:
        """As many of the space's parameters as random draws come upon."""
        found: dict[str, Parameter] = {}

        def suggest(parameter: Parameter) -> Any:
            value = parameter.at(self._random.random())
            found[_rescaled(parameter, value)[0]] = parameter
            return value

        for _ in range(_GENOME_DRAWS):
            with suppress(InvalidRecipe):
                self._space.draw(suggest, self._backbone)
        return list(found.values())


def _rescaled(parameter: Parameter, value: Any) -> tuple[str, Any, BaseDistribution]:
    """A value as the history records it: the name, the value and its distribution."""
    domain = parameter.domain
    if isinstance(domain, Range):
        return parameter.name, parameter.fraction_of(value, domain), FloatDistribution(0, 1)
    name, options = _labelled(parameter.name, domain.values)
    return name, options[domain.values.index(value)], CategoricalDistribution(options)


def _labelled(name: str, values: tuple[Any, ...]) -> tuple[str, list[Any]]:
    """A name and options for a choice. Optuna lets no name change its options, so they are part of it."""
    options = [json.dumps(value) for value in values]
    return f"{name} of {','.join(options)}", options


def _make_sampler(name: str, seed: int, constant_liar: bool) -> samplers.BaseSampler:
    makers: Mapping[str, Callable[[], samplers.BaseSampler]] = {
        "tpe": lambda: BranchSampler(seed, constant_liar),
        "tpe_independent": lambda: samplers.TPESampler(
            seed=seed, multivariate=False, constant_liar=constant_liar
        ),
        "nsga2": lambda: _Nsga2(seed=seed, population_size=_POPULATION, mutation_prob=_MUTATION),
        "nsga3": lambda: _Nsga3(seed=seed, population_size=_POPULATION, mutation_prob=_MUTATION),
        "gp": lambda: samplers.GPSampler(seed=seed),
        "qmc": lambda: samplers.QMCSampler(seed=seed, scramble=True),
        "random": lambda: samplers.RandomSampler(seed=seed),
    }
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return makers[name]()


class _GenerationsInOrder(samplers.BaseGASampler):
    """A trial's generation is its place among the finished ones, for Optuna marks only those that it drew."""

    def get_trial_generation(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return len(study.get_trials(False, [TrialState.COMPLETE])) // _POPULATION

    def get_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        return study.get_trials(False, [TrialState.COMPLETE])[generation * _POPULATION :][:_POPULATION]


class _Nsga2(_GenerationsInOrder, samplers.NSGAIISampler):
    pass


class _Nsga3(_GenerationsInOrder, samplers.NSGAIIISampler):
    pass
