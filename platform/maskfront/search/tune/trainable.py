"""A Tune trial. Its config is a recipe, and each step evaluates that on the next rung of the items."""

from typing import Any, ClassVar

import ray
from ray import tune

from maskfront.search.tune.queue import Config, Result


class RecipeTrainable(tune.Trainable):
    """A light client of the evaluator. `EvaluationService.trainable` binds it to a queue."""

    queue: Any
    resources: ClassVar[dict[str, float]]
    raises: ClassVar[bool]
    """Whether a failure is raised, as Tune's users expect, or reported, which keeps the actor for reuse."""

    @classmethod
    def default_resource_request(cls, config: Config) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([cls.resources])

    def step(self) -> Result:
        try:
            result = ray.get(self.queue.evaluate.remote(self.config, self.iteration))
        except ray.exceptions.RayError:
            result = {"status": "lost", "reason": "the sweep is no longer open", "done": True}
        if self.raises and result["status"] in ("failed", "lost"):
            raise RuntimeError(result["reason"])
        return result

    def renew(self, queue: Any, arguments: dict[str, Any]) -> None:
        """Start afresh, for a trial of another experiment."""
        self.queue = queue
        super().__init__(**arguments)

    def reset_config(self, new_config: Config) -> bool:
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Nothing, so that a scheduler may pause a trial: Tune keeps the rung, and the folder the rest."""

    def load_checkpoint(self, checkpoint: Any) -> None:
        pass
