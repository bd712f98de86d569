"""The finalists' latency, measured: one request at a time, warm, with the memo off, on one kind of worker."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import numpy as np

from maskfront.callbacks import SweepCallback
from maskfront.engine.request import DecodeError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.splits import fingerprint
from maskfront.records.manifest import Timing
from maskfront.records.rows import Trial


class Untimeable(DecodeError):
    def __init__(self, trial: Trial, reason: str) -> None:
        super().__init__(f"trial {trial.trial}, while it was timed: {reason}")
        self.trial, self.reason = trial, reason


@contextmanager
def _blaming(trial: Trial) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        raise Untimeable(trial, str(error)) from error


def measured_figures(timing: Timing) -> dict[str, float]:
    figures = {"latency_s": fmean(timing.seconds), "latency_p95_s": float(np.quantile(timing.seconds, 0.95))}
    return figures | ({} if timing.throughput_rps is None else {"throughput_rps": timing.throughput_rps})


async def timings_of(
    evaluator: Evaluator, trials: Sequence[Trial], callback: SweepCallback
) -> dict[int, Timing]:
    """By trial. The folder's are used if they are of these very recipes, items and hardware."""
    plan, manifest = evaluator.plan, evaluator.manifest
    load = plan.spec.wants_throughput and plan.spec.concurrency
    numbers = sorted(trial.trial for trial in trials)
    timed = fingerprint(numbers, [case.id for case in plan.timed], load, manifest.hardware)
    if manifest.timed != timed:
        callback.stage(f"Timing {len(trials)} recipes alone")
        manifest.timings, manifest.timed = await _measure(evaluator, trials, callback), timed
        plan.folder.write_manifest(manifest)
    return manifest.timings


async def _measure(
    evaluator: Evaluator, trials: Sequence[Trial], callback: SweepCallback
) -> dict[int, Timing]:
    """Recipes take turns on each item, so a machine that slows down does so for all of them."""
    plan, pool = evaluator.plan, evaluator.pool
    recipes = [evaluator.recipe(trial) for trial in trials]
    timings = {trial.trial: Timing() for trial in trials}
    for done, case in enumerate(plan.timed, 1):
        requests = [evaluator.request(recipe, case) for recipe in recipes]
        try:
            results = await pool.measure(requests, warm_for=tuple(timings))
        except DecodeError:
            for trial, request in zip(trials, requests, strict=True):
                with _blaming(trial):
                    await pool.measure([request])
            raise
        for timing, (seconds, tokens) in zip(timings.values(), results, strict=True):
            timing.seconds.append(seconds)
            timing.answer_tokens += tokens
        callback.progress("items timed", done, len(plan.timed))
    if plan.spec.wants_throughput:
        for done, (trial, recipe) in enumerate(zip(trials, recipes, strict=True), 1):
            requests = [evaluator.request(recipe, case) for case in plan.timed]
            with _blaming(trial):
                timings[trial.trial].throughput_rps = await pool.measure_throughput(
                    requests, plan.spec.concurrency, warm_for=tuple(timings)
                )
            callback.progress("recipes timed under load", done, len(recipes))
    return timings
