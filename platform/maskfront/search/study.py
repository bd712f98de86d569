"""The Optuna study of a sweep: one Optuna trial for each of the sweep's, with its real parameters.

A stopped trial is COMPLETE, since a pruned one cannot carry values. It breaks the constraint `stopped`, which
keeps it out of `best_trials`.
"""

import json
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from random import Random
from typing import TYPE_CHECKING, Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from maskfront.backbones.info import BackboneInfo
from maskfront.methods import Range, Recipe
from maskfront.records.rows import Trial
from maskfront.search.parameters import Parameter, SuggestFn
from maskfront.search.recipe_sampler import RecipeSampler
from maskfront.search.space import InvalidRecipe, Space

if TYPE_CHECKING:
    from maskfront.config.spec import Spec

STOPPED = "stopped"
Params = dict[str, tuple[Any, BaseDistribution]]
"""By name, a value and its distribution."""
_SAMPLER_TRIES, _RANDOM_TRIES = 4, 1000
_STATES = {"running": TrialState.RUNNING, "failed": TrialState.FAIL}


class RecipeStudy:
    """Asks a sampler for recipes of a space, and tells it their results. It never proposes one twice."""

    def __init__(
        self,
        spec: "Spec",
        space: Space,
        backbone: BackboneInfo,
        sampler: optuna.samplers.BaseSampler,
        storage: BaseStorage | None = None,
    ) -> None:
        storage = storage or InMemoryStorage()
        self._spec, self._space, self._backbone, self._storage = spec, space, backbone, storage
        create_study(spec, storage)
        self.study = _StoppableStudy(spec.name, storage, sampler)
        self._study_id = storage.get_study_id_from_name(spec.name)
        self._random = Random(spec.seed)
        self._choices: dict[str, tuple[Any, ...]] = {}
        self._asked: optuna.Trial | None = None
        self._running: dict[int, optuna.Trial] = {}

    def add(self, trials: Iterable[Trial], earlier: Mapping[str, FrozenTrial]) -> None:
        """Take in trials that have ended. `earlier` has what a stored study knew of them, by recipe."""
        for trial in filter(self._is_shown, trials):
            self.study.add_trial(frozen(self._spec, trial, self._params_of(trial), earlier.get(trial.recipe)))

    def ask(
        self,
        is_wanted: Callable[[Recipe], bool],
        part: Space | None = None,
        sampler: optuna.samplers.BaseSampler | None = None,
    ) -> Recipe | None:
        """A recipe that `is_wanted` accepts, or None if there seems to be no more. Call `start` next.

        It may be drawn from a `part` of the space, by that part's own `sampler`.
        """
        if self.study.is_stopped:
            return None
        self._asked = self._asked or self.study.ask()
        for suggest in self._suggest_fns(self._asked, sampler or self.study.sampler):
            with suppress(InvalidRecipe):
                recipe = (part or self._space).draw(suggest, self._backbone)
                if is_wanted(recipe):
                    return recipe
        return None

    def start(self, trial: Trial) -> None:
        """Bind a trial to the Optuna trial that was asked for it, or to a new one if none was."""
        if trial.trial in self._running or not self._is_shown(trial):
            return
        params = self._params_of(trial)
        if self._asked is None:
            self.study.enqueue_trial({name: value for name, (value, _) in params.items()})
        started, self._asked = self._asked or self.study.ask(), None
        for name, (value, distribution) in params.items():
            value = distribution.to_internal_repr(value)
            self._storage.set_trial_param(self._id_of(started), name, value, distribution)
        for key in ("trial", "recipe", "origin"):
            started.set_user_attr(key, _user_attrs(trial)[key])
        self._running[trial.trial] = started

    def tell(self, trial: Trial) -> None:
        if trial.trial not in self._running:
            return
        started, ended = self._running.pop(trial.trial), frozen(self._spec, trial, {})
        for key in ended.user_attrs.keys() - started.user_attrs.keys():
            started.set_user_attr(key, ended.user_attrs[key])
        for name, excess in ended.constraints.items():
            started.set_constraint(name, excess)
        self.study.tell(started, ended.values, ended.state)

    def _is_shown(self, trial: Trial) -> bool:
        """Optuna's samplers model the parameters that all trials share, so they see only the space's."""
        if isinstance(self.study.sampler, RecipeSampler):
            return True
        return self._space.admits(json.loads(trial.recipe), self._backbone)

    def _suggest_fns(self, asked: optuna.Trial, sampler: optuna.samplers.BaseSampler) -> Iterator[SuggestFn]:
        """A few tries with the sampler, and then many at random.

        The sampler is called as `Trial.suggest_*` would call it, but nothing is stored before `start`. So a
        recipe that is refused leaves no trace, and the study has the rounded values that really run.
        """
        for _ in range(_SAMPLER_TRIES):
            yield self._from_sampler(deepcopy(self._storage.get_trial(self._id_of(asked))), sampler)
        for _ in range(_RANDOM_TRIES):
            yield lambda parameter: parameter.at(self._random.random())

    def _from_sampler(self, draft: FrozenTrial, sampler: optuna.samplers.BaseSampler) -> SuggestFn:
        study = self.study
        relative = sampler.sample_relative(study, draft, sampler.infer_relative_search_space(study, draft))

        def suggest(parameter: Parameter) -> Any:
            name, distribution = self._distribution_of(parameter)
            if parameter.name in relative:
                param = relative[parameter.name]
            else:
                param = sampler.sample_independent(study, draft, name, distribution)
            draft.params[name], draft.distributions[name] = param, distribution
            domain = parameter.domain
            if parameter.name not in relative and not _holds(distribution, param):
                warnings.warn(
                    f"sampler: it proposes values of {name} that the space does not hold, and others run in "
                    "their place. Widen the spec's `space`.",
                    stacklevel=1,
                )
            if isinstance(domain, Range):
                return parameter.rounded(parameter.nearest(param), domain)
            allowed = [value for value in domain.values if as_param(value) == param]
            return self._random.choice(allowed or domain.values)

        return suggest

    def _params_of(self, trial: Trial) -> Params:
        params = {}
        for parameter, value in self._space.values_of(json.loads(trial.recipe), self._backbone).values:
            name, distribution = self._distribution_of(parameter)
            params[name] = as_param(value), distribution
        return params

    def _distribution_of(self, parameter: Parameter) -> tuple[str, BaseDistribution]:
        """Its name in the study, and its distribution. Optuna lets no name change its choices."""
        name, domain = parameter.name, parameter.domain
        if isinstance(domain, Range):
            log = domain.scale == "log"
            if parameter.integer:
                return name, IntDistribution(math.ceil(domain.low), math.floor(domain.high), log)
            return name, FloatDistribution(domain.low, domain.high, log)
        choices = tuple(map(as_param, parameter.all_choices or domain.values))
        if set(choices) <= set(self._choices.setdefault(name, choices)):
            return name, CategoricalDistribution(self._choices[name])
        return f"{name} of {choices}", CategoricalDistribution(choices)

    def _id_of(self, trial: optuna.Trial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)


