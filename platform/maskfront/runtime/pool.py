"""The backbone actors of one sweep."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray

from maskfront.engine.request import Decoded, Request
from maskfront.errors import UserError
from maskfront.fitting import Fitter
from maskfront.methods import Part
from maskfront.offline import given_cluster
from maskfront.runtime.calls import reply
from maskfront.runtime.worker import Residence, Worker, results
from maskfront.runtime.workers import Workers

_PATIENCE_S = 10


class Pool:
    """As many actors as the cluster has room for now, within `workers.min` and `workers.max`."""

    def __init__(self, source: str, dtype: str, workers: Workers) -> None:
        resources = ray.cluster_resources()
        gpus = float(resources.get("GPU", 0) > 0) if workers.gpus is None else workers.gpus
        cpus = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        room = int(resources.get("GPU", 0) / gpus if gpus else resources.get("CPU", 0))
        if room < workers.min and not given_cluster():
            kind = "GPU" if gpus else "CPU"
            raise UserError(
                f"workers: {workers.min} of them with {gpus:g} GPUs each need more than the "
                f"{resources.get(kind, 0):g} {kind}s of this machine. Lower `workers.min` or `workers.gpus`."
            )
        count = max(workers.min, min(room, workers.max or (room if gpus else 1)))
        threads = max(1, int(min(cpus, resources.get("CPU", 0) // count)))
        residence = Residence(
            source=source,
            device="cuda" if gpus else "auto" if workers.gpus is None else "cpu",
            dtype=dtype,
            threads=None if gpus else threads,
            memo_bytes=workers.memo_mb << 20,
            memory_bytes=workers.memory_mb and workers.memory_mb << 20,
        )
        actor = ray.remote(Worker).options(
            num_cpus=0 if gpus else threads, num_gpus=gpus, max_restarts=3, max_task_retries=2
        )
        self.actors: list[Any] = [actor.remote(residence) for _ in range(count)]

    def __len__(self) -> int:
        return len(self.actors)

    async def describe(self, on_wait: Callable[[str], None] = lambda note: None) -> list[dict[str, Any]]:
        """Each actor's hardware and counts, once all of them have loaded the model."""
        replies = [asyncio.ensure_future(reply(actor.describe.remote())) for actor in self.actors]
        while waiting := (await asyncio.wait(replies, timeout=_PATIENCE_S))[1]:
            on_wait(f"{len(waiting)} of {len(replies)} workers are loading the model or waiting for a node")
        return await asyncio.gather(*replies)

    async def decode(self, affinity: int, requests: Sequence[Request]) -> list[Decoded]:
        """Requests with the same `affinity` go to the same actor, whose memo has seen their prompts."""
        return results(await reply(self.actors[affinity % len(self)].decode.remote(requests)))

    async def on_first(self, method: str, *arguments: Any) -> Any:
        """Call the actor that takes every timing, so that all of them come from one device."""
        return await reply(getattr(self.actors[0], method).remote(*arguments))

    async def fit(
        self,
        fitter: Fitter,
        setting: Mapping[str, Any],
        on_progress: Callable[[str, int, int], None],
        key: str | None = None,
    ) -> Part:
        fitting = asyncio.ensure_future(self.on_first("fit", fitter, self.actors, setting, key))
        while (await asyncio.wait([fitting], timeout=1))[1]:
            on_progress(*await self.on_first("fit_progress"))
        return await fitting

    def close(self) -> None:
        for actor in self.actors:
            ray.kill(actor)
