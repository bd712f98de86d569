"""An event loop on a thread of its own, for a driver whose main thread belongs to Tune."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="coordinator", daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run a plain function on the loop, so that it needs no lock against the loop's tasks."""

        async def called() -> T:
            return function(*arguments)

        return self.run(called())

    @contextmanager
    def running(self, coroutine: Coroutine[Any, Any, Any]) -> Iterator[None]:
        """Run something for the length of the block, and then cancel it and wait until it has wound up."""
        task = self.call(asyncio.create_task, coroutine)

        async def stop() -> None:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

        yield  # An error leaves it to `close`, which cancels everything at once and so waits for nothing.
        self.run(stop())

    def close(self) -> None:
        async def cancel_the_rest() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self.loop.shutdown_default_executor()  # A chunk that is being written is not given up.

        self.run(cancel_the_rest())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
