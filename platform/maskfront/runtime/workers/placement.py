"""Chooses each worker's resources, given a spec's `workers` and the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray

from maskfront.config.workers import Workers
from maskfront.errors import UserError
from maskfront.runtime.ray_compat import HEAD_RESOURCE, started_ray

Node = Mapping[str, Any]
NODE_LABEL = "ray.io/node-id"
_ACCELERATOR = "accelerator_type:"


@dataclass(frozen=True)
class WorkerResources:
    """What one worker takes from a node."""

    gpus: float
    cpus: int
    accelerator: str | None = None
    avoided_node: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {
            "num_cpus": self.cpus,
            "num_gpus": self.gpus,
            "resources": {f"{_ACCELERATOR}{self.accelerator}": 0.001} if self.accelerator else None,
            "label_selector": {NODE_LABEL: f"!{self.avoided_node}"} if self.avoided_node else None,
        }

    def device(self, otherwise: str) -> str:
        """The model's device, or `otherwise` for a worker without GPUs."""
        if self.gpus > 1:
            return ",".join(f"cuda:{index}" for index in range(int(self.gpus)))
        return "cuda" if self.gpus else otherwise

    def capacity(self) -> int:
        """How many such workers fit on the nodes that are up, if nothing else runs there."""
        return sum(
            self.capacity_of(node["Resources"]) for node in nodes() if node["NodeID"] != self.avoided_node
        )

    def capacity_of(self, resources: Mapping[str, float]) -> int:
        if self.accelerator and f"{_ACCELERATOR}{self.accelerator}" not in resources:
            return 0
        if 0 < self.gpus < 1:  # A fraction never straddles two GPUs.
            return int(resources.get("GPU", 0)) * int(1 / self.gpus + 1e-9)
        return int(
            resources.get("GPU", 0) // self.gpus if self.gpus else resources.get("CPU", 0) // self.cpus
        )

    def __str__(self) -> str:
        if not self.gpus:
            return _count(self.cpus, "CPU")
        return _count(self.gpus, f"{self.accelerator} GPU" if self.accelerator else "GPU")


def choose_resources(workers: Workers) -> tuple[WorkerResources, int]:
    """Each worker's resources, and the most workers to have. A local Ray cannot grow, so all must fit."""
    up = nodes()
    gpus = workers.gpus
    if gpus is None:  # A cluster without even a CPU to give is a bare head, whose GPUs are yet to come.
        gpus = float(bool(workers.accelerator or _total(up, "GPU") or not _total(up, "CPU")))
    if gpus:
        resources = WorkerResources(gpus, 0, workers.accelerator)
        most = workers.max or max(1, workers.min, resources.capacity())
    else:
        most = workers.max or max(1, workers.min)
        others = [node for node in up if HEAD_RESOURCE not in node["Resources"] and _total([node], "CPU")]
        head = next((node["NodeID"] for node in up if HEAD_RESOURCE in node["Resources"]), None)
        usable = others or up
        cpus = min(_total(usable, "CPU") // most, max(_total([node], "CPU") for node in usable))
        resources = WorkerResources(0, max(1, int(cpus)), avoided_node=head if others else None)
    if not is_local():
        return resources, most
    capacity, least = resources.capacity(), max(1, workers.min)
    if capacity < least:
        raise UserError(
            f"workers: {least} of them with {resources} each need more than this machine has "
            f"({inventory()}). Lower `workers.min` or `workers.gpus`"
            + ", or change `workers.accelerator`" * bool(resources.accelerator)
            + "."
        )
    return resources, min(most, capacity)


def is_local() -> bool:
    """Whether this process started Ray, so that the cluster is this machine and nothing else."""
    return started_ray() and len(nodes()) == 1


def nodes() -> list[Node]:
    return [node for node in ray.nodes() if node["Alive"]]


def inventory() -> str:
    up = nodes()
    kinds = {name for node in up for name in node["Resources"] if name.startswith(_ACCELERATOR)}
    words = [_count(_total(up, "CPU"), "CPU"), _count(_total(up, "GPU"), "GPU")]
    return ", ".join(words + sorted(kind.removeprefix(_ACCELERATOR) for kind in kinds))


def _total(some: list[Node], resource: str) -> float:
    return sum(node["Resources"].get(resource, 0) for node in some)


def _count(amount: float, noun: str) -> str:
    return f"{amount:g} {noun}{'s' * (amount > 1 or not amount)}"
