"""Tune's searcher: which recipe runs next."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from ray.tune.search import Searcher

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.methods import Recipe
from maskfront.records.rows import Origin, Trial
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.study import RecipeStudy
from maskfront.search.tune.queue import Result
from maskfront.search.tune.stateless import Stateless
from maskfront.search.tune.stoppers import BudgetStopper


class RecipeSearcher(Stateless, Searcher):
    """Suggests the unfinished trials first, then each method at its defaults, then the study's proposals."""

    def __init__(
        self,
        evaluator: Evaluator,
        loop: BackgroundLoop,
        study: RecipeStudy,
        budget: BudgetStopper,
        callback: SweepCallback,
        reopened: Sequence[Trial] = (),
    ) -> None:
        """`reopened` are stopped trials, which run on while the budget has time."""
        super().__init__()
        self._evaluator, self._trials, self._loop = evaluator, evaluator.trials, loop
        self._study, self.budget, self._callback = study, budget, callback
        unfinished = [trial for trial in self._trials if trial.status == "running"]
        self._unfinished = deque(sorted(unfinished, key=lambda trial: trial is not evaluator.baseline))
        self._reopened = deque(reopened)
        self._defaults = self._starting_points()
        self._is_exhausted = False
        self._running: dict[str, Trial] = {}
        self.finished = 0
        self.has_lost_a_trial = False
        """Tune's actors then start over, so the experiment is ended and a new one takes the trial again."""

    @property
    def has_work(self) -> bool:
        may_reopen = self._may_reopen()
        may_add = not self._is_exhausted and self.budget.has_room()
        return bool(self._unfinished) or may_reopen or may_add

    def suggest(self, trial_id: str) -> Any:
        with self._loop.catching():
            if self._running and not self._unfinished and not self.budget.has_decodes(running_in_full=True):
                return None  # Tune asks again. There may be room once a running trial has been stopped.
            trial = None if self.has_lost_a_trial else self._next_trial()
            if trial:
                self._study.start(trial)
                self._running[trial_id] = trial
                return json.loads(trial.recipe)
        return self.FINISHED

    def on_trial_complete(self, trial_id: str, result: Result | None = None, error: bool = False) -> None:
        trial = self._running.pop(trial_id)
        with self._loop.catching():
            # A scheduler or a stopper ended it. Tune gives no result for one that was paused.
            if not error and (result is None or result["status"] == "running"):
                self._loop.run(self._evaluator.stop(trial))
            if trial.status == "running":
                self._unfinished.append(trial)
                self.has_lost_a_trial = True
            else:
                self._study.tell(trial)
                self.finished += 1
            self.budget.record_time()

    def set_search_properties(self, metric: Any, mode: Any, config: dict[str, Any], **spec: Any) -> bool:
        if config:
            raise UserError("param_space: the sweep's searcher follows the spec's `space`. Give it there.")
        return True

    def save(self, checkpoint_path: str) -> None:
        pass

    def restore(self, checkpoint_path: str) -> None:
        pass

    def _may_reopen(self) -> bool:
        return bool(self._reopened) and self.budget.has_time() and self.budget.has_decodes()

    def _next_trial(self) -> Trial | None:
        if self._unfinished:
            return self._unfinished.popleft()
        if self._may_reopen():
            self._loop.call(self._trials.update, self._reopened[0])
            return self._reopened.popleft()
        if not self.has_work:
            return None
        recipe, origin = next(self._defaults, None) or (self._study.ask(self._is_new), "search")
        if recipe is None:
            self._is_exhausted = True
            self._callback.on_stage(f"The space holds no more recipes after {len(self._trials)} trials")
            return None
        return self._loop.call(self._trials.add, recipe, origin)

    def _starting_points(self) -> Iterator[tuple[Recipe, Origin]]:
        """Each method at its defaults. One that the space has moved off them is not marked as a default."""
        plan = self._evaluator.plan
        assert plan.space
        for recipe in filter(self._is_new, plan.first):
            yield recipe, "default" if plan.space.is_default(recipe, plan.model.info) else "search"

    def _is_new(self, recipe: Recipe) -> bool:
        return not (self._trials.find(recipe.key) or self._evaluator.plan.conflict(recipe))
