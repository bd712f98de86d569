"""Keeps only the non-dominated trials, so that updates stay cheap in long searches."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from maskfront.evaluation import pareto
from maskfront.records.rows import Trial

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan


class ParetoArchive:
    """The front of the complete trials. Those that break a constraint count only while all of them do."""

    def __init__(self, plan: "Plan", trials: Iterable[Trial] = ()) -> None:
        self._plan, self._baseline_key = plan, plan.baseline.key
        self._kept: dict[int, tuple[Trial, list[float]]] = {}
        self._any_feasible = False
        self._least_quality = 0.0
        """The baseline's, less the margin."""
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        if trial.status != "complete":
            return
        if trial.recipe == self._baseline_key:
            self._least_quality = trial.figures["quality"] - self._plan.margin
        is_feasible = self._is_feasible(trial)
        if is_feasible < self._any_feasible:
            return
        rivals = self._kept if is_feasible == self._any_feasible else {}
        losses = [goal.sign * trial.figures[goal.estimated] for goal in self._plan.spec.goals]
        entries = sorted((rivals | {trial.trial: (trial, losses)}).items())
        kept = dict(entries[index] for index in pareto.undominated([row for _, (_, row) in entries]))
        if trial.trial in kept and self.is_eligible(trial):
            self._kept, self._any_feasible = kept, is_feasible

    def finalists(self) -> list[Trial]:
        """The front, thinned to the spec's `finalists`. Points within the margin are the last to go."""
        kept = self._kept.values()  # Read once, as the evaluator's thread may replace it meanwhile.
        trials, rows = [trial for trial, _ in kept], [row for _, row in kept]
        hopeful = {index for index, trial in enumerate(trials) if self._is_within_margin(trial)}
        return [trials[index] for index in pareto.thinned(rows, self._plan.spec.finalists, hopeful)]

    def best(self) -> Trial | None:
        """The trial that the search items would recommend. It is not confirmed."""
        hopeful = [trial for trial, _ in self._kept.values() if self._is_within_margin(trial)]
        if self._plan.spec.recommend == "best":
            return max(hopeful, key=lambda trial: trial.figures["quality"], default=None)
        return min(hopeful, key=lambda trial: trial.figures["latency_est_s"], default=None)

    def rivals(self) -> list[Trial]:
        """Those that a new trial is raced against."""
        return self.finalists() if self._any_feasible else []

    def is_contender(self, trial: Trial) -> bool:
        """Whether it could be recommended, so that losing to it keeps another trial off the front."""
        return trial.status == "complete" and self._is_feasible(trial) and self.is_eligible(trial)

    def is_eligible(self, trial: Trial) -> bool:
        """Whether a trial may be a finalist: it lies in the present space, or the user asked for it."""
        plan = self._plan
        return plan.admits(trial.recipe) or (trial.origin == "given" and plan.tracks(trial.recipe))

    def _is_within_margin(self, trial: Trial) -> bool:
        return trial.status == "complete" and trial.figures["quality"] >= self._least_quality

    def _is_feasible(self, trial: Trial) -> bool:
        return max(self._plan.spec.excesses(trial.figures).values(), default=0) <= 0
