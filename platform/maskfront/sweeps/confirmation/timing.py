"""Times the finalists, alone and under load: warm, without the memo, on one kind of worker."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import fmean

import numpy as np

from maskfront.callbacks import SweepCallback
from maskfront.engine.request import DecodeError
from maskfront.engine.traffic import Traffic
from maskfront.evaluation.evaluator import Evaluator
from maskfront.fingerprints import fingerprint
from maskfront.methods import Recipe
from maskfront.records.manifest import Timing
from maskfront.records.report.numbers import counted
from maskfront.records.rows import Trial
from maskfront.sweeps.confirmation.load import measure_under_load
from maskfront.sweeps.confirmation.speculation import choose_guesses, guesses_to_try


class TimingError(DecodeError):
    def __init__(self, trial: Trial, reason: str) -> None:
        super().__init__(f"trial {trial.trial}, while it was timed: {reason}")
        self.trial, self.reason = trial, reason


@contextmanager
def _blaming(trial: Trial) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        raise TimingError(trial, str(error)) from error


def measured_metrics(timing: Timing) -> dict[str, float]:
    metrics = {"latency_s": fmean(timing.seconds), "latency_p95_s": float(np.quantile(timing.seconds, 0.95))}
    return metrics | ({} if timing.throughput_rps is None else {"throughput_rps": timing.throughput_rps})


def deciding_metrics(timing: Timing) -> dict[str, float]:
    """Those that objectives refer to: where there is a `load`, its figures replace those taken alone."""
    return measured_metrics(timing) | (timing.under_load.metrics if timing.under_load else {})


async def measure_latency(
    evaluator: Evaluator, trials: Sequence[Trial], callback: SweepCallback
) -> dict[int, Timing]:
    """Time each trial, or return the folder's timings if they are of these trials, items and hardware."""
    plan, manifest = evaluator.plan, evaluator.manifest
    load = plan.spec.wants_throughput and plan.spec.concurrency
    numbers = sorted(trial.trial for trial in trials)
    guesses = guesses_to_try(plan)
    given = filter(None, [any(guesses) and guesses, plan.spec.load and plan.spec.load.model_dump()])
    timed = fingerprint(numbers, [case.id for case in plan.timed], load, manifest.hardware, *given)
    if manifest.timed != timed:
        callback.on_stage(f"Timing {counted(len(trials), 'recipe')} alone")
        manifest.forget_timings()
        manifest.timings, manifest.timed = await measure_side_by_side(evaluator, trials, callback), timed
        plan.folder.write_manifest(manifest)
    return manifest.timings


async def measure_side_by_side(
    evaluator: Evaluator, trials: Sequence[Trial], callback: SweepCallback
) -> dict[int, Timing]:
    """Time the recipes in turn on each item, so that a machine that slows down does so for all."""
    plan, backend = evaluator.plan, evaluator.backend
    timings = await _with_guesses(evaluator, trials)
    recipes = [timed_recipe(evaluator, trial, timings[trial.trial]) for trial in trials]
    for done, case in enumerate(plan.timed, 1):
        requests = [evaluator.outputs.request(recipe, case) for recipe in recipes]
        try:
            results = await backend.measure(requests, warm_for=tuple(timings))
        except DecodeError:
            for trial, request in zip(trials, requests, strict=True):
                with _blaming(trial):
                    await backend.measure([request])
            raise
        for timing, (seconds, tokens) in zip(timings.values(), results, strict=True):
            timing.seconds.append(seconds)
            timing.answer_tokens += tokens
        callback.on_progress("items timed", done, len(plan.timed))
    if plan.spec.wants_throughput:
        for done, (trial, recipe) in enumerate(zip(trials, recipes, strict=True), 1):
            with _blaming(trial):
                await _time_in_batches(evaluator, recipe, timings[trial.trial], warm_for=tuple(timings))
            callback.on_progress("recipes timed under load", done, len(recipes))
    return timings


async def _time_in_batches(evaluator: Evaluator, recipe: Recipe, timing: Timing, warm_for: Hashable) -> None:
    plan, load, concurrency = evaluator.plan, evaluator.plan.spec.load, evaluator.plan.spec.concurrency
    # A tail needs more items than a mean does.
    cases = (plan.items.search or plan.items.holdout)[: load.timed_requests] if load else plan.timed
    requests = [evaluator.outputs.request(recipe, case) for case in cases]
    measure = partial(evaluator.backend.measure_under_load, requests, warm_for=warm_for)
    if load:
        timing.under_load, timing.throughput_rps = await measure_under_load(measure, load, concurrency)
    else:
        timing.throughput_rps = (
            await measure(Traffic(max(len(cases), 2 * concurrency), concurrency))
        ).requests_per_s


def timed_recipe(evaluator: Evaluator, trial: Trial, timing: Timing) -> Recipe:
    """A trial's recipe, with the guesses that it was timed with."""
    recipe = evaluator.trials.recipe(trial)
    return recipe if timing.speculate is None else recipe.speculating(timing.speculate)


async def _with_guesses(evaluator: Evaluator, trials: Sequence[Trial]) -> dict[int, Timing]:
    """Empty timings that hold each trial's `speculate`. One that has been timed before keeps its own."""
    known = evaluator.manifest.timings
    chosen = {one.trial: known[one.trial].speculate for one in trials if one.trial in known}
    for trial in trials if guesses_to_try(evaluator.plan) else ():
        if trial.trial not in chosen:
            with _blaming(trial):
                chosen[trial.trial] = await choose_guesses(evaluator, evaluator.trials.recipe(trial))
    return {trial.trial: Timing(speculate=chosen.get(trial.trial)) for trial in trials}
