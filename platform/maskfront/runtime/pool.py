"""The backbone actors of one sweep, as one thing that decodes, times and fits while they come and go."""

import asyncio
import math
import re
import time
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from maskfront.config.workers import Workers
from maskfront.engine.request import DecodeError, Request, Work
from maskfront.errors import UserError
from maskfront.fitting import Fitter
from maskfront.methods import Part
from maskfront.runtime.backend import CHUNK, BackendUsage, Finished, HardwareChanged, WorkerInfo
from maskfront.runtime.calls import DEATHS, in_brief
from maskfront.runtime.dispatch import Chunk, DecodeBatch, Dispatcher
from maskfront.runtime.workers.group import WorkerGroup
from maskfront.runtime.workers.handle import WorkerHandle
from maskfront.runtime.workers.worker import Worker

T = TypeVar("T")

_DECODES_PER_WORKER = 16
"""With fewer outstanding, another worker would only shrink the batches."""
_CRASHES = 3
_SHORTAGE = re.compile(r"\w*MemoryError|RuntimeError: .*(out of memory|can't allocate memory|ALLOC_FAILED)")
_POISON = re.compile(r"(Accelerator|Runtime)Error: CUDA error")
"""After one of these, every later call on that GPU would fail too, whatever its recipe."""


class Pool:
    """A `Backend` of `workers.min` to `workers.max` actors. Call all but `close` on one event loop."""

    def __init__(
        self,
        source: str,
        dtype: str,
        workers: Workers,
        worker: type[Worker] = Worker,
        *,
        on_news: Callable[[str], None] = lambda text: None,
        on_warning: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`on_news` hears of workers that come and go, and `on_warning` of what a user should act on."""
        self.group = WorkerGroup(source, dtype, workers, worker, demand=self._demand, on_change=self._changed)
        self.group.tell = on_news
        if workers.max is None and not self.group.is_our_own:
            on_news("Set `workers.max` to ask the cluster for more")
        self._dispatch, self._has_memo = Dispatcher(), workers.memo_mb > 0
        self._orders: dict[
            DecodeBatch, tuple[Sequence[Request], asyncio.Queue[Finished | Exception | None]]
        ] = {}
        self._news = asyncio.Event()
        self._callers = self._wanted_by_fit = 0
        self._hardware: str | None = None
        self._timer: WorkerHandle | None = None

    @property
    def max_workers(self) -> int:
        return self.group.most

    @property
    def summary(self) -> str:
        most = self.max_workers
        workers = f"{most} worker{'s' * (most > 1)}"
        return (
            workers if self.group.is_our_own else f"{'up to ' * (most > 1)}{workers} with {self.group.seat}"
        )

    @property
    def actors(self) -> list[Any]:
        return [member.actor for member in self.group.ready]

    def usage(self) -> BackendUsage:
        group, history = self.group, self.group.history
        seconds = sum(one.decoding_s for one in history) / max(1, sum(one.decodes for one in history))
        return BackendUsage(
            ready=len(group.ready),
            starting=len(group.members) - len(group.ready),
            peak=group.peak,
            gpu_s_per_decode=group.seat.gpus * seconds,
            gpus_per_worker=group.seat.gpus,
            workers=[member.shift for member in history],
        )

    async def describe(self) -> WorkerInfo:
        facts = (await self._until(self._loaded)).facts
        self._hardware = facts["hardware"]
        return WorkerInfo(facts["identity"], facts["hardware"], facts["device"], facts["dtype"])

    async def decode(self, requests: Sequence[Request], chunk: int = CHUNK) -> AsyncGenerator[Finished, None]:
        prompts = (
            hash(tuple(request.prompt_ids)) if request.memo and self._has_memo else None
            for request in requests
        )
        order = self._dispatch.add(prompts, chunk)
        self._orders[order] = requests, (arrivals := asyncio.Queue[Finished | Exception | None]())
        try:
            self._hand_out()
            left = len(requests)
            while left:
                if self.group.error:
                    raise self.group.error
                if isinstance(arrival := await arrivals.get(), Exception):
                    raise arrival
                if arrival:
                    left -= len(arrival)
                    yield arrival
        finally:
            self._dispatch.withdraw(order)
            del self._orders[order]

    async def measure(
        self, requests: Sequence[Request], warm_for: Hashable = None
    ) -> list[tuple[float, int]]:
        return await self._on_timer("time_alone", requests, warm_for=warm_for)

    async def measure_throughput(
        self, requests: Sequence[Request], concurrency: int, warm_for: Hashable = None
    ) -> float:
        return await self._on_timer("time_under_load", requests, concurrency, warm_for=warm_for)

    async def calibrate(
        self, prompts: Sequence[Sequence[int]], length: int, concurrency: int
    ) -> list[tuple[Work, float]]:
        return await self._on_timer("calibrate", prompts, length, concurrency)

    async def replay(self, request: Request) -> list[list[int]]:
        return (await self._on_one(lambda: self.group.ready, "replay", request))[1]

    async def _on_timer(self, method: str, *arguments: Any, warm_for: Hashable = None) -> Any:
        """Call the actor that takes every timing, or if it is lost another on the same kind of hardware.

        An actor that has not yet been called with this `warm_for` answers twice, and the second counts.
        """
        while True:
            member, answer = await self._on_one(self._take_timer, method, *arguments)
            if warm_for in (None, member.warm_for):
                return answer
            member.warm_for = warm_for

    async def seated(self, turn: int = 0) -> WorkerHandle:
        """A worker that has a node, loaded or not, for whatever must run beside one."""

        def in_turn() -> list[WorkerHandle]:
            members = [member for member in self.group.members if member.place]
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
            host = await self._until(lambda: self.group.ready)
            try:
                return await self._fit_on(host, fitter, setting, on_progress, key)
            except DEATHS as error:
                crashes += not await self.group.node_is_gone(host, error)
                if crashes == _CRASHES:
                    raise UserError(
                        f"the fit took down {crashes} workers; of the last, {in_brief(error)}. "
                        "Give the nodes more memory, or make the fit smaller."
                    ) from None

    def close(self) -> None:
        self.group.close()

    async def _on_one(
        self, candidates: Callable[[], list[WorkerHandle]], method: str, *arguments: Any
    ) -> tuple[WorkerHandle, Any]:
        crashes = 0
        while True:
            member = await self._until(candidates)
            try:
                return member, await self._call(member, method, *arguments)
            except DEATHS as error:
                crashes += not await self.group.node_is_gone(member, error)
                if crashes == _CRASHES:
                    raise DecodeError(
                        f"it took down {crashes} workers; of the last, {in_brief(error)}"
                    ) from None

    async def _fit_on(
        self,
        host: WorkerHandle,
        fitter: Fitter,
        setting: Mapping[str, Any],
        on_progress: Callable[[str, int, int], None],
        key: str | None,
    ) -> Part:
        fitting = asyncio.ensure_future(self._call(host, "fit", fitter, self.actors, setting, key))
        try:
            while not fitting.done():
                is_collecting = await self._call(host, "fit_among", self.actors)
                self._wanted_by_fit = self.max_workers if is_collecting else 1
                with ExitStack() as stack:  # The host calls them itself, so they would look idle.
                    for member in self.group.ready if is_collecting else ():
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

    def _changed(self, member: WorkerHandle | None) -> None:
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
        self.group.start()
        for chunk in self._dispatch.hand_out():
            self.group.spawn(self._send(chunk, self._orders[chunk.order][0]))

    async def _send(self, chunk: Chunk, requests: Sequence[Request]) -> None:
        member, indexes = chunk.worker, [unit.index for unit in chunk.units]
        assert isinstance(member, WorkerHandle)
        sent_at = time.monotonic()
        try:
            answer = await self._call(member, "decode", [requests[index] for index in indexes])
        except DEATHS as error:
            if await self.group.node_is_gone(member, error):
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
                self.group.lose(member, DecodeError(answer))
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

    def _report(self, order: DecodeBatch, outcome: Finished | Exception) -> None:
        if isinstance(outcome, Exception):
            self._dispatch.withdraw(order)
        if order in self._orders:
            self._orders[order][1].put_nowait(outcome)

    async def _call(self, member: WorkerHandle, method: str, *arguments: Any) -> Any:
        try:
            with member.busy():
                if method in ("decode", "time_alone", "time_under_load"):
                    arguments = await member.lightened(arguments[0]), *arguments[1:]
                elif method == "replay":
                    arguments = tuple(await member.lightened(arguments))
                return await member.call(method, *arguments)
        except DEATHS as error:
            self.group.lose(member, error)
            raise

    def _of_the_kind(self) -> list[WorkerHandle]:
        alike = [member for member in self.group.ready if member.facts["hardware"] == self._hardware]
        return sorted(alike, key=lambda member: member is not self._timer)

    def _loaded(self) -> list[WorkerHandle]:
        """Those of the kind that takes the timings, if there are any. Our own Ray's come up together."""
        if self.group.is_our_own and not all(member.facts for member in self.group.members):
            return []
        return self._of_the_kind() or self.group.ready

    def _take_timer(self) -> list[WorkerHandle]:
        """The one to take a timing, if any can now. A worker that is loading slows down its whole node."""
        loading = {member.node for member in self.group.members if not member.facts}
        quiet = [member for member in self._loaded() if member.node not in loading]
        if not quiet:
            return []
        if self._hardware not in (None, quiet[0].facts["hardware"]):
            raise HardwareChanged(f"the last worker with {self._hardware} is gone")
        self._timer, self._hardware = quiet[0], quiet[0].facts["hardware"]
        return quiet[:1]

    async def _until(self, candidates: Callable[[], Iterable[T]]) -> T:
        self.group.start()
        self._callers += 1
        try:
            while (found := next(iter(candidates()), None)) is None:
                if self.group.error:
                    raise self.group.error
                self._news.clear()
                with suppress(TimeoutError):  # That a worker has got a node is not announced.
                    await asyncio.wait_for(self._news.wait(), 0.25)
            return found
        finally:
            self._callers -= 1
