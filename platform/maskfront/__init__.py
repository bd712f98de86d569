"""Search the decoding methods of a diffusion language model, and find its quality-latency front.

Importing this package is cheap: Ray, torch and MLflow load only when a call needs them.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskfront.errors import UserError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    import optuna
    import pandas as pd
    from ray import tune
    from ray.tune.schedulers import TrialScheduler

    from maskfront.callbacks import SweepCallback
    from maskfront.config.spec import Spec
    from maskfront.model import Model
    from maskfront.records.front import Front
    from maskfront.studies.result import StudyResult
    from maskfront.sweeps.hooks import Hooks
    from maskfront.sweeps.planning.plan import Plan
    from maskfront.sweeps.session import SweepSession

__all__ = ["UserError", "load", "load_results", "load_study", "load_trials", "open_sweep", "publish", "sweep"]


def load(model: str, *, device: str = "auto", dtype: str = "auto") -> "Model":
    """A hub id, a folder, `tiny` or a published name, ready to `generate` in this process.

    `NAME`, `NAME@alias` and `NAME@3` bring their recipe, dtype and prompt format with them. With any model,
    the last two also name a recipe.
    """
    from maskfront.registry.resolve import load_model

    return load_model(model, device, dtype)


def publish(
    folder: str | Path,
    name: str | None = None,
    *,
    allow_unconfirmed: bool = False,
    apply_prompt: bool = False,
) -> str:
    """Register a sweep's front, as `maskfront publish` does. Returns the new version, as `NAME@3`."""
    from maskfront.registry import publish as publishing

    return str(
        publishing.publish(folder, name, allow_unconfirmed=allow_unconfirmed, apply_prompt=apply_prompt)[0]
    )


def sweep(
    spec: str | Path | Mapping[str, Any] = "demo",
    *,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
    sampler: "optuna.samplers.BaseSampler | str | None" = None,
    scheduler: "TrialScheduler | str | None" = None,
    callbacks: "Sequence[tune.Callback | SweepCallback | str]" = (),
    progress: bool = True,
) -> "Front | StudyResult":
    """Run, resume or extend a sweep, as `maskfront sweep` does, and return `front.json` as an object.

    With lists under `model`, `task` or `seed` it runs a study, and returns a `StudyResult`. A sweep that
    fails there gives a warning, and a cell with an `error`.

    Args:
        spec: A YAML file, the name of a shipped spec, or a spec's keys and values.
        out: The sweep folder, or a URI. By default it is under `MASKFRONT_HOME`.
        overrides: Assignments such as `budget.trials=16`.
        sampler: An Optuna sampler, in place of the spec's.
        scheduler: A Tune scheduler, in place of racing. It cannot stop the baseline.
        callbacks: Tune callbacks and loggers, or `maskfront.callbacks.SweepCallback`s.
        progress: Whether to show the progress on stderr, as the command does.
    """
    from maskfront.cli.view import watching
    from maskfront.studies.plan import plan_study
    from maskfront.studies.run import run_study
    from maskfront.studies.spec import StudySpec, read_sweep_or_study
    from maskfront.sweeps.run import run_sweep

    parsed = read_sweep_or_study(spec, _with_sampler(overrides, sampler))
    watched = watching(is_in_library=True) if progress else nullcontext()
    if isinstance(parsed, StudySpec):
        study = plan_study(parsed, out or None)
        with watched as view:
            return run_study(study, view, sampler, scheduler, callbacks)
    plan, hooks = _plan(parsed, out, sampler, scheduler, callbacks)
    with watched as view:
        return run_sweep(plan, view, hooks=hooks)


def open_sweep(
    spec: str | Path | Mapping[str, Any] = "demo",
    out: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    sampler: "optuna.samplers.BaseSampler | str | None" = None,
    callbacks: "Sequence[SweepCallback]" = (),
) -> "AbstractContextManager[SweepSession]":
    """Load the model on the sweep's workers, for a `tune.Tuner` of your own.

    The session has a `trainable`, our `searcher()` and `scheduler()`, and `confirm()`, which returns the
    front. The arguments are those of `sweep`; `sampler` is the one that `searcher()` asks.
    """
    from maskfront.config.spec import read_spec
    from maskfront.sweeps import run

    plan, hooks = _plan(read_spec(spec, _with_sampler(overrides, sampler)), out, sampler, None, callbacks)
    if hooks.scheduler or hooks.tune_callbacks:
        raise UserError(
            "open_sweep runs no Tuner of its own. Give the scheduler and Tune callbacks to yours."
        )
    return run.open_sweep(plan, hooks=hooks)


def load_results(*folders: str | Path) -> "StudyResult":
    """The results of a study over models, tasks and seeds, or of several sweeps and studies joined."""
    from maskfront.studies.join import read_results

    return read_results(folders)


def load_study(folder: str | Path) -> "optuna.Study":
    """One sweep's trials as an Optuna study in memory. For a study of several sweeps, see `load_results`."""
    from maskfront.sweeps import results

    return results.load_study(folder)


def load_trials(folder: str | Path) -> "pd.DataFrame":
    """A row for each trial of a sweep, with its status, its metrics and settings such as `rule.tau`."""
    from maskfront.sweeps import results

    return results.load_trials(folder)


def _with_sampler(overrides: Sequence[str], sampler: Any) -> Sequence[str]:
    """A grid decides the space, and so belongs in the spec."""
    from maskfront.config.spec import GRID

    return [*overrides, f"sampler={GRID}"] if sampler == GRID else overrides


def _plan(spec: "Spec", out: Any, *hooks: Any) -> "tuple[Plan, Hooks]":
    from maskfront.sweeps.hooks import load_hooks
    from maskfront.sweeps.planning.planner import make_plan

    plan = make_plan(spec, out or None)
    return plan, load_hooks(plan.spec, *hooks)
