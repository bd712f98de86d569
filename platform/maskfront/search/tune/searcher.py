"""The search proper: which recipe Tune tries next, and when to stop."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from maskfront.callbacks import SweepCallback, SweepProgress
from maskfront.errors import UserError
from maskfront.evaluation.archive import ParetoArchive, lesson
from maskfront.evaluation.archive import excesses as excesses
from maskfront.evaluation.archive import front_so_far as front_so_far
from maskfront.evaluation.archive import losses as losses
from maskfront.evaluation.evaluator import CHUNK, Evaluator
from maskfront.methods import Recipe
from maskfront.records.rows import Trial
from maskfront.search.study import Searcher
from maskfront.search.tune.scheduler import Referee

_FAILURES_IN_A_ROW = 12
_MOST_AT_ONCE = 8
"""The sampler knows nothing of the trials that are running, and neither does a race."""
_BATCH = 32
"""With fewer decodes, of which the memo serves many, a worker's matrix products are too small to be quick."""


class Exploration:
    """Tune calls `propose` and `conclude` on the main thread; `evaluate` runs on the coordinator's loop."""

    def __init__(
        self,
        evaluator: Evaluator,
        callback: SweepCallback,
        on_loop: Callable[..., Any],
        on_trial: Callable[[], None],
        on_gpus: bool = False,
    ) -> None:
        plan = self._plan = evaluator.plan
        assert plan.space, "fixed recipes are compared without a search"
        self._evaluator, self._callback, self._on_loop, self._on_trial = (
            evaluator,
            callback,
            on_loop,
            on_trial,
        )
        self._spec, self._trials = plan.spec, evaluator.trials
        self._searcher = Searcher(
            plan.space,
            plan.model.info,
            len(plan.spec.goals),
            plan.spec.seed + len(self._trials),
            plan.spec.sampler,
        )
        self._needs_crowd = on_gpus and bool(plan.spec.race)
        self._referee = Referee(evaluator)
        self._contenders = ParetoArchive(plan)
        self._unfinished = deque(trial for trial in self._trials if trial.status == "running")
        self._ended: deque[Trial] = deque()
        self._done = self._stopped = 0
        self._is_exhausted = self._is_spent = False
        self._starts = self._starting_points()
        self._spent_s, self._began = evaluator.manifest.search_s, time.monotonic()
        self._finish_times: deque[float] = deque(maxlen=20)
        self._failures = 0
        self.error: BaseException | None = None
        """What ended the search, if not the budget or the space."""
        self._reprieved = {trial.trial: trial for trial in evaluator.reprieved}
        for trial in self._trials:
            if trial.trial not in self._reprieved:
                self._learn(trial)
        if self._reprieved:
            fate = "they run on" if self._has_time() else "raise the budget of hours to let them run on"
            callback.stage(f"{len(self._reprieved)} stopped trials no longer lose their races; {fate}")

    @property
    def has_work(self) -> bool:
        more = self._may_add() or (bool(self._reprieved) and self._has_time())
        return not self.error and (bool(self._unfinished) or more or self._is_new(self._plan.baseline))

    @property
    def at_once(self) -> int:
        """How many trials to run. A raced one has only a few items out, and a GPU wants a full batch."""
        workers = self._evaluator.pool.max_workers
        for_batches = math.ceil(_BATCH * workers / len(self._plan.items.search))
        return min(_MOST_AT_ONCE, max(for_batches, 4 * workers if self._needs_crowd else workers + 1))

    def gather(self) -> None:
        """After a round of Tune: take in what has ended, and queue again the trials that Tune lost."""
        self._take_in()
        self._unfinished = deque(trial for trial in self._trials if trial.status == "running")

    def propose(self) -> dict[str, Any] | None:
        if self.error:
            return None
        trial = self._unfinished.popleft() if self._unfinished else self._new_trial()
        return {"trial": trial.trial, "recipe": trial.recipe} if trial else None

    async def evaluate(self, number: int) -> dict[str, Any]:
        trial = self._trials[number]
        try:
            crowd = CHUNK * self._evaluator.pool.usage().ready // self.at_once
            await self._referee.evaluate(trial, crowd * self._needs_crowd)
            self._ended.append(trial)
            self._evaluator.manifest.search_s = self._search_s()
        except Exception as error:  # Not the recipe's fault: a lost pool, a broken scorer, a full disk.
            self.error = self.error or error
        return {"status": trial.status, **trial.figures}

    def conclude(self, trial: int) -> None:
        self._take_in()
        self._callback.standing(self.standing())
        self._on_trial()

    def standing(self) -> SweepProgress:
        budget, times = self._spec.budget, self._finish_times
        total = max(budget.trials, len(self._trials))
        left = (total - self._done) * (times[-1] - times[0]) / (len(times) - 1) if len(times) > 3 else None
        if left is not None and budget.hours:
            left = min(left, max(0, 3600 * budget.hours - self._search_s()))
        return SweepProgress(
            self._done, total, left, self._contenders.finalists(), self._spec.objectives, self._stopped
        )

    def _take_in(self) -> None:
        while self._ended:
            self._learn(trial := self._ended.popleft())
            self._finish_times.append(time.monotonic())
            self._failures = self._failures + 1 if trial.status == "failed" else 0
            if trial.status != "failed":
                continue
            self._callback.warn(f"trial {trial.trial} failed: {trial.reason}")
            is_baseline = trial.recipe == self._plan.baseline.key
            if is_baseline or self._failures >= _FAILURES_IN_A_ROW:
                what = "the baseline failed" if is_baseline else "every recent trial failed"
                self.error = self.error or UserError(
                    f"{what}, so the search stops. The last said: {trial.reason}"
                )

    def _new_trial(self) -> Trial | None:
        if self._is_new(self._plan.baseline):
            return self._on_loop(self._evaluator.enter, self._plan.baseline, "baseline")
        if self._reprieved and self._has_time():
            return self._on_loop(self._evaluator.reopen, self._reprieved.pop(min(self._reprieved)))
        if not self._may_add():
            return None
        recipe, origin = next(self._starts, None) or (self._searcher.propose(self._is_new), "search")
        if recipe is None:
            self._is_exhausted = True
            self._callback.stage(f"The space holds no more recipes after {len(self._trials)} trials")
            return None
        return self._on_loop(self._evaluator.enter, recipe, origin)

    def _starting_points(self) -> Iterator[tuple[Recipe, str]]:
        """One that the space has moved off its declared defaults is not marked as a default."""
        family = self._plan.model.info.family
        for recipe in filter(self._is_new, self._plan.first):
            method, context = recipe.methods[-1], recipe.context
            declared = type(method).model_construct().resolved(family, context)
            yield recipe, "default" if declared.as_dict(context) == method.as_dict(context) else "search"

    def _is_new(self, recipe: Recipe) -> bool:
        return not (self._evaluator.knows(recipe) or self._plan.conflict(recipe))

    def _learn(self, trial: Trial) -> None:
        self._done += trial.status != "running"
        self._stopped += trial.status == "stopped"
        self._contenders.add(trial)
        if trial.status in ("complete", "stopped"):
            rival = None if trial.stopped_by is None else self._trials[trial.stopped_by]
            self._searcher.observe(
                json.loads(trial.recipe), lesson(self._spec, trial, rival), excesses(self._spec, trial)
            )

    def _search_s(self) -> float:
        return self._spent_s + time.monotonic() - self._began

    def _may_add(self) -> bool:
        return not self._is_exhausted and len(self._trials) < self._spec.budget.trials and self._has_time()

    def _has_time(self) -> bool:
        budget = self._spec.budget
        if budget.hours and self._search_s() >= 3600 * budget.hours:
            return False
        if budget.gpu_hours and not self._is_spent and self._gpu_hours_if_stopped() >= budget.gpu_hours:
            self._is_spent = True
            self._callback.stage(
                f"Stopping at {len(self._trials)} trials, to keep within {budget.gpu_hours:g} GPU-hours"
            )
        return not self._is_spent

    def _gpu_hours_if_stopped(self) -> float:
        """What is spent, and at this search's rate the trials in flight, the timing and the confirmation."""
        plan, pool = self._plan, self._evaluator.pool
        finalists = self._contenders.finalists()
        decodes = (len(self._trials) - self._done - len(self._reprieved)) * len(plan.items.search)
        decodes += (1 + len(finalists)) * len(plan.items.holdout)
        decodes *= self._spec.repeats if plan.baseline.is_random else 1
        timing_s = len(plan.timed) * sum(trial.figures["latency_est_s"] for trial in finalists)
        ahead = (decodes * pool.usage().gpu_s_per_decode + pool.usage().gpus_per_worker * timing_s) / 3600
        return self._on_loop(self._evaluator.meter.read).gpu_hours + ahead
