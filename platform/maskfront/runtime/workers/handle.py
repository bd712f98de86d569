"""One backbone actor as the driver sees it, from the request for it to its end."""

import asyncio
import copy
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from maskfront.engine.request import Request
from maskfront.methods import Part
from maskfront.runtime.calls import kill, reply

Ending = Literal["finished", "idle", "lost", "failed"]


class WorkerHandle:
    def __init__(self, actor: Any, gpus: float) -> None:
        self.actor, self._gpus = actor, gpus
        self.place: dict[str, Any] = {}
        """Its `node`, `pid` and `visible_devices`, once Ray has found it a seat."""
        self.facts: dict[str, Any] = {}
        """What it said of itself when it had loaded the model."""
        self.guests: list[Any] = []
        """Actors that were put on its node, and leave with it so that the node can be given back."""
        self.decodes = 0
        self.decoding_s = 0.0
        self.warm_for: Hashable = None
        self.ended: Ending | None = None
        self._calls = 0
        self._answered_at = 0.0
        self.asked_at = self._idle_since = self._began = self._left = time.monotonic()
        self._parts: set[str] = set()
        self._sending = asyncio.Lock()

    @property
    def node(self) -> str:
        return self.place.get("node", "")

    @property
    def idle_s(self) -> float:
        return 0 if self._calls else time.monotonic() - self._idle_since

    @property
    def shift(self) -> dict[str, Any]:
        """For the record. Loading counts, since the GPU is held meanwhile."""
        return {
            **self.place,
            "gpus": self._gpus,
            "hardware": self.facts.get("hardware"),
            "loads": self.facts.get("loads", 0),
            "decodes": self.decodes,
            "seconds": (self._left if self.ended else time.monotonic()) - self._began,
            "ended": self.ended,
        }

    async def seated(self) -> None:
        self.place = await self.call("whereabouts")
        self._began = time.monotonic()

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._idle_since = time.monotonic()

    async def call(self, method: str, *arguments: Any) -> Any:
        with self.busy():
            return await reply(getattr(self.actor, method).remote(*arguments))

    def count(self, decodes: int, sent_at: float) -> None:
        """Of a chunk that has just come back. Time that it shared with an earlier one counts once."""
        now = time.monotonic()
        self.decodes += decodes
        self.decoding_s += now - max(sent_at, self._answered_at)
        self._answered_at = now

    async def lightened(self, requests: Sequence[Request]) -> list[Request]:
        """The requests with stubs for their parts, each of which is sent to the actor only once."""
        async with self._sending:
            for request in requests:
                for part in filter(None, (request.part, request.steering_part)):
                    if part.digest not in self._parts:
                        await self.call("keep", part)
                        self._parts.add(part.digest)
        return [
            replace(one, part=_stub(one.part), steering_part=_stub(one.steering_part)) for one in requests
        ]

    def end(self, why: Ending) -> None:
        self.ended, self._left = why, time.monotonic()
        for actor in (self.actor, *self.guests):
            kill(actor)


def _stub(part: Part | None) -> Part | None:
    if part is None:
        return None
    stub = copy.copy(part)  # It keeps the digest, by which the worker finds the whole part.
    stub.tensors, stub.config, stub.items = {}, {}, ()
    return stub
