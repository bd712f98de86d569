"""The base of our own Optuna samplers."""

from abc import ABC
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from maskfront.backbones.info import BackboneInfo
from maskfront.search.space import Space


class RecipeSampler(optuna.samplers.BaseSampler, ABC):
    """Proposes a whole recipe in `sample_relative`.

    It learns from each trial's recipe, not its parameters, so it is also shown the trials outside the space.
    """

    def __init__(self, space: Space, backbone: BackboneInfo, seed: int) -> None:
        self._space, self._backbone, self._random = space, backbone, Random(seed)
        self._count, self._unfinished = 0, list[int]()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        fallback = optuna.samplers.RandomSampler(self._random.getrandbits(32))
        return fallback.sample_independent(study, trial, param_name, param_distribution)

    def _changed_trials(self, study: optuna.Study) -> list[FrozenTrial]:
        """The trials that are new since the last call, or were unfinished then, in the study's order."""
        trials = study.get_trials(deepcopy=False)
        changed = [trials[number] for number in self._unfinished] + trials[self._count :]
        self._count, self._unfinished = len(trials), [t.number for t in changed if not t.state.is_finished()]
        return changed
