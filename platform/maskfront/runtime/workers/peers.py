"""Spreads the collection of a fit's data over the workers, which may come and go meanwhile."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any

import ray

from maskfront.runtime.calls import DEATHS


class Peers:
    def __init__(self, actors: Sequence[Any]) -> None:
        self._actors, self._counter = list(actors), count()
        self._was_used = False

    def update(self, actors: Sequence[Any]) -> bool:
        """Use these actors from now on. Returns whether any was called since the last update."""
        self._actors = list(actors) or self._actors
        was_used, self._was_used = self._was_used, False
        return was_used

    def stream(
        self, inputs: Iterable[Any], per_call: int, call: Callable[[Any, list[Any]], Any]
    ) -> Iterator[Any]:
        """Yield the replies to chunks of `inputs`, in order. What a lost peer had is given to another."""
        source, in_flight = iter(inputs), deque[tuple[list[Any], Any, Any]]()

        def send(chunk: list[Any]) -> tuple[list[Any], Any, Any]:
            actors, self._was_used = self._actors, True
            peer = actors[next(self._counter) % len(actors)]
            return chunk, peer, call(peer, chunk)

        while True:
            while len(in_flight) < 2 * len(self._actors) and (chunk := list(islice(source, per_call))):
                in_flight.append(send(chunk))
            if not in_flight:
                return
            chunk, peer, reference = in_flight.popleft()
            try:
                while not ray.wait([reference], timeout=0.5)[0]:
                    self._was_used = True
                reply = ray.get(reference)
            except DEATHS:
                if not (others := [actor for actor in self._actors if actor != peer]):
                    raise
                self._actors = others
                in_flight.appendleft(send(chunk))
            else:
                yield reply
