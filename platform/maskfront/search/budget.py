"""How much of the spec's `budget` is left: trials, decodes, hours and GPU-hours."""

import math
import time
from collections.abc import Iterator

from maskfront.callbacks import SweepCallback
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.usage import UsageTracker
from maskfront.records.rows import Trial
from maskfront.runtime.loop import BackgroundLoop


class SearchBudget:
    """Past `hours`, each trial stops at its next rung. Past any other limit, no new one starts.

    A running trial holds all its items of `budget.decodes`. Given `first_rung`, a new one holds only so many
    at first, so that many can be screened at once. It is stopped there if the rest no longer fit.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        loop: BackgroundLoop,
        usage: UsageTracker,
        callback: SweepCallback,
        first_rung: int | None = None,
    ) -> None:
        self._evaluator, self._loop, self._usage, self._callback = evaluator, loop, usage, callback
        self._budget = evaluator.plan.spec.budget
        self._began = time.monotonic() - evaluator.manifest.search_s
        self._is_out_of_gpu_hours = False
        self._first_rung, self._on_first_rung = first_rung, set[int]()

    def must_stop(self, trial: int | None) -> bool:
        """Whether a trial that has just ended a rung may run no further."""
        if trial in self._on_first_rung:
            if self._decodes_left(running=True) < self._decodes_past_first_rung:
                return True
            self._on_first_rung.remove(trial)
        return self.seconds_left() <= 0

    def start(self, trial: Trial) -> None:
        """The baseline holds all its items, and so does a trial that was stopped and runs on."""
        screen = self._evaluator.screen
        self._on_first_rung.discard(trial.trial)
        if (
            self._first_rung
            and screen
            and trial is not self._evaluator.baseline
            and trial.trial not in screen.estimates
        ):
            self._on_first_rung.add(trial.trial)

    def seconds_left(self) -> float:
        return 3600 * (self._budget.hours or float("inf")) - (time.monotonic() - self._began)

    def record_time(self) -> None:
        self._evaluator.manifest.search_s = time.monotonic() - self._began

    def has_room(self) -> bool:
        """Whether a new trial may start."""
        return len(self._evaluator.trials) < self._budget.trials and self.has_time() and self.has_decodes()

    def has_decodes(self, running: bool = False) -> bool:
        """Whether one more whole trial fits, beside the ended trials and perhaps the `running` ones."""
        return self._decodes_left(running) >= self._evaluator.plan.decodes_per_trial

    def share_spent(self) -> float:
        """Of the trials, the decodes or the hours, whichever is nearest its limit."""
        budget, evaluator = self._budget, self._evaluator
        decodes = evaluator.plan.decodes_of(self._ended()) / budget.decodes if budget.decodes else 0
        hours = 1 - self.seconds_left() / (3600 * budget.hours) if budget.hours else 0
        return max(len(evaluator.trials) / budget.trials, decodes, hours)

    def expected_trials(self, done: int) -> int:
        """How many trials the budget will hold, if the rest take as many decodes as those that are done."""
        cap, most = self._budget.decodes, self._budget.trials
        spent = cap and self._evaluator.plan.decodes_of(self._ended())
        return min(most, done * cap // spent) if cap and spent else most

    def _decodes_left(self, running: bool) -> float:
        if self._budget.decodes is None:
            return math.inf
        trials = self._evaluator.trials
        left = self._budget.decodes - self._evaluator.plan.decodes_of(
            trials.rows if running else self._ended()
        )
        screened = sum(running and trials[number].status == "running" for number in self._on_first_rung)
        return left + screened * self._decodes_past_first_rung

    @property
    def _decodes_past_first_rung(self) -> int:
        plan = self._evaluator.plan
        return plan.spec.repeats * (len(plan.items.search) - (self._first_rung or 0))

    def _ended(self) -> Iterator[Trial]:
        return (trial for trial in self._evaluator.trials.rows if trial.status != "running")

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
        decodes += (1 + (len(plan.methods) or len(finalists))) * len(plan.items.holdout)
        decodes *= plan.spec.repeats
        timing_s = len(plan.timed) * sum(trial.figures["latency_est_s"] for trial in finalists)
        ahead_s = decodes * usage.gpu_s_per_decode + timing_s * usage.gpus_per_worker
        return self._usage.update().gpu_hours + ahead_s / 3600
