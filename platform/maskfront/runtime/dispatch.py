"""Which worker decodes what next. Plain bookkeeping, without Ray or a clock.

A prompt has a home, the worker whose memo has seen it. When workers come and go, as few prompts move as keeps
the shares even. A worker with nothing to do borrows from the others, which moves no home.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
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
    strikes: int = 0


@dataclass(eq=False)
class DecodeBatch:
    """The decodes of one recipe."""

    waiting: list[WorkItem]
    chunk: int = CHUNK
    suspects: list[WorkItem] = field(default_factory=list)
    in_flight: int = 0
    on_probation: bool = False
    """Some suspects are running. The rest wait, lest one bad recipe take down every worker again."""


@dataclass(eq=False)
class Chunk:
    order: DecodeBatch
    units: list[WorkItem]
    worker: Hashable
    alone: bool = False


@dataclass
class _Load:
    window: int = WINDOW
    in_flight: int = 0
    closed: bool = False
    prompts: list[Hashable] = field(default_factory=list)


class Dispatcher:
    def __init__(self) -> None:
        self._orders: list[DecodeBatch] = []
        self._loads: dict[Hashable, _Load] = {}
        self._homes: dict[Hashable, Hashable] = {}
        self._random = Random(0)

    @property
    def outstanding(self) -> int:
        return sum(len(order.waiting) + len(order.suspects) + order.in_flight for order in self._orders)

    def add(self, prompts: Iterable[Hashable | None], chunk: int = CHUNK) -> DecodeBatch:
        self._orders.append(order := DecodeBatch([WorkItem(*pair) for pair in enumerate(prompts)], chunk))
        return order

    def withdraw(self, order: DecodeBatch) -> None:
        """Hand out no more of it. Its chunks in flight are still to be reported."""
        if order in self._orders:
            self._orders.remove(order)

    def join(self, worker: Hashable) -> None:
        new = self._loads[worker] = _Load()
        while (
            len(fullest := max((load.prompts for load in self._loads.values()), key=len))
            > len(new.prompts) + 1
        ):
            # At random, so that the first few items of a trial are spread as evenly as all of them.
            new.prompts.append(prompt := fullest.pop(self._random.randrange(len(fullest))))
            self._homes[prompt] = worker

    def leave(self, worker: Hashable) -> None:
        for prompt in self._loads.pop(worker, _Load()).prompts:
            del self._homes[prompt]

    def hand_out(self) -> Iterator[Chunk]:
        """All that can start now, oldest order first."""
        for borrowing in (False, True):
            while chunks := [one for worker in self._loads if (one := self._next(worker, borrowing))]:
                yield from chunks

    def done(self, chunk: Chunk) -> None:
        if load := self._returned(chunk):
            load.window = min(WINDOW, load.window + math.ceil(load.window / 16))
        if chunk.alone:  # So the recipe is probably innocent, and its first offenders may run anywhere again.
            order = chunk.order
            order.waiting[:0] = [unit for unit in order.suspects if unit.strikes == 1]
            order.suspects = [unit for unit in order.suspects if unit.strikes > 1]

    def lost(self, chunk: Chunk) -> None:
        """Through no fault of its own, as when its node was preempted."""
        self._returned(chunk)
        (chunk.order.suspects if chunk.alone else chunk.order.waiting)[:0] = chunk.units

    def blame(self, chunk: Chunk) -> bool:
        """Its worker crashed or ran out of memory. False if that has now happened with one decode alone."""
        if (load := self._loads.get(chunk.worker)) and not chunk.alone:
            load.window = max(1, min(load.window, load.in_flight // 2))
        self._returned(chunk)
        for unit in chunk.units:
            unit.strikes += 1
        chunk.order.suspects[:0] = chunk.units
        return chunk.units[0].strikes <= len(_RETRY_SIZES)

    def _returned(self, chunk: Chunk) -> _Load | None:
        chunk.order.in_flight -= len(chunk.units)
        chunk.order.on_probation &= not chunk.alone
        if load := self._loads.get(chunk.worker):
            load.in_flight -= len(chunk.units)
            load.closed = False
        return load

    def _next(self, worker: Hashable, borrowing: bool) -> Chunk | None:
        load = self._loads[worker]
        if load.closed or load.in_flight >= load.window or (borrowing and load.in_flight):
            return None
        for order in self._orders:
            if order.on_probation:
                continue
            if order.suspects:  # A busy worker takes nothing more, and so comes free for them.
                return None if load.in_flight else self._retry(order, worker)
            most = min(order.chunk, load.window)
            if borrowing:
                units = order.waiting[-min(most, math.ceil(len(order.waiting) / 2)) :]
            else:
                units = self._own(order.waiting, worker, most)
            if units:
                if load.in_flight + len(units) > load.window:
                    return None
                taken = set(units)
                order.waiting = [unit for unit in order.waiting if unit not in taken]
                return self._sent(Chunk(order, units, worker))
        return None

    def _own(self, waiting: Sequence[WorkItem], worker: Hashable, most: int) -> list[WorkItem]:
        units, share = list[WorkItem](), math.ceil(len(waiting) / max(1, self._takers(worker)))
        for unit in waiting:
            if len(units) < share if unit.prompt is None else self._home(unit.prompt) == worker:
                units.append(unit)
                if len(units) == most:
                    break
        return units

    def _takers(self, worker: Hashable) -> int:
        """The workers that have no more in flight than this one, and so as good a claim to free units."""
        own = self._loads[worker].in_flight
        return sum(load.in_flight <= own for load in self._loads.values())

    def _home(self, prompt: Hashable) -> Hashable:
        if prompt not in self._homes:
            self._homes[prompt] = emptiest = min(self._loads, key=lambda one: len(self._loads[one].prompts))
            self._loads[emptiest].prompts.append(prompt)
        return self._homes[prompt]

    def _retry(self, order: DecodeBatch, worker: Hashable) -> Chunk:
        strikes = order.suspects[0].strikes
        size = min(_RETRY_SIZES[strikes - 1], self._loads[worker].window)
        units = [unit for unit in order.suspects if unit.strikes == strikes][:size]
        order.suspects = [unit for unit in order.suspects if unit not in units]
        order.on_probation = self._loads[worker].closed = True
        return self._sent(Chunk(order, units, worker, alone=True))

    def _sent(self, chunk: Chunk) -> Chunk:
        chunk.order.in_flight += len(chunk.units)
        self._loads[chunk.worker].in_flight += len(chunk.units)
        return chunk
