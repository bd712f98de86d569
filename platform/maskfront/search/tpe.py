"""Multivariate TPE for a conditional space."""

import warnings
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

Group = dict[str, BaseDistribution]


class BranchSampler(optuna.samplers.BaseSampler):
    """Multivariate TPE, at the cost of one branch of the space and not of all.

    Parameters that always occur together form a group, and each group is drawn jointly, as with `group=True`.
    Optuna then draws every group for every proposal, though a recipe uses those of only one rule.
    """

    def __init__(self, seed: int, constant_liar: bool = False) -> None:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            self._tpe = optuna.samplers.TPESampler(
                seed=seed, multivariate=True, group=False, constant_liar=constant_liar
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
