"""An event loop on a thread of its own, for a driver whose main thread belongs to Tune."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    """The first failure in the background ends the run: every `run` from then on raises it."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._failure = Future[Any]()
        self._thread = threading.Thread(target=self._loop.run_forever, name="evaluator", daemon=True)
        self._thread.start()

    @property
    def has_failed(self) -> bool:
        return self._failure.done()

    def raise_failure(self) -> None:
        if self.has_failed:
            self._failure.result()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine, and wait for its result."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        wait([future, self._failure], return_when=FIRST_COMPLETED)
        self.raise_failure()
        return future.result()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run a plain function on the loop, so that it needs no lock against the loop's tasks."""

        async def called() -> T:
            return function(*arguments)

        return self.run(called())

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> Future[None]:
        """Run a coroutine in the background, until it ends or the returned future is cancelled."""

        async def guarded() -> None:
            with self.catching():
                await coroutine

        return asyncio.run_coroutine_threadsafe(guarded(), self._loop)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Turn an exception into the loop's failure. For code whose caller would swallow or mishandle it."""
        try:
            yield
        except Exception as error:
            with suppress(InvalidStateError):
                self._failure.set_exception(error)

    def close(self) -> None:
        async def cancel_the_rest() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self._loop.shutdown_default_executor()  # A chunk that is being written is not given up.

        asyncio.run_coroutine_threadsafe(cancel_the_rest(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
