"""The user's own sampler, scheduler and callbacks: objects, or `module:attr` in the spec."""

import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.samplers import BaseSampler
from ray import tune
from ray.tune.schedulers import HyperBandScheduler, PopulationBasedTraining, TrialScheduler

from maskfront.callbacks import SweepCallback
from maskfront.config.spec import EDGE, GRID, SAMPLERS, Spec
from maskfront.errors import UserError, suggest
from maskfront.evaluation.metrics import COSTS
from maskfront.evaluation.racing import rungs
from maskfront.runtime.ray_compat import scheduler_clock

_CLOCKS = ("items", "training_iteration", "time_total_s", "iterations_since_restore", "time_since_restore")


@dataclass(frozen=True)
class Hooks:
    sampler: BaseSampler | str
    """Or the name of one of ours."""
    scheduler: TrialScheduler | None
    tune_callbacks: Sequence[tune.Callback]
    sweep_callbacks: Sequence[SweepCallback]

    @property
    def names(self) -> dict[str, str]:
        """The sampler and any scheduler, as the folder records them."""
        chosen = {"sampler": self.sampler, "scheduler": self.scheduler}
        return {
            key: one if isinstance(one, str) else f"{type(one).__module__}:{type(one).__qualname__}"
            for key, one in chosen.items()
            if one
        }

    def cautions(self, spec: Spec, items: int) -> list[str]:
        """Why the scheduler will stop no trial, or all."""
        notes, (time_attr, max_t), first = [], scheduler_clock(self.scheduler), spec.racing_settings.first
        if time_attr == "items" and max_t < items:
            notes.append(
                f"it stops trials at {max_t} of the {items} search items, and a stopped trial is no "
                f"finalist. Give it max_t={items}."
            )
        if self.scheduler and next(rungs(first, items)) == items:
            notes.append(
                f"a trial runs all {items} search items in its first step, so none can be stopped. "
                f"Raise `items.search` past {first + first // 2}."
            )
        if isinstance(self.scheduler, HyperBandScheduler) and not spec.max_concurrent_trials:
            notes.append(
                "HyperBand stops nothing until a bracket is full of running trials. Set "
                "`max_concurrent_trials` to a bracket's size, or use ASHA."
            )
        return [f"scheduler: {note}" for note in notes]


def load_hooks(spec: Spec, sampler: Any = None, scheduler: Any = None, callbacks: Any = ()) -> Hooks:
    """A sampler or scheduler that is given replaces the spec's. Callbacks are added to the spec's."""
    sampler, scheduler = sampler or spec.sampler, scheduler or spec.scheduler
    callbacks = callbacks if isinstance(callbacks, list | tuple) else [callbacks]
    if sampler == EDGE and not spec.is_screened:
        raise UserError(
            f"sampler: '{EDGE}' serves only `aim: ship` and `methods`. Set one, or choose another sampler."
        )
    if spec.sampler == GRID != sampler:
        raise UserError("sampler: the spec is a grid, which has no use for one. Remove either.")
    if scheduler and (sampler == GRID or spec.aim == "methods"):
        reason = "a grid runs every cell in full" if sampler == GRID else "one method would stop another"
        raise UserError(f"scheduler: {reason}. Leave it out.")
    if sampler not in SAMPLERS:
        if isinstance(sampler, str) and not {":", "."} & set(sampler):
            raise UserError(f"sampler: '{sampler}' is unknown. {suggest(sampler, SAMPLERS)}")
        sampler = _instance("sampler", sampler, BaseSampler)
    if scheduler:
        if "racing" in spec.model_fields_set and spec.racing:
            raise UserError("scheduler: it takes the place of racing. Remove it, or the spec's `racing`.")
        scheduler = _instance("scheduler", scheduler, TrialScheduler)
        _configure_scheduler(scheduler, spec)
    loaded = [
        _instance("callbacks", one, tune.Callback, SweepCallback) for one in (*spec.callbacks, *callbacks)
    ]
    of_tune = [one for one in loaded if isinstance(one, tune.Callback)]
    return Hooks(sampler, scheduler, of_tune, [one for one in loaded if isinstance(one, SweepCallback)])


def _configure_scheduler(scheduler: TrialScheduler, spec: Spec) -> None:
    """Give a scheduler the metric and mode that it lacks, and refuse one that could never act."""
    if isinstance(scheduler, PopulationBasedTraining):
        raise UserError("scheduler: a trial's recipe cannot change while it runs, as in PBT. Try ASHA.")
    costs = [name for name in COSTS if name != "throughput" or spec.wants_throughput]
    samples = [f"pass@{k}" for k in (1, spec.repeats) if spec.repeats > 1]
    names = (*spec.task.metrics, *spec.task.summary_metrics, *costs, *samples, *spec.searched_constraints)
    signs = {goal.estimated: goal.sign for goal in (*spec.goals, *map(spec.goal, names))}
    signs |= {"token_rows": 1, "answer_tokens": 1}
    metric, (time_attr, _) = scheduler.metric or spec.goals[0].estimated, scheduler_clock(scheduler)
    if metric not in signs:
        raise UserError(f"scheduler: no trial reports the metric '{metric}'. {suggest(metric, signs)}")
    if time_attr and time_attr not in _CLOCKS:
        raise UserError(
            f"scheduler: no trial reports the time_attr '{time_attr}'. {suggest(time_attr, _CLOCKS)}"
        )
    scheduler.set_search_properties(metric, None)  # Each call does nothing where the user has chosen.
    scheduler.set_search_properties(None, "min" if signs[metric] > 0 else "max")


def _instance(key: str, given: Any, *kinds: type) -> Any:
    """`given` is an instance, a class or function that makes one, or the `module:attr` of any of those."""
    if isinstance(given, str) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would. A console script leaves it out.
    wanted = " or ".join(f"{kind.__module__.partition('.')[0]}'s {kind.__name__}" for kind in kinds)
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
        if callable(found) and not isinstance(found, kinds):
            found = found()
    except Exception as error:
        raise UserError(
            f"{key}: cannot load {given!r} ({type(error).__name__}: {error}). Give an instance of {wanted}, "
            "or a class or function that makes one without arguments, or the module:attr of either."
        ) from error
    if not isinstance(found, kinds):
        raise UserError(f"{key}: {given!r} is a {type(found).__name__}. Give an instance of {wanted}.")
    return found
