"""Tune's searcher: which recipe runs next."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ray.tune.search import Searcher

from maskfront.callbacks import SweepCallback
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.screen import Screen
from maskfront.methods import Recipe
from maskfront.records.rows import Origin, Trial
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.budget import SearchBudget
from maskfront.search.study import RecipeStudy
from maskfront.search.tune.queue import Result
from maskfront.search.tune.stateless import Stateless

SECOND_CHANCES_FROM = 0.5
"""The share of the budget that goes to new recipes alone."""
SecondChance = Callable[[Screen, bool], Trial | None]


class RecipeSearcher(Stateless, Searcher):
    """Suggests the unfinished trials, those of `start_from`, each method's defaults, and then the study's."""

    def __init__(
        self,
        evaluator: Evaluator,
        loop: BackgroundLoop,
        study: RecipeStudy,
        budget: SearchBudget,
        callback: SweepCallback,
        reopened: Sequence[Trial] = (),
        second_chance: SecondChance | None = None,
    ) -> None:
        """`reopened` are stopped trials, which run on while the budget has time.

        Late in the budget, a trial that `second_chance` names comes before any new one.
        """
        super().__init__()
        self._evaluator, self._trials, self._loop = evaluator, evaluator.trials, loop
        self._study, self.budget, self._callback = study, budget, callback
        unfinished = [trial for trial in self._trials if trial.status == "running"]
        self._unfinished = deque(sorted(unfinished, key=lambda trial: trial is not evaluator.baseline))
        self._reopened, self._second_chance = deque(reopened), second_chance
        self._defaults = self._starting_points((*evaluator.plan.start.recipes, *evaluator.plan.first))
        self._is_exhausted = False
        self._running: dict[str, Trial] = {}
        self.finished = 0
        self.has_lost_a_trial = False
        """Tune's actors then start over, so the experiment is ended and a new one takes the trial again."""

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished) or self._may_add() or self._to_reopen() is not None

    def suggest(self, trial_id: str) -> Any:
        with self._loop.catching():
            if self._running and not self._unfinished and not self.budget.has_decodes(running=True):
                return None  # Tune asks again. There may be room once a running trial has been stopped.
            trial = None if self.has_lost_a_trial else self._next_trial()
            if trial:
                self.budget.start(trial)
                self._study.start(trial)
                self._running[trial_id] = trial
                return json.loads(trial.recipe)
            if self._running and self._awaits_running_trials and not self.has_lost_a_trial:
                return None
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

    @property
    def _awaits_running_trials(self) -> bool:
        """Whether their end may bring more work, such as a stopped trial's second chance."""
        return self._second_chance is not None

    def _may_add(self) -> bool:
        return not self._is_exhausted and self.budget.has_room()

    def _to_reopen(self) -> Trial | None:
        budget, screen, is_last = self.budget, self._evaluator.screen, not self._may_add()
        if self._reopened:
            trial: Trial | None = self._reopened[0]
        elif screen and self._second_chance and (is_last or budget.share_spent() >= SECOND_CHANCES_FROM):
            trial = self._second_chance(screen, is_last)
        else:
            return None
        return trial if trial and budget.has_time() and budget.has_decodes() else None

    def _next_trial(self) -> Trial | None:
        return self._unfinished.popleft() if self._unfinished else self._reopen_or_add()

    def _reopen_or_add(self) -> Trial | None:
        if trial := self._to_reopen():
            self._loop.call(self._trials.update, trial)
            return self._reopened.popleft() if self._reopened else trial
        if not self._may_add():
            return None
        recipe, origin = next(self._defaults, None) or (self._ask(), "search")
        if recipe is None:
            self._is_exhausted = True
            self._callback.on_stage(f"The space holds no more recipes after {len(self._trials)} trials")
            return self._reopen_or_add()
        return self._loop.call(self._trials.add, recipe, origin)

    def _ask(self) -> Recipe | None:
        return None if self._evaluator.plan.grid else self._study.ask(self._is_new)

    def _starting_points(self, recipes: Sequence[Recipe]) -> Iterator[tuple[Recipe, Origin]]:
        for recipe in filter(self._is_new, recipes):
            yield recipe, self._evaluator.plan.origin_of(recipe.key)

    def _is_new(self, recipe: Recipe) -> bool:
        return not (self._trials.find(recipe.key) or self._evaluator.plan.conflict(recipe))
