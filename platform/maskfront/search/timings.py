"""The finalists' latency, measured: one request at a time, warm, with the memo off, on one worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from maskfront.records.rows import Trial
from maskfront.search.coordinator import Coordinator
from maskfront.search.observer import Observer


@dataclass
class Timing:
    seconds: list[float] = field(default_factory=list)
    answer_tokens: int = 0
    throughput_rps: float | None = None

    @property
    def figures(self) -> dict[str, float]:
        measured = {"latency_s": fmean(self.seconds), "latency_p95_s": float(np.quantile(self.seconds, 0.95))}
        return measured | ({} if self.throughput_rps is None else {"throughput_rps": self.throughput_rps})


async def measure(coordinator: Coordinator, trials: Sequence[Trial], observer: Observer) -> dict[int, Timing]:
    """By trial. Recipes take turns on each item, so a machine that slows down does so for all of them."""
    plan, pool = coordinator.plan, coordinator.pool
    recipes = [coordinator.recipe(trial) for trial in trials]
    timings = {trial.trial: Timing() for trial in trials}
    await pool.on_first("time_alone", [coordinator.request(recipe, plan.timed[0]) for recipe in recipes])
    for done, case in enumerate(plan.timed, 1):
        results = await pool.on_first("time_alone", [coordinator.request(recipe, case) for recipe in recipes])
        for timing, (seconds, tokens) in zip(timings.values(), results, strict=True):
            timing.seconds.append(seconds)
            timing.answer_tokens += tokens
        observer.progress("items timed", done, len(plan.timed))
    if plan.spec.wants_throughput:
        for done, (timing, recipe) in enumerate(zip(timings.values(), recipes, strict=True), 1):
            requests = [coordinator.request(recipe, case) for case in plan.timed]
            timing.throughput_rps = await pool.on_first("time_under_load", requests, plan.spec.concurrency)
            observer.progress("recipes timed under load", done, len(recipes))
    return timings
