"""The user's own sampler, scheduler and callbacks: objects, or `module:attr` in the spec."""

import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.samplers import BaseSampler
from ray import tune
from ray.tune.schedulers import TrialScheduler

from maskfront.callbacks import SweepCallback
from maskfront.config.spec import SAMPLERS, Spec
from maskfront.errors import UserError


@dataclass(frozen=True)
class Hooks:
    sampler: BaseSampler | str
    """Or the name of one of ours."""
    scheduler: TrialScheduler | None
    tune_callbacks: Sequence[tune.Callback]
    sweep_callbacks: Sequence[SweepCallback]


def load_hooks(
    spec: Spec, sampler: Any = None, scheduler: Any = None, callbacks: Sequence[Any] = ()
) -> Hooks:
    """A sampler or scheduler that is given replaces the spec's. Callbacks are added to the spec's."""
    sampler, scheduler = sampler or spec.sampler, scheduler or spec.scheduler
    if sampler not in SAMPLERS:
        sampler = _instance("sampler", sampler, BaseSampler)
    if scheduler:
        if "racing" in spec.model_fields_set and spec.racing:
            raise UserError("scheduler: it takes the place of racing. Remove it, or the spec's `racing`.")
        scheduler = _instance("scheduler", scheduler, TrialScheduler)
        if not scheduler.metric:
            goal = spec.goals[0]
            scheduler.set_search_properties(goal.estimated, "min" if goal.sign > 0 else "max")
    loaded = [
        _instance("callbacks", one, tune.Callback, SweepCallback) for one in (*spec.callbacks, *callbacks)
    ]
    of_tune = [one for one in loaded if isinstance(one, tune.Callback)]
    return Hooks(sampler, scheduler, of_tune, [one for one in loaded if isinstance(one, SweepCallback)])


def _instance(key: str, given: Any, *kinds: type) -> Any:
    """`given` is an instance, a class or function that makes one, or the `module:attr` of any of those."""
    if isinstance(given, str) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would. A console script leaves it out.
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
        if callable(found) and not isinstance(found, kinds):
            found = found()
    except Exception as error:
        raise UserError(
            f"{key}: cannot load {given!r} ({type(error).__name__}: {error}). Name an object, or a class or "
            "function that needs no arguments, as module:attr."
        ) from error
    if not isinstance(found, kinds):
        wanted = " or a ".join(f"{kind.__module__.partition('.')[0]} {kind.__name__}" for kind in kinds)
        raise UserError(f"{key}: {given!r} is a {type(found).__name__}. Give a {wanted}.")
    return found
