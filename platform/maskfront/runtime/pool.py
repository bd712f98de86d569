"""The backbone actors of one sweep, as one thing that decodes, times and fits while they come and go."""

import asyncio
import math
import re
import time
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from maskfront.engine.request import Decoded, DecodeError, Request
from maskfront.errors import UserError
from maskfront.fitting import Fitter
from maskfront.methods import Part
from maskfront.runtime.calls import DEATHS, in_brief
from maskfront.runtime.crew import Crew
from maskfront.runtime.dispatch import CHUNK, Chunk, Dispatch, Order
from maskfront.runtime.member import Member
from maskfront.runtime.worker import Worker
from maskfront.runtime.workers import Workers

T = TypeVar("T")
Finished = list[tuple[int, Decoded]]
"""A chunk's results, each with the index of its request."""

_DECODES_PER_WORKER = 16
"""With fewer outstanding, another worker would only shrink the batches."""
_CRASHES = 3
_SHORTAGE = re.compile(r"\w*MemoryError|RuntimeError: .*(out of memory|can't allocate memory|ALLOC_FAILED)")
_POISON = re.compile(r"(Accelerator|Runtime)Error: CUDA error")
"""After one of these, every later call on that GPU would fail too, whatever its recipe."""


class HardwareChanged(Exception):
    """No worker is left of the kind that took the timings so far, so they must all be taken again."""


