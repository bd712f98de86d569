"""The driver's handle on one worker, from the request for its actor to its end."""

import asyncio
import copy
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, Literal

from maskfront.engine.request import Request
from maskfront.methods import Part
from maskfront.runtime.backend import WorkerInfo
from maskfront.runtime.calls import kill, reply
from maskfront.runtime.workers.failures import Failure
from maskfront.runtime.workers.worker import WorkerLocation

EndReason = Literal["finished", "idle", "lost", "failed"]


class WorkerHandle:
    def __init__(self, actor: Any, gpus: float, is_reused: bool = False) -> None:
        """`is_reused` says that the actor still has the model from an earlier sweep."""
        self.actor, self._gpus, self.is_reused = actor, gpus, is_reused
        self.location: WorkerLocation | None = None
        """Set once Ray has placed it on a node."""
        self.info: WorkerInfo | None = None
        """Set once it has loaded the model."""
        self.colocated: list[Any] = []
        """Actors that were put on its node. They are killed with it, so that the node can be given back."""
        self.ended: EndReason | None = None
        self.timeout: Failure | None = None
        """Set if it was killed for making no progress."""
        self.warm_for: Hashable = None
        self.calls = self.decodes = 0
        """The calls in flight, and the decodes that it has finished."""
        self.decoding_s = self._answered_at = 0.0
        self.requested_at = self.used_at = self._placed_at = self._ended_at = time.monotonic()
        self._parts: set[str] = set()
        self._sending = asyncio.Lock()

    def __str__(self) -> str:
        return f"worker {self.location.pid} on node {self.node[-8:]}" if self.location else "a pending worker"

    @property
    def node(self) -> str:
        return self.location.node if self.location else ""

    @property
    def usage(self) -> dict[str, Any]:
        """The fields of `WorkerUsage`. Loading counts, since the GPU is held meanwhile."""
        return {
            **(asdict(self.location) if self.location else {}),
            "gpus": self._gpus,
            "hardware": self.info and self.info.hardware,
            "loads": int(self.info is not None and not self.is_reused),
            "decodes": self.decodes,
            "seconds": (self._ended_at if self.ended else time.monotonic()) - self._placed_at,
            "ended": self.ended,
        }

    async def wait_for_node(self) -> None:
        self.location = await self.call("location")
        self._placed_at = time.monotonic()

    @contextmanager
    def busy(self) -> Iterator[None]:
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1
            self.used_at = time.monotonic()

    async def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the actor. A `Failure` is logged and returned."""
        with self.busy():
            result = await reply(getattr(self.actor, method).remote(*arguments))
        if isinstance(result, Failure):
            result.log(self)
        return result

    async def run(self, method: str, requests: Sequence[Request], *arguments: Any) -> Any:
        """As `call`, for a method that takes requests. Each fitted part is sent to the actor only once."""
        with self.busy():
            async with self._sending:
                for request in requests:
                    for part in filter(None, (request.part, request.steering_part)):
                        if part.digest not in self._parts:
                            await self.call("add_part", part)
                            self._parts.add(part.digest)
            stubs = [replace(r, part=_stub(r.part), steering_part=_stub(r.steering_part)) for r in requests]
            return await self.call(method, stubs, *arguments)

    def record_chunk(self, decodes: int, sent_at: float) -> None:
        """Count a chunk that has just come back. Time that it shared with an earlier one counts once."""
        now = time.monotonic()
        self.decodes += decodes
        self.decoding_s += now - max(sent_at, self._answered_at)
        self._answered_at = now

    def stop(self, reason: EndReason, keeps_actor: bool = False) -> None:
        self.ended, self._ended_at = reason, time.monotonic()
        for actor in self.colocated if keeps_actor else (self.actor, *self.colocated):
            kill(actor)


def _stub(part: Part | None) -> Part | None:
    if part is None:
        return None
    stub = copy.copy(part)  # It keeps the digest, by which the worker finds the whole part.
    stub.tensors, stub.config, stub.items = {}, {}, ()
    return stub
