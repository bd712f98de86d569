"""The driver's side of the trainable: answers each step of Tune's trials from the evaluator."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import ray

from maskfront.config.settings import Document
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.methods import Recipe
from maskfront.runtime.calls import DEATHS, kill
from maskfront.runtime.cluster import on_this_node
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.tune.queue import Config, EvaluationQueue, Result
from maskfront.search.tune.trainable import RecipeTrainable

if TYPE_CHECKING:
    from maskfront.sweeps.planning.plan import Plan


class EvaluationService:
    """Starts the queue actor, and evaluates what the trials put on it."""

    def __init__(
        self, evaluator: Evaluator, loop: BackgroundLoop, rungs: Sequence[int], is_for_user: bool = False
    ) -> None:
        """`rungs` are the numbers of items after each step of a trial. The last is all of them.

        A user's own Tuner has no start barrier, and its trials raise their failures.
        """
        self._is_for_user = is_for_user
        self._evaluator, self._loop, self._rungs = evaluator, loop, rungs
        actor = ray.remote(EvaluationQueue).options(num_cpus=0, resources=on_this_node())
        self.queue: Any = actor.remote(has_barrier=not is_for_user)
        self._serving = loop.spawn(self._serve())

    def trainable(self) -> type[RecipeTrainable]:
        bound = {"queue": self.queue, "resources": on_this_node(), "raises": self._is_for_user}
        return type(RecipeTrainable.__name__, (RecipeTrainable,), bound)

    def close(self) -> None:
        """Withdraw the steps that are under way. Their trials find the queue gone, and end."""
        self._serving.cancel()

    async def _serve(self) -> None:
        try:
            async with asyncio.TaskGroup() as steps:
                with suppress(*DEATHS):
                    while True:
                        for request in await self.queue.take.remote():
                            steps.create_task(self._answer(*request))
        finally:
            kill(self.queue)

    async def _answer(self, ticket: int, config: Config, rung: int) -> None:
        result = {"status": "lost", "reason": "the sweep has failed", "done": True}
        with self._loop.catching():  # Not the recipe's fault: a lost pool, a broken scorer, a full disk.
            self._loop.raise_failure()
            n_items = self._rungs[min(rung, len(self._rungs) - 1)]
            result = await step(self._evaluator, config, n_items, is_given=self._is_for_user)
        self.queue.reply.remote(ticket, result)


async def step(evaluator: Evaluator, config: Config, n_items: int, is_given: bool = False) -> Result:
    """What a trial reports to Tune. The baseline takes all items at once, so no scheduler can stop it."""
    text = json.dumps(config, default=lambda value: value.item())  # Tune's samplers give NumPy's numbers.
    stored = evaluator.trials.find(text)
    try:
        recipe = evaluator.trials.recipe(stored) if stored else _new_recipe(evaluator.plan, json.loads(text))
    except UserError as error:
        if stored and stored.status == "running":  # Its rule is gone, and it must not be resumed for ever.
            evaluator.trials.fail(stored, str(error))
        return {
            "trial": stored.trial if stored else None,
            "status": "failed",
            "reason": str(error),
            "done": True,
        }
    evaluation = await evaluator.evaluate(
        recipe, None if recipe.key == evaluator.baseline.recipe else n_items
    )
    trial = evaluation.trial
    if is_given and not evaluator.plan.admits(trial.recipe):  # The folder had it from an earlier space.
        evaluator.trials.mark_given(trial)
    if trial.status == "failed":
        return {"trial": trial.trial, "status": "failed", "reason": trial.reason, "done": True}
    done = evaluation.items == len(evaluator.plan.items.search)
    progress = {"items": evaluation.items, "status": "complete" if done else "running", "done": done}
    return {**evaluation.metrics, "trial": trial.trial, **progress}


def _new_recipe(plan: "Plan", config: Config) -> Recipe:
    """A config as a recipe, with the baseline's values for the keys that it leaves out."""
    document = Document(plan.spec.baseline_recipe().as_dict() | config, "param_space")
    recipe = document.parse_as(Recipe).aimed(plan.spec.task.steering_targets())
    if conflict := plan.untracked(recipe) or plan.conflict(recipe):
        raise UserError(f"{recipe.label}: {conflict}")
    return recipe.resolved(plan.model.info)
