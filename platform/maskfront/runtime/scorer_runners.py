"""Where a scorer runs: on a thread of the driver, or in an actor. Either is replaced if it gets stuck."""

import asyncio
import ctypes
import logging
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

import ray

from maskfront.errors import UserError
from maskfront.runtime.calls import DEATHS, MAX_CRASHES, finishes_within, kill, one_line, reply
from maskfront.runtime.file_receiver import FileReceiver
from maskfront.runtime.file_sync import SettingsFiles
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.failures import WarningBuffer
from maskfront.runtime.workers.group import WorkerGroup
from maskfront.runtime.workers.handle import WorkerHandle
from maskfront.runtime.workers.heap import frozen_heap
from maskfront.tasks import Item, Score, Task
from maskfront.tasks.checks import checked_scores

logger = logging.getLogger(__name__)


class ScorerTimeout(Exception):
    """A call to the scorer passed its deadline."""


class _LoadedScorer:
    def __init__(self, task: Task) -> None:
        self._task, self._scorer = task, task.scorer()

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return checked_scores(self._task, self._scorer, items, outputs)

    def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        return self._scorer.rank(item, outputs)

    def notes(self) -> list[str]:
        return list(self._scorer.notes())


class ScorerRunner:
    """Runs one call at a time, so that a deadline covers neither the queue nor the loading of the scorer."""

    def __init__(self, timeout_s: float) -> None:
        self.calls = 0
        """Running or waiting."""
        self._timeout_s, self._lock = timeout_s, asyncio.Lock()

    async def call(self, method: str, *arguments: Any) -> Any:
        def on_done(task: asyncio.Future[Any]) -> None:
            self._lock.release()
            has_failed(task)

        self.calls += 1
        try:
            await self._lock.acquire()
            # It outlives a caller that is cancelled, or the next call would be blamed for its time.
            task = asyncio.ensure_future(self._run(method, arguments))
            task.add_done_callback(on_done)
            return await asyncio.shield(task)
        finally:
            self.calls -= 1

    def close(self) -> None:
        """Stop the scorer. The next call starts another."""
        raise NotImplementedError

    async def _run(self, method: str, arguments: Sequence[Any]) -> Any:
        raise NotImplementedError


class ThreadRunner(ScorerRunner):
    """Uses a daemon thread, since a stuck thread of an executor would keep the process from exiting."""

    def __init__(self, task: Task, timeout_s: float) -> None:
        super().__init__(timeout_s)
        self._task = task
        self._thread: threading.Thread | None = None
        self._scorer: _LoadedScorer | None = None

    def close(self) -> None:
        if self._thread:
            self._inbox.put(None)
        self._thread = self._scorer = None

    async def _run(self, method: str, arguments: Sequence[Any]) -> Any:
        self._scorer = self._scorer or await self._submit(_LoadedScorer, self._task)
        call, thread = self._submit(getattr(self._scorer, method), *arguments), self._thread
        if await finishes_within(call, self._timeout_s):
            return call.result()
        ident = (thread and thread.ident) or 0
        stack = traceback.format_stack(sys._current_frames().get(ident))
        logger.error("The scorer is stuck:\n%s", "".join(stack))
        # A thread cannot be killed, but this ends a loop in Python, which would slow the driver for good.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))
        self.close()
        raise ScorerTimeout

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        if self._thread is None:
            self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
            self._thread = threading.Thread(target=_serve, args=[self._inbox], name="scorer", daemon=True)
            self._thread.start()
        future = Future[Any]()
        self._inbox.put((future, function, arguments))
        return asyncio.wrap_future(future)


def _serve(inbox: queue.SimpleQueue[Any]) -> None:
    for future, function, arguments in iter(inbox.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                logger.exception("The scorer failed")
                future.set_exception(error)
            except BaseException as error:  # Raised as it is, it would end the caller's event loop.
                future.set_exception(UserError(f"the scorer raised {error!r}. Make it return its scores."))


class ScorerActor(FileReceiver):
    def __init__(self) -> None:
        self._warnings = WarningBuffer()

    def load(self, task: Task) -> None:
        with frozen_heap():
            self._scorer = _LoadedScorer(task)

    def run(self, method: str, *arguments: Any) -> tuple[Any, list[str]]:
        """Return the result, and the warnings since the last."""
        return getattr(self._scorer, method)(*arguments), self._warnings.take()


class ActorRunner(ScorerRunner):
    """Keeps its actor on the node of the `index`-th worker, and so off the head; without a group, here."""

    def __init__(
        self,
        files: SettingsFiles,
        group: WorkerGroup | None,
        index: int,
        timeout_s: float,
        on_warning: Callable[[str], None],
    ) -> None:
        super().__init__(timeout_s)
        self._files, self._group, self._index, self._on_warning = files, group, index, on_warning
        self._actor: Any = None
        self._worker: WorkerHandle | None = None

    def close(self) -> None:
        if self._actor:
            kill(self._actor)
        self._actor = None

    async def _run(self, method: str, arguments: Sequence[Any]) -> Any:
        crashes = 0
        while True:
            try:
                return await self._run_once(method, arguments)
            except DEATHS as error:
                self.close()
                group, worker = self._group, self._worker
                if group and worker and (worker.ended or await group.node_is_gone(worker, error)):
                    group.replace(worker, one_line(error))
                    continue
                logger.error("The scorer's actor died: %s", error)
                crashes += 1
                if crashes == MAX_CRASHES:
                    raise UserError(
                        f"the scorer crashed {crashes} times in a row: {one_line(error)}. Fix it, or give "
                        "the nodes more memory. The same command then scores what was decoded."
                    ) from None

    async def _run_once(self, method: str, arguments: Sequence[Any]) -> Any:
        if self._actor is None or (self._worker and self._worker.ended):
            await self._start()
        with self._worker.busy() if self._worker else nullcontext():
            call = asyncio.ensure_future(reply(self._actor.run.remote(method, *arguments)))
            if not await finishes_within(call, self._timeout_s):
                logger.error("The scorer's actor is stuck in `%s`, and is replaced", method)
                self.close()
                raise ScorerTimeout
        result, warnings = call.result()
        for text in warnings:
            self._on_warning(text)
        return result

    async def _start(self) -> None:
        worker = self._worker = await self._group.wait_for(self._placed_worker) if self._group else None
        node = worker.node if worker else ray.get_runtime_context().get_node_id()
        options = {"num_cpus": 0, "label_selector": {placement.NODE_LABEL: node}}
        self._actor = ray.remote(ScorerActor).options(**options).remote()
        actor: Any = self._actor
        if worker:
            worker.colocated.append(actor)
        try:
            with worker.busy() if worker else nullcontext():
                await reply(actor.load.remote(await self._files.deliver(actor, node)))
        except BaseException:
            self.close()
            raise

    def _placed_worker(self) -> list[WorkerHandle]:
        placed = [worker for worker in self._group.workers if worker.location] if self._group else []
        return placed and [placed[self._index % len(placed)]]


def has_failed(call: asyncio.Future[Any]) -> bool:
    """Whether a call ended badly. Asking also keeps asyncio from printing an error that nobody awaited."""
    return call.done() and (call.cancelled() or call.exception() is not None)
