"""An engine on a thread of its own, so that callers on any thread share its batches."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from maskfront.engine.engine import Engine, Job
from maskfront.engine.request import Decoded, Request

T = TypeVar("T")
_Call = Callable[[Engine], Any]


class EngineService:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._inbox: queue.SimpleQueue[tuple[Request | _Call, Future[Any]]] = queue.SimpleQueue()
        self._futures: dict[Job, Future[Decoded]] = {}
        self._calls: deque[tuple[_Call, Future[Any]]] = deque()
        threading.Thread(target=self._serve, name="engine", daemon=True).start()

    def submit(self, request: Request) -> Future[Decoded]:
        self._inbox.put((request, future := Future[Decoded]()))
        return future

    def alone(self, call: Callable[[Engine], T]) -> Future[T]:
        """Run `call` once the engine is idle, with nothing else in its batches."""
        self._inbox.put((call, future := Future[T]()))
        return future

    def _serve(self) -> None:
        while True:
            self._take_mail()
            if self.engine.busy:
                for job in self.engine.step():
                    _settle(self._futures.pop(job), job.result)
            elif self._calls:
                self._run_call(*self._calls.popleft())

    def _run_call(self, call: _Call, future: Future[Any]) -> None:
        _settle(future, lambda: call(self.engine))
        while self.engine.busy:  # A call that failed may have left jobs behind.
            self.engine.step()

    def _take_mail(self) -> None:
        while not self._inbox.empty() or not (self.engine.busy or self._calls):
            work, future = self._inbox.get()
            if not future.set_running_or_notify_cancel():
                continue
            if not isinstance(work, Request):
                self._calls.append((work, future))
                continue
            try:
                self._futures[self.engine.submit(work)] = future
            except Exception as error:
                future.set_exception(error)


def _settle(future: Future[T], outcome: Callable[[], T]) -> None:
    try:
        future.set_result(outcome())
    except Exception as error:
        future.set_exception(error)
