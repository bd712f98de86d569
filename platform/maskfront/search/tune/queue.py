"""Where Tune's trials collect their figures. The coordinator lives in the driver, which no actor can call.

It is a module of its own so that its process does not import Tune.
"""

import asyncio
import contextlib
from collections import defaultdict
from typing import Any

_BARRIER_S = 300


class Desk:
    """Also the barrier that Tune needs at the start.

    If a trial ends while another's worker is still starting, Tune discards that worker and starts a new one,
    over and over. So no trial gets its reply until all of the first wave have arrived.
    """

    def __init__(self, first_wave: int) -> None:
        self._absent = first_wave
        self._all_here = asyncio.Event()
        self._replies = defaultdict[int, asyncio.Future[dict[str, Any]]](asyncio.Future)
        self._submissions = asyncio.Queue[dict[str, Any]]()

    async def collect(self, trial: int) -> dict[str, Any]:
        await self.excuse(1)
        if not self._all_here.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._all_here.wait(), _BARRIER_S)
            self._all_here.set()
        figures = await self._replies[trial]
        del self._replies[trial]
        return figures

    async def submit(self, config: dict[str, Any]) -> dict[str, Any]:
        """`collect`, for a trial that is not started until `next_submission` has announced it."""
        self._submissions.put_nowait(config)
        return await self.collect(config["trial"])

    async def next_submission(self) -> dict[str, Any]:
        return await self._submissions.get()

    async def excuse(self, trials: int) -> None:
        self._absent -= trials
        if self._absent <= 0:
            self._all_here.set()

    async def answer(self, trial: int, figures: dict[str, Any]) -> None:
        self._replies[trial].set_result(figures)
