"""Keeps the actors of Tune's trials between a study's searches. Each takes seconds to import Tune."""

from dataclasses import dataclass
from typing import Any

import ray
from ray.air.execution.resources import AcquiredResources, ResourceManager, ResourceRequest

from maskfront.runtime.calls import DEATHS, kill


class KeptTrialActors:
    """The actors that no trial is using."""

    def __init__(self) -> None:
        self.idle: list[Any] = []

    def take(self, queue: Any, arguments: dict[str, Any]) -> Any | None:
        """An idle actor, made ready for a trial with these arguments. Any that has died is passed over."""
        while self.idle:
            actor = self.idle.pop()
            try:
                ray.get(actor.renew.remote(queue, arguments))
            except (*DEATHS, ray.exceptions.RayTaskError):
                kill(actor)
            else:
                return actor
        return None

    def close(self) -> None:
        while self.idle:
            kill(self.idle.pop())


class KeepingManager(ResourceManager):
    """Gives one experiment's trials the kept actors, and takes them back.

    Tune's own manager puts each actor in a placement group, whose removal ends the process. A trial asks for
    so little that this one never makes it wait.
    """

    def __init__(self, kept: KeptTrialActors, queue: Any) -> None:
        self._kept, self._queue = kept, queue

    def has_resources_ready(self, resource_request: ResourceRequest) -> bool:
        return True

    def acquire_resources(self, resource_request: ResourceRequest) -> "_KeptActorResources":
        return _KeptActorResources(resource_request, self._kept, self._queue)

    def free_resources(self, acquired_resource: AcquiredResources) -> None:
        assert isinstance(acquired_resource, _KeptActorResources)
        self._kept.idle.append(acquired_resource.actor)

    def request_resources(self, resource_request: ResourceRequest) -> None:
        pass

    def cancel_resource_request(self, resource_request: ResourceRequest) -> None:
        pass

    def clear(self) -> None:
        pass


@dataclass
class _KeptActorResources(AcquiredResources):
    """Stands in for the actor's class, so that Tune's call of `remote` can return a kept actor."""

    kept: KeptTrialActors
    queue: Any
    actor_class: Any = None
    actor: Any = None

    def annotate_remote_entities(self, entities: list[Any]) -> list[Any]:
        self.actor_class = entities[0].options(num_cpus=0, resources=self.resource_request.bundles[0])
        return [self]

    def remote(self, **arguments: Any) -> Any:
        self.actor = self.kept.take(self.queue, arguments) or self.actor_class.remote(**arguments)
        return self.actor