class Pool:
    """Between `workers.min` and `workers.max` actors. All but `close` must be called on one event loop."""

    def __init__(self, source: str, dtype: str, workers: Workers, worker: type[Worker] = Worker) -> None:
        self.crew = Crew(source, dtype, workers, worker, demand=self._demand, on_change=self._changed)
        self._dispatch, self._has_memo = Dispatch(), workers.memo_mb > 0
        self._orders: dict[Order, tuple[Sequence[Request], asyncio.Queue[Finished | Exception | None]]] = {}
        self._news = asyncio.Event()
        self._callers = self._wanted_by_fit = 0
        self._hardware: str | None = None
        self._timer: Member | None = None

    def __len__(self) -> int:
        """The most workers that it will have."""
        return self.crew.most

    @property
    def actors(self) -> list[Any]:
        return [member.actor for member in self.crew.ready]

    @property
    def shifts(self) -> list[dict[str, Any]]:
        return [member.shift for member in self.crew.history]

    @property
    def seconds_per_decode(self) -> float:
        """Of one worker's time, on average so far."""
        history = self.crew.history
        return sum(one.decoding_s for one in history) / max(1, sum(one.decodes for one in history))

    async def describe(self, on_wait: Callable[[str], None] | None = None) -> list[dict[str, Any]]:
        """Each ready actor's hardware and counts, as soon as there is one, or on our own Ray all of them."""
        self.crew.tell = on_wait or self.crew.tell
        while True:
            first = await self._until(self._loaded)
            members = [first, *(member for member in self.crew.ready if member is not first)]
            self._hardware = first.facts["hardware"]
            with suppress(*DEATHS):
                return [await self._call(member, "describe") for member in members]

    async def stream(
        self, requests: Sequence[Request], chunk: int = CHUNK, affinity: Hashable | None = None
    ) -> AsyncGenerator[Finished, None]:
        """Each request's result exactly once, in chunks as they finish. Close it to withdraw the rest."""
        prompts = (
            hash(tuple(request.prompt_ids)) if request.memo and self._has_memo else None
            for request in requests
        )
        order = self._dispatch.add(prompts if affinity is None else [affinity] * len(requests), chunk)
        self._orders[order] = requests, (arrivals := asyncio.Queue[Finished | Exception | None]())
        try:
            self._hand_out()
            left = len(requests)
            while left:
                if self.crew.error:
                    raise self.crew.error
                if isinstance(arrival := await arrivals.get(), Exception):
                    raise arrival
                if arrival:
                    left -= len(arrival)
                    yield arrival
        finally:
            self._dispatch.withdraw(order)
            del self._orders[order]

    async def decode(self, affinity: int, requests: Sequence[Request]) -> list[Decoded]:
        """Requests with the same `affinity` prefer the same actor, whose memo has seen their prompts."""
        results = {at: one async for some in self.stream(requests, CHUNK, affinity) for at, one in some}
        return [results[at] for at in range(len(requests))]

    async def on_first(self, method: str, *arguments: Any, warm_for: Hashable = None) -> Any:
        """Call the actor that takes every timing, or if it is lost another on the same kind of hardware.

        An actor that has not yet been called with this `warm_for` answers twice, and the second counts.
        """
        while True:
            member, answer = await self._on_one(self._take_timer, method, *arguments)
            if warm_for in (None, member.warm_for):
                return answer
            member.warm_for = warm_for

    async def on_any(self, method: str, *arguments: Any) -> Any:
        return (await self._on_one(lambda: self.crew.ready, method, *arguments))[1]

    async def seated(self, turn: int = 0) -> Member:
        """A worker that has a node, loaded or not, for whatever must run beside one."""

        def in_turn() -> list[Member]:
            members = [member for member in self.crew.members if member.place]
            return members and [members[turn % len(members)]]

        return await self._until(in_turn)

    async def fit(
        self,
        fitter: Fitter,
        setting: Mapping[str, Any],
        on_progress: Callable[[str, int, int], None],
        key: str | None = None,
    ) -> Part:
        """If the actor that fits is lost, another starts again, from the checkpoints if it can see them."""
        crashes = 0
        while True:
            host = await self._until(lambda: self.crew.ready)
            try:
                return await self._fit_on(host, fitter, setting, on_progress, key)
            except DEATHS as error:
                crashes += not await self.crew.node_is_gone(host, error)
                if crashes == _CRASHES:
                    raise UserError(
                        f"the fit took down {crashes} workers; of the last, {in_brief(error)}. "
                        "Give the nodes more memory, or make the fit smaller."
                    ) from None

    def close(self) -> None:
        self.crew.close()

    async def _on_one(
        self, candidates: Callable[[], list[Member]], method: str, *arguments: Any
    ) -> tuple[Member, Any]:
        crashes = 0
        while True:
            member = await self._until(candidates)
            try:
                return member, await self._call(member, method, *arguments)
            except DEATHS as error:
                crashes += not await self.crew.node_is_gone(member, error)
                if crashes == _CRASHES:
                    raise DecodeError(
                        f"it took down {crashes} workers; of the last, {in_brief(error)}"
                    ) from None

    async def _fit_on(
        self,
        host: Member,
        fitter: Fitter,
        setting: Mapping[str, Any],
        on_progress: Callable[[str, int, int], None],
        key: str | None,
    ) -> Part:
        fitting = asyncio.ensure_future(self._call(host, "fit", fitter, self.actors, setting, key))
        try:
            while not fitting.done():
                is_collecting = await self._call(host, "fit_among", self.actors)
                self._wanted_by_fit = len(self) if is_collecting else 1
                with ExitStack() as stack:  # The host calls them itself, so they would look idle.
                    for member in self.crew.ready if is_collecting else ():
                        stack.enter_context(member.busy())
                    if (await asyncio.wait([fitting], timeout=1))[1]:
                        on_progress(*await self._call(host, "fit_progress"))
            return fitting.result()
        finally:
            self._wanted_by_fit = 0
            if not (fitting.cancel() or fitting.cancelled()):
                fitting.exception()  # Or asyncio would print it.

    def _demand(self) -> int:
        queued = math.ceil(self._dispatch.outstanding / _DECODES_PER_WORKER)
        return max(queued, self._wanted_by_fit, int(self._callers > 0))

    def _changed(self, member: Member | None) -> None:
        if member is None:
            for _, arrivals in self._orders.values():
                arrivals.put_nowait(None)
        elif member.ended:
            self._dispatch.leave(member)
        else:
            self._dispatch.join(member)
        self._hand_out()
        self._news.set()

    def _hand_out(self) -> None:
        self.crew.start()
        for chunk in self._dispatch.hand_out():
            self.crew.spawn(self._send(chunk, self._orders[chunk.order][0]))

    async def _send(self, chunk: Chunk, requests: Sequence[Request]) -> None:
        member, indexes = chunk.worker, [unit.index for unit in chunk.units]
        assert isinstance(member, Member)
        sent_at = time.monotonic()
        try:
            answer = await self._call(member, "decode", [requests[index] for index in indexes])
        except DEATHS as error:
            if await self.crew.node_is_gone(member, error):
                self._dispatch.lost(chunk)
            else:
                self._blame(chunk, f"it took down its worker, even when it ran alone: {in_brief(error)}")
        except Exception as error:  # Such as a rule that the worker cannot import.
            self._dispatch.done(chunk)
            self._report(chunk.order, DecodeError(in_brief(error)))
        else:
            if isinstance(answer, str) and _SHORTAGE.match(answer):
                self._blame(chunk, f"it ran out of memory, even with one decode alone. {answer}")
            elif isinstance(answer, str) and _POISON.match(answer):
                self.crew.lose(member, DecodeError(answer))
                self._blame(chunk, answer)
            elif isinstance(answer, str):
                self._dispatch.done(chunk)
                self._report(chunk.order, DecodeError(answer))
            else:
                self._dispatch.done(chunk)
                member.count(len(answer), sent_at)
                self._report(chunk.order, list(zip(indexes, answer, strict=True)))
        self._hand_out()

    def _blame(self, chunk: Chunk, reason: str) -> None:
        if not self._dispatch.blame(chunk):
            self._report(chunk.order, DecodeError(reason))

    def _report(self, order: Order, outcome: Finished | Exception) -> None:
        if isinstance(outcome, Exception):
            self._dispatch.withdraw(order)
        if order in self._orders:
            self._orders[order][1].put_nowait(outcome)

    async def _call(self, member: Member, method: str, *arguments: Any) -> Any:
        try:
            with member.busy():
                if method in ("decode", "time_alone", "time_under_load"):
                    arguments = await member.lightened(arguments[0]), *arguments[1:]
                elif method == "replay":
                    arguments = tuple(await member.lightened(arguments))
                return await member.call(method, *arguments)
        except DEATHS as error:
            self.crew.lose(member, error)
            raise

    def _of_the_kind(self) -> list[Member]:
        alike = [member for member in self.crew.ready if member.facts["hardware"] == self._hardware]
        return sorted(alike, key=lambda member: member is not self._timer)

    def _loaded(self) -> list[Member]:
        """Those of the kind that takes the timings, if there are any. Our own Ray's come up together."""
        if self.crew.is_our_own and not all(member.facts for member in self.crew.members):
            return []
        return self._of_the_kind() or self.crew.ready

    def _take_timer(self) -> list[Member]:
        """The one to take a timing, if any can now. A worker that is loading slows down its whole node."""
        loading = {member.node for member in self.crew.members if not member.facts}
        quiet = [member for member in self._loaded() if member.node not in loading]
        if not quiet:
            return []
        if self._hardware not in (None, quiet[0].facts["hardware"]):
            raise HardwareChanged(f"the last worker with {self._hardware} is gone")
        self._timer, self._hardware = quiet[0], quiet[0].facts["hardware"]
        return quiet[:1]

    async def _until(self, candidates: Callable[[], Iterable[T]]) -> T:
        self.crew.start()
        self._callers += 1
        try:
            while (found := next(iter(candidates()), None)) is None:
                if self.crew.error:
                    raise self.crew.error
                self._news.clear()
                with suppress(TimeoutError):  # That a worker has got a node is not announced.
                    await asyncio.wait_for(self._news.wait(), 0.25)
            return found
        finally:
            self._callers -= 1
