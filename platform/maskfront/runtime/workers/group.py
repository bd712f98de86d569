"""Starts, watches, replaces and stops the workers of a sweep or a server."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ray.exceptions import RayError

from maskfront.config.workers import Workers
from maskfront.engine.request import DecodeError
from maskfront.errors import UserError
from maskfront.runtime.backend import WorkerInfo
from maskfront.runtime.calls import DEATHS, finishes_within, one_line, reply
from maskfront.runtime.file_sync import FileSync, PinnedCode
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.capacity import CapacityMonitor
from maskfront.runtime.workers.failures import Failure, once_each
from maskfront.runtime.workers.handle import EndReason, WorkerHandle
from maskfront.runtime.workers.kept import KeptWorkers
from maskfront.runtime.workers.placement import WorkerResources
from maskfront.runtime.workers.worker import WorkerConfig

logger = logging.getLogger(__name__)

_TICK_S = 0.25
_MAX_FAILED_LOADS, _BACKOFF_S = 3, 600
"""After so many failed loads in a row, a sweep makes do for so long with the workers that it has."""
_NODE_LOSS_S = 60
"""For up to so long after a node has died, Ray still places actors on it."""
RETRY_S = 3
"""How long a server waits after a failed load."""
_HEARTBEAT_GRACE_S = 30
_WORKER_ERRORS = (RayError, UserError, DecodeError)


class WorkerGroup:
    """Keeps as many workers as `demand` asks for, from `limits.min` to `limits.max`.

    A pending actor is what makes the autoscaler add a node. A lost one is replaced, perhaps on another node.

    Args:
        actor_class: `Worker` or a subclass, after `ray.remote`.
        code, model: Files to send to each worker before it loads.
        persistent: Never give up once all workers have started, as a server must.
        kept: Loaded actors to start with. On closing, the ready workers are left there.
        on_change: Called with each worker that became ready or ended, and with None once `error` is set.
    """

    def __init__(
        self,
        actor_class: Any,
        config: WorkerConfig,
        resources: WorkerResources,
        limits: Workers,
        *,
        code: Sequence[FileSync | PinnedCode] = (),
        model: FileSync | None = None,
        persistent: bool = False,
        kept: KeptWorkers | None = None,
        demand: Callable[[], int] = lambda: 0,
        on_change: Callable[[WorkerHandle | None], None],
        on_news: Callable[[str], None],
        on_warning: Callable[[str], None],
    ) -> None:
        self._actor_class, self._config, self._kept = actor_class, config, kept
        self._code, self._model, self._persistent = code, model, persistent
        self._demand, self._on_change, self._on_news = demand, on_change, on_news
        self._on_warning, self._on_fault = once_each(on_warning), on_warning if persistent else on_news
        self.resources, self.limits, self.max_workers = resources, limits, limits.max or 1
        self.is_local = placement.is_local()
        self.workers: list[WorkerHandle] = []
        """Those that have not ended, oldest first."""
        self.history: list[WorkerHandle] = []
        """All that have had a node."""
        self.error: BaseException | None = None
        """Why there will be no more workers."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._first_info: WorkerInfo | None = None
        self.peak = self._waiters = self._failed_loads = 0
        self._failed_at, self._needed_at, self._died_at = 0.0, time.monotonic(), -math.inf

    @property
    def ready(self) -> list[WorkerHandle]:
        return [worker for worker in self.workers if worker.info]

    def start(self) -> None:
        if not (self._tasks or self.error):
            while self._kept and self._kept.actors:
                self._add(WorkerHandle(self._kept.actors.pop(0), self.resources.gpus, is_reused=True))
            # On this machine alone a worker costs nothing, and loading all at once is quicker.
            self._grow_to(self.max_workers if self.is_local else max(1, self.limits.min))
            self.spawn(self._autoscale())

    async def wait_for(self, candidates: Callable[[], Sequence[WorkerHandle]]) -> WorkerHandle:
        """Wait until `candidates` returns some workers, and return the first."""
        self.start()
        self._waiters += 1
        try:
            while not self.error:
                found = candidates()
                if found:
                    return found[0]
                self._changed.clear()
                with suppress(TimeoutError):  # That a worker has got a node is not announced.
                    await asyncio.wait_for(self._changed.wait(), _TICK_S)
            raise self.error
        finally:
            self._waiters -= 1

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a background task. If it raises, every caller gets its exception."""

        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception() and not self.error:
                self.error = task.exception()
                logger.error("The workers cannot go on", exc_info=self.error)
                self._notify(None)

        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(on_done)

    def replace(self, worker: WorkerHandle, reason: str) -> None:
        """Kill a worker that is dead or unusable. The next tick asks for another."""
        if not worker.ended:
            self._stop(worker, "lost", reason)
            self._on_fault(f"Lost a worker on node {worker.node[-8:]}: {reason}. Its work goes to others")

    async def node_is_gone(self, worker: WorkerHandle, error: BaseException) -> bool:
        """Whether an actor died with its node, in which case nothing that it ran is to blame."""
        if not isinstance(error, DEATHS):
            return False
        nodes = await asyncio.to_thread(placement.nodes)
        return getattr(error, "preempted", False) or all(node["NodeID"] != worker.node for node in nodes)

    def close(self) -> None:
        self.error = self.error or RuntimeError("the workers have been stopped")
        for worker in self.workers:
            worker.stop("finished", keeps_actor=bool(self._kept and worker.info))
            if self._kept and worker.info:
                self._kept.actors.append(worker.actor)
                self._kept.dtype = worker.info.dtype
        self.workers = []

    def _notify(self, worker: WorkerHandle | None) -> None:
        self._changed.set()
        self._on_change(worker)

    def _stop(self, worker: WorkerHandle, reason: EndReason, detail: str = "") -> None:
        logger.info("Stopped %s as %s. %s", worker, reason, detail)
        worker.stop(reason)
        self.workers.remove(worker)
        self._notify(worker)

    def _grow_to(self, count: int) -> None:
        for _ in range(count - len(self.workers)):
            self._add(WorkerHandle(self._actor_class.remote(self._config), self.resources.gpus))

    def _add(self, worker: WorkerHandle) -> None:
        self.workers.append(worker)
        self.spawn(self._supervise(worker))

    async def _autoscale(self) -> None:
        monitor = CapacityMonitor(self.resources, self.limits, self._on_news)
        while True:
            await asyncio.sleep(_TICK_S)
            if self.error:
                return
            wanted = min(self.max_workers, max(self.limits.min, self._demand(), int(self._waiters > 0)))
            since_failure = time.monotonic() - self._failed_at
            if self._persistent:
                self._grow_to(wanted if since_failure > RETRY_S else 0)
                continue
            backs_off = self._failed_loads >= _MAX_FAILED_LOADS and since_failure < _BACKOFF_S
            self._grow_to(min(wanted, 1) if backs_off else wanted)
            self._shrink_to(wanted)
            placed = sum(worker.location is not None for worker in self.workers)
            await monitor.check(placed, len(self.workers) - placed)

    def _shrink_to(self, wanted: int) -> None:
        """Stop idle and pending workers, newest first, since the oldest has the scorers beside it."""
        now, idle_s = time.monotonic(), self.limits.idle_seconds
        if len(self.workers) <= wanted:
            self._needed_at = now
        loading = {worker.node for worker in self.workers if worker.location and not worker.info}
        is_newest = True
        for worker in self.workers[::-1]:
            if not worker.location:
                if len(self.workers) > wanted and now - self._needed_at > idle_s:
                    self._stop(worker, "idle")
            elif worker.calls or worker.node in loading:  # Timings wait until their node has done loading.
                worker.used_at = now
            elif is_newest and now - worker.used_at > idle_s and len(self.ready) > wanted:
                self._stop(worker, "idle")
                self._on_news(f"Let an idle worker go; {len(self.ready)} left")
            else:
                is_newest = False

    async def _supervise(self, worker: WorkerHandle) -> None:
        try:
            await worker.wait_for_node()
            self.history.append(worker)
            await self._load(worker)
            while not worker.ended:
                await self._heartbeat(worker)
        except _WORKER_ERRORS as error:
            has_died, now = isinstance(error, DEATHS), time.monotonic()
            if has_died and not worker.ended:
                logger.error("Ray reports the death of %s: %s", worker, error)
            if has_died and worker.location:
                self._died_at = now
            if worker.info or (worker.location and await self.node_is_gone(worker, error)):
                self.replace(worker, one_line(error))
            elif worker.ended:
                return
            elif worker.is_reused:
                self._stop(worker, "lost", "It died between two sweeps")
            elif has_died and not worker.location and now - self._died_at < _NODE_LOSS_S:
                self._stop(worker, "lost", "It may have been placed on a lost node")
            else:
                self._on_failed_load(worker, error)

    async def _load(self, worker: WorkerHandle) -> None:
        for files in self._code:
            await files.deliver(worker.actor, worker.node)
        config = self._config
        if self._model and not worker.is_reused:
            config = replace(config, source=str(await self._model.deliver(worker.actor, worker.node)))
        info: WorkerInfo = await (worker.call("reuse") if worker.is_reused else worker.call("load", config))
        await self._heartbeat(worker, wait=False)
        if worker.ended:
            return
        first = self._first_info = self._first_info or info
        self._config = replace(self._config, dtype=first.dtype)
        if info.identity != first.identity:
            raise UserError(f"node {worker.node[-8:]} has other weights under the name {config.source}.")
        if info.dtype != first.dtype:  # `auto` meant another on its hardware. The next is told which.
            self._stop(worker, "failed", f"It chose {info.dtype}")
            return
        worker.info, self._failed_loads = info, 0
        self.peak = max(self.peak, len(self.ready))
        logger.info("%s the model in %s: %s", "Kept" if worker.is_reused else "Loaded", worker, info)
        if self.resources.gpus and info.device != "cuda" and info is first:
            self._on_news("The workers' GPUs exist only in Ray's books, so the model runs on their CPUs")
        if not self.is_local:
            self._on_news(f"Worker {len(self.ready)} is ready on node {worker.node[-8:]}: {info.hardware}")
        self._notify(worker)

    async def _heartbeat(self, worker: WorkerHandle, wait: bool = True) -> None:
        """Pass on a worker's warnings, and replace it if it is stuck. The call fails at once if it dies."""
        timeout_s = self.limits.timeout_seconds
        call = asyncio.ensure_future(reply(worker.actor.heartbeat.remote(timeout_s, wait)))
        if await finishes_within(call, timeout_s + _HEARTBEAT_GRACE_S):
            warnings, failure = call.result()
        else:  # Compiled code that keeps the GIL also stops the worker's own watchdog.
            warnings, failure = [], Failure("timeout", f"it did not answer for {timeout_s:g} s")
        for text in warnings:
            self._on_warning(text)
        if failure:
            failure.log(worker)
            worker.timeout = failure
            self.replace(worker, failure.message)

    def _on_failed_load(self, worker: WorkerHandle, error: Exception) -> None:
        self._stop(worker, "failed", one_line(error))
        if worker.requested_at > self._failed_at:  # Those that were loading together fail for one reason.
            self._failed_loads, self._failed_at = self._failed_loads + 1, time.monotonic()
        if self._persistent:
            gives_up = self.peak < self.max_workers
        else:
            is_bad_input = self.is_local and not self._first_info and isinstance(error, UserError)
            has_none = not any(other.location for other in self.workers)
            gives_up = is_bad_input or (has_none and self._failed_loads >= _MAX_FAILED_LOADS)
        if gives_up and isinstance(error, UserError):
            raise error
        if gives_up:
            raise UserError(
                f"no worker could load the model: {one_line(error)}. Check that every node has the same "
                "maskfront, and memory for the model; `gpus` above 1 spreads it over several GPUs."
            ) from error
        if worker.location:  # Otherwise Ray had put it on a node that was already lost.
            self._on_fault(f"A worker on node {worker.node[-8:]} could not load the model: {one_line(error)}")
