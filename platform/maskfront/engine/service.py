"""Runs an engine on a thread of its own, so that callers on any thread share its batches."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from maskfront.engine.engine import Engine, Job, OnStep
from maskfront.engine.request import Decoded, DecodeError, Request
from maskfront.engine.watchdog import Watchdog

T = TypeVar("T")
_Call = Callable[[Engine], Any]
_Submission = tuple[Request, OnStep | None]


class EngineService:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._inbox: queue.SimpleQueue[tuple[_Submission | _Call, Future[Any]]] = queue.SimpleQueue()
        self._futures: dict[Job, Future[Decoded]] = {}
        self._calls: deque[tuple[_Call, Future[Any]]] = deque()
        thread = threading.Thread(target=self._serve, name="engine", daemon=True)
        thread.start()
        self.watchdog = Watchdog(engine, thread)

    def submit(self, request: Request, on_step: OnStep | None = None) -> Future[Decoded]:
        """Queue a decode. Cancelling the future ends it. `on_step` runs on the engine's thread."""
        future = Future[Decoded]()
        self._inbox.put(((request, on_step), future))
        return future

    def alone(self, call: Callable[[Engine], T]) -> Future[T]:
        """Run `call` once the engine is idle, with nothing else in its batches."""
        future = Future[T]()
        self._inbox.put((call, future))
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._step()
            except BaseException as error:  # If this thread ended, every caller would wait for ever.
                self.engine.clear()
                while self._futures:
                    _fail(self._futures.popitem()[1], error)

    def _step(self) -> None:
        self._read_inbox()
        for job in [job for job, future in self._futures.items() if future.cancelled()]:
            self.engine.cancel(job)
            self._futures.pop(job).set_running_or_notify_cancel()
        if self.engine.busy:
            for job in self.engine.step():
                _resolve(self._futures.pop(job), job.result)
        elif self._calls:
            call, future = self._calls.popleft()
            _resolve(future, lambda: call(self.engine))
            self.engine.clear()  # A call that failed may have left jobs behind.

    def _read_inbox(self) -> None:
        while not self._inbox.empty() or not (self.engine.busy or self._calls):
            work, future = self._inbox.get()
            if not isinstance(work, tuple):
                self._calls.append((work, future))
                continue
            try:
                self._futures[self.engine.submit(*work)] = future
            except BaseException as error:
                _fail(future, error)


def _resolve(future: Future[T], outcome: Callable[[], T]) -> None:
    """Set a future's outcome. It stays pending up to here, since a running one cannot be cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(outcome())
        except BaseException as error:
            future.set_exception(_as_exception(error))


def _fail(future: Future[Any], error: BaseException) -> None:
    if future.set_running_or_notify_cancel():
        future.set_exception(_as_exception(error))


def _as_exception(error: BaseException) -> Exception:
    """Wrap a `SystemExit` or the like, which would end the caller's event loop."""
    return error if isinstance(error, Exception) else DecodeError(f"the engine was interrupted by {error!r}")
