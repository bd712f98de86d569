"""Tune stoppers that end a search: when its budget is spent, and when it cannot go on."""

import threading

from ray.tune import Stopper

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.budget import SearchBudget
from maskfront.search.tune.queue import Result
from maskfront.search.tune.stateless import Stateless

_FAILURES_IN_A_ROW = 12


class BudgetStopper(Stateless, Stopper):
    """Stops a trial that the budget has no more room for. The searcher asks it before starting one."""

    def __init__(self, budget: SearchBudget) -> None:
        self._budget = budget

    def __call__(self, trial_id: str, result: Result) -> bool:
        return self._budget.must_stop(result.get("trial"))

    def stop_all(self) -> bool:
        return False


class FailureStopper(Stateless, Stopper):
    """Ends the experiment on Ctrl-C, on an error in the driver, and if the baseline or all trials fail."""

    def __init__(self, evaluator: Evaluator, loop: BackgroundLoop, callback: SweepCallback) -> None:
        self._evaluator, self._loop, self._callback = evaluator, loop, callback
        self._in_a_row: list[int] = []
        self.interrupted = threading.Event()

    def __call__(self, trial_id: str, result: Result) -> bool:
        if result["status"] == "failed":
            self._in_a_row.append(result["trial"])
            with self._loop.catching():
                self._callback.on_warning(f"trial {result['trial']} failed: {result['reason']}")
                self._evaluator.check_baseline()
                if len(self._in_a_row) >= _FAILURES_IN_A_ROW and not self._fails_alone():
                    raise UserError(
                        f"every recent trial failed, so the search stops. The last said: {result['reason']}"
                    )
        elif result["status"] != "lost":
            self._in_a_row.clear()
        return False

    def stop_all(self) -> bool:
        return self.interrupted.is_set() or self._loop.has_failed

    def _fails_alone(self) -> bool:
        """Whether the failures are all of one of several compared methods, which must not stop the rest."""
        evaluator = self._evaluator
        if len(evaluator.plan.methods) < 2:
            return False
        return len({evaluator.trials[number].method for number in self._in_a_row}) == 1
