"""Tune callbacks that report the search's progress, set the start barrier and free ended trials' memory."""

import time
from collections import Counter, deque
from collections.abc import Sized
from typing import Any

from ray import tune

from maskfront.callbacks import SweepCallback, SweepProgress
from maskfront.evaluation.evaluator import Evaluator
from maskfront.search.budget import SearchBudget
from maskfront.search.tune.stateless import Stateless


class ProgressCallback(Stateless, tune.Callback):
    """Tells a `SweepCallback` how the search stands, at its start and after each trial."""

    def __init__(self, evaluator: Evaluator, budget: SearchBudget, callback: SweepCallback) -> None:
        self._evaluator, self._budget, self._callback = evaluator, budget, callback
        self._end_times: deque[float] = deque(maxlen=20)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._end_times.append(time.monotonic())
        self.report()

    def report(self) -> None:
        trials, spec, times = self._evaluator.trials, self._evaluator.plan.spec, self._end_times
        statuses = Counter(trial.status for trial in trials.rows[:])
        done = statuses.total() - statuses["running"]
        total = max(self._budget.expected_trials(done), len(trials))
        seconds_left = None
        if len(times) > 3:
            seconds_a_trial = (times[-1] - times[0]) / (len(times) - 1)
            seconds_left = max(0, min((total - done) * seconds_a_trial, self._budget.seconds_left()))
        front = self._evaluator.archive.finalists()
        self._callback.on_search_progress(
            SweepProgress(done, total, seconds_left, front, spec.objectives, statuses["stopped"])
        )


class BarrierCallback(Stateless, tune.Callback):
    """Tells the queue the size of the first wave, all of which Tune creates in its first step."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def on_step_end(self, iteration: int, trials: Sized, **info: Any) -> None:
        if iteration == 1:
            self._queue.expect.remote(len(trials))


class MemoryCallback(Stateless, tune.Callback):
    """Drops an ended trial's results, which are in the folder. Tune would keep 40 kB of them for each."""

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        for results in (trial.metric_n_steps, trial.metric_analysis, trial.run_metadata.last_result):
            results.clear()
