"""Decides which worker decodes what next, without Ray or a clock.

Each prompt has an owner, the worker whose memo has seen it. When workers come and go, as few prompts move as
keeps the shares even. An idle worker steals work from the others, which changes no owner.
"""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from random import Random

from maskfront.runtime.backend import CHUNK

WINDOW = 3 * CHUNK
"""The most that a worker has in flight: enough for a full batch while a chunk's last decodes finish."""
_RETRY_SIZES = (CHUNK // 4, 1)
"""Decodes that were in flight when memory ran out or a worker crashed run again alone, in these numbers."""


@dataclass(eq=False)
class WorkItem:
    index: int
    prompt: Hashable | None
    """None if no memo is used, so that any worker is as good."""
    failures: int = 0


@dataclass(eq=False)
class DecodeBatch:
    """The decodes of one recipe."""

    chunk_size: int
    waiting: dict[Hashable, list[WorkItem]] = field(default_factory=dict)
    """By owner, or under None. No list is empty."""
    retries: list[WorkItem] = field(default_factory=list)
    in_flight: int = 0
    is_retrying: bool = False
    """While a retry runs the rest wait, so that one bad recipe cannot take down every worker again."""

    def all_waiting(self) -> list[WorkItem]:
        return sorted(chain.from_iterable(self.waiting.values()), key=lambda item: item.index)


@dataclass(eq=False)
class Chunk:
    batch: DecodeBatch
    items: list[WorkItem]
    worker: Hashable
    alone: bool = False


@dataclass
class _Load:
    window: int = WINDOW
    in_flight: int = 0
    is_retrying: bool = False
    prompts: list[Hashable] = field(default_factory=list)


class Dispatcher:
    """Cuts the waiting decodes into chunks, and assigns each to a worker."""

    def __init__(self) -> None:
        self._batches: list[DecodeBatch] = []
        self._loads: dict[Hashable, _Load] = {}
        self._owners: dict[Hashable, Hashable] = {}
        self._random = Random(0)

    @property
    def outstanding(self) -> int:
        return sum(sum(map(len, b.waiting.values())) + len(b.retries) + b.in_flight for b in self._batches)

    def add(self, prompts: Iterable[Hashable | None], chunk_size: int = CHUNK) -> DecodeBatch:
        batch = DecodeBatch(chunk_size)
        self._batches.append(batch)
        self._set_waiting(batch, [WorkItem(*pair) for pair in enumerate(prompts)])
        return batch

    def withdraw(self, batch: DecodeBatch) -> None:
        """Hand out no more of a batch. Its chunks in flight must still be reported."""
        if batch in self._batches:
            self._batches.remove(batch)

    def add_worker(self, worker: Hashable) -> None:
        new = self._loads[worker] = _Load()
        while True:
            fullest = max((load.prompts for load in self._loads.values()), key=len)
            if len(fullest) <= len(new.prompts) + 1:
                break
            # At random, so that the first few items of a trial are spread as evenly as all of them.
            new.prompts.append(fullest.pop(self._random.randrange(len(fullest))))
            self._owners[new.prompts[-1]] = worker
        for batch in self._batches:
            self._set_waiting(batch, batch.all_waiting())

    def remove_worker(self, worker: Hashable) -> None:
        for prompt in self._loads.pop(worker, _Load()).prompts:
            del self._owners[prompt]
        for batch in self._batches:
            self._set_waiting(batch, batch.all_waiting())

    def hand_out(self) -> Iterator[Chunk]:
        """Yield every chunk that can start now, oldest batch first."""
        for stealing in (False, True):
            while chunks := list(self._round(stealing)):
                yield from chunks

    def done(self, chunk: Chunk) -> None:
        load, batch = self._returned(chunk), chunk.batch
        if load:
            load.window = min(WINDOW, load.window + math.ceil(load.window / 16))
        if chunk.alone:  # The recipe is probably innocent, so what failed only once may run anywhere again.
            self._set_waiting(batch, [i for i in batch.retries if i.failures == 1] + batch.all_waiting())
            batch.retries = [item for item in batch.retries if item.failures > 1]

    def requeue(self, chunk: Chunk) -> None:
        """Queue a chunk again that was lost through no fault of its own, as when its node was preempted."""
        self._returned(chunk)
        if chunk.alone:
            chunk.batch.retries[:0] = chunk.items
        else:
            self._set_waiting(chunk.batch, chunk.items + chunk.batch.all_waiting())

    def retry(self, chunk: Chunk) -> bool:
        """Queue a chunk to run alone, after a crash or a lack of memory. False if one decode alone failed."""
        load = self._loads.get(chunk.worker)
        if load and not chunk.alone:
            load.window = max(1, min(load.window, load.in_flight // 2))
        self._returned(chunk)
        for item in chunk.items:
            item.failures += 1
        chunk.batch.retries[:0] = chunk.items
        return chunk.items[0].failures <= len(_RETRY_SIZES)

    def _returned(self, chunk: Chunk) -> _Load | None:
        chunk.batch.in_flight -= len(chunk.items)
        chunk.batch.is_retrying &= not chunk.alone
        load = self._loads.get(chunk.worker)
        if load:
            load.in_flight -= len(chunk.items)
            load.is_retrying = False
        return load

    def _round(self, stealing: bool) -> Iterator[Chunk]:
        """Give each worker with room at most one chunk, the least busy first."""
        batches = [batch for batch in self._batches if batch.waiting or batch.retries]
        free = [
            (load.in_flight, worker)
            for worker, load in (self._loads.items() if batches else ())
            if not load.is_retrying and load.in_flight < (1 if stealing else load.window)
        ]
        free.sort(key=lambda pair: pair[0])
        for position, (in_flight, worker) in enumerate(free):
            equally_free = bisect_right(free, in_flight, key=lambda pair: pair[0]) - position
            chunk = self._next_chunk(batches, worker, stealing, equally_free)
            if chunk:
                chunk.batch.in_flight += len(chunk.items)
                self._loads[worker].in_flight += len(chunk.items)
                yield chunk

    def _next_chunk(
        self, batches: list[DecodeBatch], worker: Hashable, stealing: bool, equally_free: int
    ) -> Chunk | None:
        load = self._loads[worker]
        for batch in batches:
            if batch.is_retrying:
                continue
            if batch.retries:  # A busy worker takes nothing more, and so comes free for them.
                return None if load.in_flight else self._next_retry(batch, worker)
            if stealing and batch.waiting:
                items = batch.all_waiting()
                size = min(batch.chunk_size, load.window, math.ceil(len(items) / 2))
                self._set_waiting(batch, items[:-size])
                return Chunk(batch, items[-size:], worker)
            owner = worker if worker in batch.waiting else None
            if owner in batch.waiting:
                items = batch.waiting[owner]
                share = math.ceil(len(items) / equally_free) if owner is None else len(items)
                size = min(batch.chunk_size, load.window, share)
                if load.in_flight + size > load.window:
                    return None
                batch.waiting[owner] = items[size:]
                if size == len(items):
                    del batch.waiting[owner]
                return Chunk(batch, items[:size], worker)
        return None

    def _next_retry(self, batch: DecodeBatch, worker: Hashable) -> Chunk:
        failures = batch.retries[0].failures
        size = min(_RETRY_SIZES[failures - 1], self._loads[worker].window)
        items = [item for item in batch.retries if item.failures == failures][:size]
        batch.retries = [item for item in batch.retries if item not in items]
        batch.is_retrying = self._loads[worker].is_retrying = True
        return Chunk(batch, items, worker, alone=True)

    def _set_waiting(self, batch: DecodeBatch, items: list[WorkItem]) -> None:
        batch.waiting = {}
        for item in items:
            if item.prompt is not None and item.prompt not in self._owners and self._loads:
                emptiest = min(self._loads, key=lambda worker: len(self._loads[worker].prompts))
                self._owners[item.prompt] = emptiest
                self._loads[emptiest].prompts.append(item.prompt)
            batch.waiting.setdefault(self._owners.get(item.prompt), []).append(item)
