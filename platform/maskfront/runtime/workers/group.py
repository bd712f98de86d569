"""Keeps as many backbone actors as there is work for. Asking Ray for one is what drives the autoscaler."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

import ray

from maskfront.config.workers import Workers
from maskfront.errors import UserError
from maskfront.runtime import file_sync as shipping
from maskfront.runtime.calls import DEATHS, in_brief, reply
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.capacity import Wait
from maskfront.runtime.workers.handle import Ending, WorkerHandle
from maskfront.runtime.workers.worker import Worker, WorkerConfig

_TICK_S = 0.25
_FAILED_LOADS, _REST_S = 3, 600
"""After so many failures in a row, the crew makes do for so long with the workers that it has."""


class WorkerGroup:
    """Ray restarts none of its actors. The crew asks for a new one, which may come on another node."""

    def __init__(
        self,
        source: str,
        dtype: str,
        workers: Workers,
        worker: type[Worker],
        *,
        demand: Callable[[], int],
        on_change: Callable[[WorkerHandle | None], None],
    ) -> None:
        """`on_change` hears of each member that became ready or ended, and with None of `error`."""
        self._workers, self._demand, self._on_change = workers, demand, on_change
        self.seat, self.most = placement.choose_resources(workers)
        gpus, self.is_our_own = self.seat.gpus, placement.is_our_own()
        cuda = ",".join(f"cuda:{index}" for index in range(int(gpus))) if gpus > 1 else "cuda"
        self._config = WorkerConfig(
            source=source,
            device=cuda if gpus else "auto" if workers.gpus is None else "cpu",
            dtype=dtype,
            threads=None if gpus else self.seat.cpus,
            memo_bytes=workers.memo_mb << 20,
            memory_bytes=workers.memory_mb and workers.memory_mb << 20,
            share=min(gpus, 1) or 1,
        )
        self._actor = ray.remote(worker).options(**self.seat.options)
        self._model, self._code = shipping.model_folder(source), shipping.own_code()
        self.members: list[WorkerHandle] = []
        """Those that have not ended, oldest first."""
        self.history: list[WorkerHandle] = []
        self.peak = 0
        self.error: BaseException | None = None
        """Why there will be no more workers."""
        self.tell: Callable[[str], None] = lambda news: None
        self._tasks: set[asyncio.Task[None]] = set()
        self._first: dict[str, Any] = {}
        self._failed_loads, self._failed_at = 0, 0.0
        self._needed_at = time.monotonic()

    @property
    def ready(self) -> list[WorkerHandle]:
        return [member for member in self.members if member.facts]

    def start(self) -> None:
        if not (self._tasks or self.error):
            # On this machine alone a worker costs nothing, and loading all at once is quicker.
            self._ask(self.most if self.is_our_own else max(1, self._workers.min))
            self.spawn(self._watch())

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something whose failure is the end of the pool."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.error = self.error or error
                self._on_change(None)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)

    def lose(self, member: WorkerHandle, error: BaseException) -> None:
        if not member.ended:
            self.tell(f"Lost a worker on node {member.node[-8:]}: {in_brief(error)}. Its work goes to others")
            self._end(member, "lost")

    def close(self) -> None:
        for member in self.members:
            member.end("finished")
        self.members = []

    def _end(self, member: WorkerHandle, why: Ending) -> None:
        member.end(why)
        self.members.remove(member)
        self._on_change(member)

    def _ask(self, count: int) -> None:
        for _ in range(count - len(self.members)):
            self.members.append(member := WorkerHandle(self._actor.remote(self._config), self.seat.gpus))
            self.spawn(self._attend(member))

    async def _watch(self) -> None:
        wait = Wait(self.seat, self._workers)
        while not self.error:
            await asyncio.sleep(_TICK_S)
            wanted = min(self.most, max(self._workers.min, self._demand()))
            is_resting = self._failed_loads >= _FAILED_LOADS and time.monotonic() - self._failed_at < _REST_S
            self._ask(min(wanted, 1) if is_resting else wanted)
            self._let_go(wanted)
            seated = sum(bool(member.place) for member in self.members)
            await wait.mind(seated, len(self.members) - seated, self.tell)

    def _let_go(self, wanted: int) -> None:
        """The newest go first, so that the oldest, which has the scorers beside it, goes last."""
        now, idle_s = time.monotonic(), self._workers.idle_seconds
        if len(self.members) <= wanted:
            self._needed_at = now
        for member in self.members[::-1]:
            if not member.facts and len(self.members) > wanted and now - self._needed_at > idle_s:
                self._end(member, "idle")
            elif member.facts and len(self.ready) > wanted and member.idle_s > idle_s:
                self._end(member, "idle")
                self.tell(f"Let an idle worker go; {len(self.ready)} left")

    async def _attend(self, member: WorkerHandle) -> None:
        try:
            await member.seated()
            self.history.append(member)
            if await self._load(member):
                await reply(member.actor.until_lost.remote())
        except Exception as error:
            if member.ended:
                return
            if not member.facts and not (member.place and await self.node_is_gone(member, error)):
                self._load_failed(member, error)
            else:
                self.lose(member, error)

    async def _load(self, member: WorkerHandle) -> bool:
        with member.busy():
            for shipment in self._code:
                await shipment.deliver(member.actor, member.node)
            config = self._config
            if self._model:
                config = replace(config, source=str(await self._model.deliver(member.actor, member.node)))
            facts = await member.call("move_in", config)
        if member.ended:
            return False
        first = self._first = self._first or facts
        self._config = replace(self._config, dtype=first["dtype"])
        if facts["identity"] != first["identity"]:
            raise UserError(f"node {member.node[-8:]} has other weights under the name {config.source}.")
        if facts["dtype"] != first["dtype"]:  # `auto` meant another on its hardware. The next is told which.
            self._end(member, "failed")
            return False
        member.facts, self._failed_loads = facts, 0
        self.peak = max(self.peak, len(self.ready))
        if self.seat.gpus and facts["device"] != "cuda" and facts is first:
            self.tell("The workers' GPUs exist only in Ray's books, so the model runs on their CPUs")
        if not self.is_our_own:
            self.tell(f"Worker {len(self.ready)} is ready on node {member.node[-8:]}: {facts['hardware']}")
        self._on_change(member)
        return True

    def _load_failed(self, member: WorkerHandle, error: Exception) -> None:
        self._end(member, "failed")
        if member.asked_at > self._failed_at:  # Those that were loading together fail for one reason.
            self._failed_loads, self._failed_at = self._failed_loads + 1, time.monotonic()
        is_hopeless = self._failed_loads >= _FAILED_LOADS and not any(one.place for one in self.members)
        if is_hopeless or (self.is_our_own and not self._first and isinstance(error, UserError)):
            if isinstance(error, UserError):
                raise error
            raise UserError(
                f"no worker could load the model: {in_brief(error)}. Check that every node has the same "
                "maskfront, and memory for the model; `workers.gpus` above 1 spreads it over several GPUs."
            ) from error
        if member.place:  # Else Ray had put it on a node that was already lost.
            self.tell(f"A worker on node {member.node[-8:]} could not load the model: {in_brief(error)}")

    async def node_is_gone(self, member: WorkerHandle, error: BaseException) -> bool:
        """Whether an actor died with its node, in which case nothing that it ran is to blame."""
        if not isinstance(error, DEATHS):
            return False
        up = await asyncio.to_thread(placement.nodes)
        return getattr(error, "preempted", False) or all(node["NodeID"] != member.node for node in up)
