"""The search proper: which recipe Tune tries next, and when to stop."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from maskfront.errors import UserError
from maskfront.methods import Recipe
from maskfront.records.rows import Trial
from maskfront.search import pareto
from maskfront.search.coordinator import Coordinator
from maskfront.search.observer import Observer, Standing
from maskfront.search.plan import Plan
from maskfront.search.searcher import Searcher
from maskfront.search.spec import Spec

_FAILURES_IN_A_ROW = 12


def losses(spec: Spec, trial: Trial) -> list[float]:
    return [goal.sign * trial.figures[goal.estimated] for goal in spec.goals]


def excesses(spec: Spec, trial: Trial) -> dict[str, float]:
    return {
        name: limit.excess(trial.figures[spec.goal(name).estimated])
        for name, limit in spec.constraints.items()
    }


def front_so_far(plan: Plan, trials: Sequence[Trial]) -> list[Trial]:
    """The finalists by the search's figures. Trials that break a constraint count only if all of them do.

    When the front must be thinned, the points that may yet be confirmed are the last to go.
    """
    spec, baseline = plan.spec, plan.baseline.key
    complete = [trial for trial in trials if trial.status == "complete" and plan.admits(trial.recipe)]
    feasible = [
        trial for trial in complete if max(excesses(spec, trial).values(), default=0) <= 0
    ] or complete
    bar = next((trial.figures["quality"] - plan.margin for trial in complete if trial.recipe == baseline), 0)
    hopeful = {index for index, trial in enumerate(feasible) if trial.figures["quality"] >= bar}
    kept = pareto.thinned([losses(spec, trial) for trial in feasible], spec.finalists, hopeful)
    return [feasible[index] for index in kept]


class Exploration:
    """Tune calls `propose` and `conclude` on the main thread; `evaluate` runs on the coordinator's loop."""

    def __init__(
        self,
        coordinator: Coordinator,
        observer: Observer,
        on_loop: Callable[..., Any],
        on_trial: Callable[[], None],
    ) -> None:
        plan = self._plan = coordinator.plan
        assert plan.space, "fixed recipes are compared without a search"
        self._coordinator, self._observer, self._on_loop, self._on_trial = (
            coordinator,
            observer,
            on_loop,
            on_trial,
        )
        self._spec, self._trials = plan.spec, coordinator.trials
        self._searcher = Searcher(
            plan.space, plan.model.info, len(plan.spec.goals), plan.spec.seed + len(self._trials)
        )
        self._unfinished = deque(trial for trial in self._trials if trial.status == "running")
        self._starts = self._starting_points()
        self._spent_s, self._began = coordinator.manifest.search_s, time.monotonic()
        self._finish_times: deque[float] = deque(maxlen=20)
        self._failures = 0
        self.error: BaseException | None = None
        """What ended the search, if not the budget or the space."""
        for trial in self._trials:
            self._learn(trial)

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished) or self._within_budget() or self._is_new(self._plan.baseline)

    def propose(self) -> dict[str, Any] | None:
        if self.error:
            return None
        trial = self._unfinished.popleft() if self._unfinished else self._new_trial()
        return {"trial": trial.trial, "recipe": trial.recipe} if trial else None

    async def evaluate(self, number: int) -> dict[str, Any]:
        trial = self._trials[number]
        try:
            await self._coordinator.evaluate(trial)
            self._coordinator.manifest.search_s = self._search_s()
            self._plan.folder.write_manifest(self._coordinator.manifest)
        except Exception as error:  # Not the recipe's fault: a lost pool, a broken scorer, a full disk.
            self.error = self.error or error
        return {"status": trial.status, **trial.figures}

    def conclude(self, trial: int) -> None:
        ended = self._trials[trial]
        self._learn(ended)
        self._failures = self._failures + 1 if ended.status == "failed" else 0
        if ended.status == "failed":
            self._observer.warn(f"trial {trial} failed: {ended.reason}")
            if ended.recipe == self._plan.baseline.key or self._failures >= _FAILURES_IN_A_ROW:
                what = (
                    "the baseline failed"
                    if self._failures < _FAILURES_IN_A_ROW
                    else "every recent trial failed"
                )
                self.error = self.error or UserError(
                    f"{what}, so the search stops. The last said: {ended.reason}"
                )
        self._finish_times.append(time.monotonic())
        self._observer.standing(self.standing())
        self._on_trial()

    def standing(self) -> Standing:
        budget, times = self._spec.budget, self._finish_times
        done = sum(trial.status != "running" for trial in self._trials)
        total = max(budget.trials, len(self._trials))
        left = (total - done) * (times[-1] - times[0]) / (len(times) - 1) if len(times) > 3 else None
        if left is not None and budget.hours:
            left = min(left, max(0, 3600 * budget.hours - self._search_s()))
        return Standing(done, total, left, front_so_far(self._plan, list(self._trials)))

    def _new_trial(self) -> Trial | None:
        if self._is_new(self._plan.baseline):
            return self._on_loop(self._coordinator.enter, self._plan.baseline, "baseline")
        if not self._within_budget():
            return None
        recipe, origin = next(self._starts, None) or (self._searcher.propose(self._is_new), "search")
        if recipe is None:
            self._observer.stage(f"The space holds no more recipes after {len(self._trials)} trials")
            return None
        return self._on_loop(self._coordinator.enter, recipe, origin)

    def _starting_points(self) -> Iterator[tuple[Recipe, str]]:
        """One that the space has moved off its declared defaults is not marked as a default."""
        family = self._plan.model.info.family
        for recipe in filter(self._is_new, self._plan.first):
            method, context = recipe.methods[-1], recipe.context
            declared = type(method).model_construct().resolved(family, context)
            yield recipe, "default" if declared.as_dict(context) == method.as_dict(context) else "search"

    def _is_new(self, recipe: Recipe) -> bool:
        key = recipe.key
        runs = not self._plan.conflict(recipe)
        return runs and all(trial.recipe != key for trial in self._trials)

    def _learn(self, trial: Trial) -> None:
        if trial.status == "complete":
            self._searcher.observe(
                json.loads(trial.recipe), losses(self._spec, trial), excesses(self._spec, trial)
            )

    def _search_s(self) -> float:
        return self._spent_s + time.monotonic() - self._began

    def _within_budget(self) -> bool:
        budget = self._spec.budget
        return len(self._trials) < budget.trials and (
            not budget.hours or self._search_s() < 3600 * budget.hours
        )
