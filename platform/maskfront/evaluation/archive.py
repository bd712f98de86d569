"""The trials that may yet be finalists. With only these kept, a trial costs no more for coming late."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from maskfront.evaluation import pareto
from maskfront.records.rows import Trial

if TYPE_CHECKING:
    from maskfront.config.spec import Spec
    from maskfront.sweeps.plan import Plan


def losses(spec: "Spec", trial: Trial) -> list[float]:
    return [goal.sign * trial.figures[goal.estimated] for goal in spec.goals]


def lesson(spec: "Spec", trial: Trial, rival: Trial | None) -> list[float]:
    """The losses that the sampler learns. Luck on a few items must not lift a trial over its winner."""
    own = losses(spec, trial)
    return list(map(max, own, losses(spec, rival))) if rival and rival.status == "complete" else own


def excesses(spec: "Spec", trial: Trial) -> dict[str, float]:
    return {
        name: limit.excess(trial.figures[spec.goal(name).estimated])
        for name, limit in spec.constraints.items()
    }


class ParetoArchive:
    """Trials that break a constraint count only while all of them do."""

    def __init__(self, plan: "Plan", trials: Iterable[Trial] = ()) -> None:
        self._plan, self._baseline = plan, plan.baseline.key
        self._kept: dict[int, tuple[Trial, list[float]]] = {}
        self._any_feasible = False
        self._bar = 0.0
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        if trial.status != "complete":
            return
        spec = self._plan.spec
        if trial.recipe == self._baseline:
            self._bar = trial.figures["quality"] - self._plan.margin
        is_feasible = self._is_feasible(trial)
        if is_feasible < self._any_feasible:
            return
        rivals = self._kept if is_feasible == self._any_feasible else {}
        entries = sorted((rivals | {trial.trial: (trial, losses(spec, trial))}).items())
        kept = dict(entries[index] for index in pareto.undominated([row for _, (_, row) in entries]))
        if trial.trial in kept and self._plan.admits(trial.recipe):
            self._kept, self._any_feasible = kept, is_feasible

    def finalists(self) -> list[Trial]:
        """When the front must be thinned, the points that may yet be confirmed are the last to go."""
        trials, rows = [trial for trial, _ in self._kept.values()], [row for _, row in self._kept.values()]
        hopeful = {index for index, trial in enumerate(trials) if trial.figures["quality"] >= self._bar}
        return [trials[index] for index in pareto.thinned(rows, self._plan.spec.finalists, hopeful)]

    def rivals(self) -> list[Trial]:
        """Those that a new trial is raced against."""
        return self.finalists() if self._any_feasible else []

    def may_stop(self, trial: Trial) -> bool:
        """Whether losing to it keeps another trial off the front."""
        return trial.status == "complete" and self._is_feasible(trial) and self._plan.admits(trial.recipe)

    def _is_feasible(self, trial: Trial) -> bool:
        return max(excesses(self._plan.spec, trial).values(), default=0) <= 0


def front_so_far(plan: "Plan", trials: Sequence[Trial]) -> list[Trial]:
    """The finalists by the search's figures."""
    return ParetoArchive(plan, trials).finalists()
