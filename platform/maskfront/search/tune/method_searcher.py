"""Tune's searcher for `aim: methods`: a search for each method, each with the same share of the budget."""

from collections.abc import Iterator, Mapping, Sequence

from optuna.samplers import BaseSampler

from maskfront.callbacks import SweepCallback
from maskfront.evaluation.evaluator import Evaluator
from maskfront.methods import Recipe
from maskfront.records.rows import Trial, method_of
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.budget import SearchBudget
from maskfront.search.study import RecipeStudy
from maskfront.search.tune.searcher import SECOND_CHANCES_FROM, RecipeSearcher, SecondChance


class MethodSearcher(RecipeSearcher):
    """The method that has had the least goes next, so a limit on hours also leaves them about level."""

    def __init__(
        self,
        evaluator: Evaluator,
        loop: BackgroundLoop,
        study: RecipeStudy,
        budget: SearchBudget,
        callback: SweepCallback,
        reopened: Sequence[Trial],
        second_chance: SecondChance | None,
        samplers: Mapping[str, BaseSampler],
    ) -> None:
        super().__init__(evaluator, loop, study, budget, callback, reopened, second_chance)
        self._plan, self._samplers = evaluator.plan, samplers
        self._exhausted: set[str] = set()
        self._starts = {}
        for name, method in self._plan.methods.items():
            suggested = [one for one in self._plan.start.recipes if method_of(one.key) == name]
            self._starts[name] = self._starting_points([*method.starts, *suggested])

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished) or next(self._turns(), None) is not None

    @property
    def _awaits_running_trials(self) -> bool:
        return True

    def _reopen_or_add(self) -> Trial | None:
        for name, stopped in self._turns():
            if stopped:
                self._loop.call(self._trials.update, stopped)
                if stopped in self._reopened:
                    self._reopened.remove(stopped)
                return stopped
            recipe, origin = next(self._starts[name], None) or (self._ask_for(name), "search")
            if recipe:
                return self._loop.call(self._trials.add, recipe, origin)
            self._exhausted.add(name)
            return self._reopen_or_add()
        return None

    def _turns(self) -> Iterator[tuple[str, Trial | None]]:
        """The methods that may start a trial, each with the stopped one to run on, or None for a new one."""
        plan, (most_trials, most_decodes) = self._plan, self._plan.method_share
        own = plan.trials_by_method(self._trials)
        spent = {name: plan.decodes_of(trials) for name, trials in own.items()}
        for name in sorted(own, key=spent.__getitem__) if self.budget.has_time() else ():
            trials = own[name]
            awaits_a_rival = plan.spec.race and trials and all(one.status == "running" for one in trials)
            if awaits_a_rival or spent[name] + plan.decodes_per_trial > most_decodes:
                continue
            may_add = name not in self._exhausted and bool(plan.grid or len(trials) < most_trials)
            share = max(len(trials) / max(most_trials, 1), spent[name] / most_decodes)
            stopped = next((one for one in self._reopened if one.method == name), None)
            if not stopped and self._second_chance and (not may_add or share >= SECOND_CHANCES_FROM):
                stopped = self._second_chance(self._evaluator.method_screens[name], not may_add)
            if stopped or may_add:
                yield name, stopped

    def _ask_for(self, name: str) -> Recipe | None:
        def is_wanted(recipe: Recipe) -> bool:
            """A guidance that is drawn with no strength leaves a recipe of another method."""
            return method_of(recipe.key) == name and self._is_new(recipe)

        if self._plan.grid:
            return None
        return self._study.ask(is_wanted, self._plan.methods[name].space, self._samplers[name])
