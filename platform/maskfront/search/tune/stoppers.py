"""Tune stoppers that end a search: when its budget is spent, and when it cannot go on."""

import threading
import time

from ray.tune import Stopper

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.usage import UsageTracker
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.tune.queue import Result
from maskfront.search.tune.stateless import Stateless

_FAILURES_IN_A_ROW = 12


class BudgetStopper(Stateless, Stopper):
    """Past `hours`, each trial stops at its next rung. Past any other limit, no new one starts."""

    def __init__(
        self, evaluator: Evaluator, loop: BackgroundLoop, usage: UsageTracker, callback: SweepCallback
    ) -> None:
        self._evaluator, self._loop, self._usage, self._callback = evaluator, loop, usage, callback
        self._budget = evaluator.plan.spec.budget
        self._began = time.monotonic() - evaluator.manifest.search_s
        self._is_out_of_gpu_hours = False

    def __call__(self, trial_id: str, result: Result) -> bool:
        return self.seconds_left() <= 0

    def stop_all(self) -> bool:
        return False

    def seconds_left(self) -> float:
        return 3600 * (self._budget.hours or float("inf")) - (time.monotonic() - self._began)

    def record_time(self) -> None:
        self._evaluator.manifest.search_s = time.monotonic() - self._began

    def has_room(self) -> bool:
        """Whether a new trial may start."""
        return len(self._evaluator.trials) < self._budget.trials and self.has_time() and self.has_decodes()

    def has_decodes(self, running_in_full: bool = False) -> bool:
        """Whether one more trial fits the decodes, beside the ended trials and perhaps the running ones."""
        cap, plan = self._budget.decodes, self._evaluator.plan
        if cap is None:
            return True
        counted = (one for one in self._evaluator.trials if running_in_full or one.status != "running")
        items = len(plan.items.search)
        return plan.spec.repeats * (items + sum(trial.stopped_at or items for trial in counted)) <= cap

    def has_time(self) -> bool:
        cap = self._budget.gpu_hours
        if cap and not self._is_out_of_gpu_hours and self._loop.call(self._gpu_hours_if_stopped) >= cap:
            self._is_out_of_gpu_hours = True
            trials = len(self._evaluator.trials)
            self._callback.on_stage(f"Stopping at {trials} trials, to keep within {cap:g} GPU-hours")
        return not self._is_out_of_gpu_hours and self.seconds_left() > 0

    def _gpu_hours_if_stopped(self) -> float:
        """What is spent, and at this search's rate the running trials, the timing and the confirmation."""
        evaluator, plan = self._evaluator, self._evaluator.plan
        finalists, usage = evaluator.archive.finalists(), evaluator.backend.usage()
        decodes = sum(trial.status == "running" for trial in evaluator.trials) * len(plan.items.search)
        decodes += (1 + len(finalists)) * len(plan.items.holdout)
        decodes *= plan.spec.repeats if plan.baseline.is_random else 1
        timing_s = len(plan.timed) * sum(trial.figures["latency_est_s"] for trial in finalists)
        ahead_s = decodes * usage.gpu_s_per_decode + timing_s * usage.gpus_per_worker
        return self._usage.update().gpu_hours + ahead_s / 3600


class FailureStopper(Stateless, Stopper):
    """Ends the experiment on Ctrl-C, on an error in the driver, and if the baseline or all trials fail."""

    def __init__(self, evaluator: Evaluator, loop: BackgroundLoop, callback: SweepCallback) -> None:
        self._evaluator, self._loop, self._callback = evaluator, loop, callback
        self._in_a_row = 0
        self.interrupted = threading.Event()

    def __call__(self, trial_id: str, result: Result) -> bool:
        if result["status"] == "failed":
            self._in_a_row += 1
            with self._loop.catching():
                self._callback.on_warning(f"trial {result['trial']} failed: {result['reason']}")
                self._evaluator.check_baseline()
                if self._in_a_row >= _FAILURES_IN_A_ROW:
                    raise UserError(
                        f"every recent trial failed, so the search stops. The last said: {result['reason']}"
                    )
        elif result["status"] != "lost":
            self._in_a_row = 0
        return False

    def stop_all(self) -> bool:
        return self.interrupted.is_set() or self._loop.has_failed