class _StoppableStudy(optuna.Study):
    """Lets an exhaustive sampler say that it is done, which Optuna allows only within `optimize`."""

    is_stopped = False

    def stop(self) -> None:
        self.is_stopped = True


def create_study(spec: "Spec", storage: BaseStorage | None = None) -> optuna.Study:
    """An empty study with the spec's objectives."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    directions = [StudyDirection.MINIMIZE if one.sign > 0 else StudyDirection.MAXIMIZE for one in spec.goals]
    study = optuna.create_study(study_name=spec.name, directions=directions, storage=storage)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([goal.estimated for goal in spec.goals])
    return study


def frozen(spec: "Spec", trial: Trial, params: Params, earlier: FrozenTrial | None = None) -> FrozenTrial:
    """A trial as Optuna has it. From `earlier` come its times, and what its sampler had noted on it."""
    names = [goal.estimated for goal in (*spec.goals, *map(spec.goal, spec.searched_constraints))]
    has_values = trial.status not in _STATES and all(name in trial.figures for name in names)
    noted = earlier.system_attrs if earlier else {}
    made = optuna.trial.create_trial(
        state=TrialState.COMPLETE if has_values else _STATES.get(trial.status, TrialState.RUNNING),
        values=[trial.figures[goal.estimated] for goal in spec.goals] if has_values else None,
        params={name: value for name, (value, _) in params.items()},
        distributions={name: distribution for name, (_, distribution) in params.items()},
        user_attrs=_user_attrs(trial),
        system_attrs={key: value for key, value in noted.items() if not key.startswith("constraints")},
        constraints=(
            {**spec.excesses(trial.figures), STOPPED: float(trial.status == "stopped")}
            if has_values
            else None
        ),
    )
    if earlier and earlier.datetime_complete and made.datetime_complete:
        made.datetime_start, made.datetime_complete = earlier.datetime_start, earlier.datetime_complete
    return made


def as_param(value: Any) -> Any:
    """Optuna stores only scalars, so any other value becomes JSON."""
    return value if value is None or isinstance(value, int | float | str) else json.dumps(value)


def _holds(distribution: BaseDistribution, param: Any) -> bool:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return bool(distribution.low <= param <= distribution.high)
    return isinstance(distribution, CategoricalDistribution) and param in distribution.choices


def _user_attrs(trial: Trial) -> dict[str, Any]:
    keys = ("trial", "origin", "status", "reason", "stopped_by", "stopped_at")
    return {"recipe": json.loads(trial.recipe), **{key: getattr(trial, key) for key in keys}}
