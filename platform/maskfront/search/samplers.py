"""Optuna's samplers, fitted to a conditional space and to a study that is told only of finished trials."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from maskfront.config.spec import Sampler

Group = dict[str, BaseDistribution]
_POPULATION = 16
"""With Optuna's 50, a search of the default size would hardly leave its first generation."""
_MUTATION = 0.1
"""Optuna's is one gene of all, and most genes belong to other rules."""


def make_sampler(name: Sampler, seed: int) -> optuna.samplers.BaseSampler:
    samplers = optuna.samplers
    makers: dict[Sampler, Callable[[], optuna.samplers.BaseSampler]] = {
        "tpe": lambda: BranchSampler(seed),
        "tpe_independent": lambda: samplers.TPESampler(seed=seed, multivariate=False, constant_liar=False),
        "nsga2": lambda: _Nsga2(seed=seed, population_size=_POPULATION, mutation_prob=_MUTATION),
        "nsga3": lambda: _Nsga3(seed=seed, population_size=_POPULATION, mutation_prob=_MUTATION),
        "gp": lambda: samplers.GPSampler(seed=seed),
        "qmc": lambda: samplers.QMCSampler(seed=seed, scramble=True),
        "random": lambda: samplers.RandomSampler(seed=seed),
    }
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return makers[name]()


class _InTurn(optuna.samplers.BaseGASampler):
    """A trial's generation is its place among the finished ones, for Optuna marks only those that it drew."""

    def get_trial_generation(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return len(study.get_trials(False, [TrialState.COMPLETE])) // _POPULATION

    def get_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        return study.get_trials(False, [TrialState.COMPLETE])[generation * _POPULATION :][:_POPULATION]


class _Nsga2(_InTurn, optuna.samplers.NSGAIISampler):
    pass


class _Nsga3(_InTurn, optuna.samplers.NSGAIIISampler):
    pass


class BranchSampler(optuna.samplers.BaseSampler):
    """Multivariate TPE, at the cost of one branch of the space and not of all.

    Parameters that always occur together form a group, and each group is drawn jointly, as with `group=True`.
    Optuna then draws every group for every proposal, though a recipe uses those of only one rule.
    """

    def __init__(self, seed: int) -> None:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            self._tpe = optuna.samplers.TPESampler(
                seed=seed, multivariate=True, group=False, constant_liar=False
            )
        self.groups: list[Group] = []
        self._trial: tuple[str, int] | None = None
        self._drawn: dict[str, Any] = {}

    def note(self, used: Mapping[str, BaseDistribution]) -> None:
        """Split the groups by the parameters of a finished trial."""
        known = {name for group in self.groups for name in group}
        halves = [
            {name: one for name, one in group.items() if (name in used) == is_used}
            for group in self.groups
            for is_used in (True, False)
        ]
        new = {name: one for name, one in sorted(used.items()) if name not in known}
        self.groups = [group for group in (*halves, new) if group]

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Group:
        return {}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Group) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if self._trial != (study.study_name, trial.number):
            self._trial, self._drawn = (study.study_name, trial.number), {}
        if param_name not in self._drawn:
            group = next((group for group in self.groups if param_name in group), {})
            self._drawn |= self._tpe.sample_relative(study, trial, group)
        if param_name in self._drawn:
            return self._drawn[param_name]
        return self._tpe.sample_independent(study, trial, param_name, param_distribution)
