"""Sends the `Dispatcher`'s chunks to the workers, and retries or fails those that go wrong."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence

from maskfront.engine.request import DecodeError, Request
from maskfront.runtime.backend import Finished
from maskfront.runtime.calls import DEATHS, one_line
from maskfront.runtime.dispatch import Chunk, DecodeBatch, Dispatcher
from maskfront.runtime.workers.failures import Failure
from maskfront.runtime.workers.group import WorkerGroup
from maskfront.runtime.workers.handle import WorkerHandle

RAISE_TIMEOUT = "Fix it, or raise `workers.timeout_seconds`."


class DecodeQueue:
    def __init__(self, group: WorkerGroup) -> None:
        self._group, self.dispatcher = group, Dispatcher()
        self._open: dict[DecodeBatch, tuple[Sequence[Request], asyncio.Queue[Finished | BaseException]]] = {}

    async def decode(self, requests: Sequence[Request], chunk: int) -> AsyncGenerator[Finished, None]:
        if self._group.error:
            raise self._group.error
        has_memo = self._group.limits.memo_mb > 0
        prompts = (hash(tuple(one.prompt_ids)) if one.memo and has_memo else None for one in requests)
        batch, results = self.dispatcher.add(prompts, chunk), asyncio.Queue[Finished | BaseException]()
        self._open[batch] = requests, results
        try:
            self._group.start()
            self._hand_out()
            left = len(requests)
            while left:
                result = await results.get()
                if isinstance(result, BaseException):
                    raise result
                left -= len(result)
                yield result
        finally:
            self.dispatcher.withdraw(batch)
            del self._open[batch]

    def on_change(self, worker: WorkerHandle | None) -> None:
        if self._group.error:
            for batch in self._open:
                self._report(batch, self._group.error)
        elif worker and worker.ended:
            self.dispatcher.remove_worker(worker)
        else:
            self.dispatcher.add_worker(worker)
        self._hand_out()

    def _hand_out(self) -> None:
        for chunk in self.dispatcher.hand_out():
            requests, _ = self._open[chunk.batch]
            self._group.spawn(self._send(chunk, [requests[item.index] for item in chunk.items]))

    async def _send(self, chunk: Chunk, requests: list[Request]) -> None:
        worker, sent_at = chunk.worker, time.monotonic()
        assert isinstance(worker, WorkerHandle)
        try:
            result = await worker.run("decode", requests)
        except DEATHS as error:
            await self._on_death(chunk, requests, worker, error)
        except Exception as error:  # Such as a rule that the worker cannot import.
            self._fail(chunk, one_line(error))
        else:
            if not isinstance(result, Failure):
                self.dispatcher.done(chunk)
                worker.record_chunk(len(result), sent_at)
                self._report(chunk.batch, list(zip((i.index for i in chunk.items), result, strict=True)))
            elif result.kind == "out_of_memory":
                self._retry(chunk, f"it ran out of memory, even with one decode alone. {result.message}")
            elif result.kind == "device":
                self._group.replace(worker, result.message)
                self._retry(chunk, result.message)
            else:
                self._fail(chunk, result.message)
        self._hand_out()

    async def _on_death(
        self, chunk: Chunk, requests: list[Request], worker: WorkerHandle, error: BaseException
    ) -> None:
        self._group.replace(worker, one_line(error))
        timeout, rule = worker.timeout, requests[0].recipe.rule.name
        if timeout and timeout.is_caused_by(requests):
            self._fail(chunk, f"{timeout.message}. {RAISE_TIMEOUT}")
        elif timeout and not timeout.recipe_key:
            self._retry(chunk, f"rule '{rule}' froze its worker: {timeout.message}. {RAISE_TIMEOUT}")
        elif timeout or await self._group.node_is_gone(worker, error):
            self.dispatcher.requeue(chunk)
        else:
            self._retry(chunk, f"it took down its worker, even when it ran alone: {one_line(error)}")

    def _retry(self, chunk: Chunk, reason: str) -> None:
        """Run a chunk again in smaller pieces. If it was one decode alone, fail its batch for `reason`."""
        if not self.dispatcher.retry(chunk):
            self._report(chunk.batch, DecodeError(reason))

    def _fail(self, chunk: Chunk, reason: str) -> None:
        self.dispatcher.done(chunk)
        self._report(chunk.batch, DecodeError(reason))

    def _report(self, batch: DecodeBatch, result: Finished | BaseException) -> None:
        if isinstance(result, BaseException):
            self.dispatcher.withdraw(batch)
        if batch in self._open:
            self._open[batch][1].put_nowait(result)
