"""What to ask Ray for, given a spec's `workers` and the cluster, and whether Ray can ever grant it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray
import ray._private.worker
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.experimental.internal_kv import _internal_kv_get

from maskfront.config.workers import Workers
from maskfront.errors import UserError

Node = Mapping[str, Any]
NODE_LABEL = "ray.io/node-id"
_HEAD, _ACCELERATOR = "node:__internal_head__", "accelerator_type:"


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

    def room(self) -> int:
        """How many such seats the nodes that are up have, taken or not."""
        return sum(self.room_on(node["Resources"]) for node in nodes() if node["NodeID"] != self.avoided_node)

    def room_on(self, resources: Mapping[str, float]) -> int:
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
    """The seat of each worker, and the most workers to have. On our own Ray, which cannot grow, all fit."""
    up = nodes()
    gpus = workers.gpus
    if gpus is None:  # A cluster without even a CPU to give is a bare head, whose GPUs are yet to come.
        gpus = float(bool(workers.accelerator or _total(up, "GPU") or not _total(up, "CPU")))
    if gpus:
        seat = WorkerResources(gpus, 0, workers.accelerator)
        most = workers.max or max(1, workers.min, seat.room())
    else:
        most = workers.max or max(1, workers.min)
        others = [node for node in up if _HEAD not in node["Resources"] and _total([node], "CPU")]
        head = next((node["NodeID"] for node in up if _HEAD in node["Resources"]), None)
        usable = others or up
        cpus = min(_total(usable, "CPU") // most, max(_total([node], "CPU") for node in usable))
        seat = WorkerResources(0, max(1, int(cpus)), avoided_node=head if others else None)
    if not is_our_own():
        return seat, most
    if (room := seat.room()) < (least := max(1, workers.min)):
        raise UserError(
            f"workers: {least} of them with {seat} each need more than this machine has ({inventory()}). "
            "Lower `workers.min` or `workers.gpus`"
            + ", or change `workers.accelerator`" * bool(seat.accelerator)
            + "."
        )
    return seat, min(most, room)


def is_our_own() -> bool:
    """Whether this process started Ray, so that the cluster is this machine and nothing else."""
    node = ray._private.worker._global_node
    return bool(node and node.is_head() and len(nodes()) == 1)


def nodes() -> list[Node]:
    return [node for node in ray.nodes() if node["Alive"]]


def inventory() -> str:
    up = nodes()
    kinds = {name for node in up for name in node["Resources"] if name.startswith(_ACCELERATOR)}
    words = [_count(_total(up, "CPU"), "CPU"), _count(_total(up, "GPU"), "GPU")]
    return ", ".join(words + sorted(kind.removeprefix(_ACCELERATOR) for kind in kinds))


def is_launching() -> bool:
    """Whether an autoscaler is starting a node, or trying to. Its two versions report in different places."""
    old = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}").get("autoscaler_report", {})
    attempts = (old.get("node_availability_summary") or {}).get("node_availabilities", {})
    if old.get("pending_nodes") or old.get("pending_launches"):
        return True
    if not all(attempt["is_available"] for attempt in attempts.values()):
        return True
    new = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(new.pending_nodes or new.pending_launches or new.failed_launches)


def _total(some: list[Node], resource: str) -> float:
    return sum(node["Resources"].get(resource, 0) for node in some)


def _count(amount: float, noun: str) -> str:
    return f"{amount:g} {noun}{'s' * (amount > 1 or not amount)}"
