"""The actor through which Tune's trials reach the evaluator, which lives in the driver.

It is a module of its own so that its process does not import Tune.
"""

import asyncio
from contextlib import suppress
from itertools import count
from typing import Any

Config = dict[str, Any]
Result = dict[str, Any]
_BARRIER_S = 300


class EvaluationQueue:
    """Passes requests to the driver and results back, and can hold the results at a start barrier.

    If a trial ends while another's actor is still starting, Tune discards that actor and starts a new one,
    over and over. The barrier prevents it: no trial gets a result until all of the first wave have asked.
    """

    def __init__(self, has_barrier: bool) -> None:
        self._tickets = count()
        self._requests = asyncio.Queue[tuple[int, Config, int]]()
        self._results: dict[int, asyncio.Future[Result]] = {}
        self._arrived, self._first_wave = 0, None if has_barrier else 0
        self._all_arrived = asyncio.Event()

    async def evaluate(self, config: Config, rung: int) -> Result:
        ticket = next(self._tickets)
        self._results[ticket] = result = asyncio.Future[Result]()
        self._requests.put_nowait((ticket, config, rung))
        self._arrived += 1
        await self.expect(self._first_wave)
        if not self._all_arrived.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_arrived.wait(), _BARRIER_S)
            self._all_arrived.set()
        return await result

    async def expect(self, first_wave: int | None) -> None:
        """Say how many trials the barrier waits for."""
        self._first_wave = first_wave
        if first_wave is not None and self._arrived >= first_wave:
            self._all_arrived.set()

    async def take(self) -> list[tuple[int, Config, int]]:
        """Wait for requests, and return all that there are."""
        requests = [await self._requests.get()]
        return requests + [self._requests.get_nowait() for _ in range(self._requests.qsize())]

    async def reply(self, ticket: int, result: Result) -> None:
        self._results.pop(ticket).set_result(result)
