"""Sends traffic to an otherwise idle engine, as a server would, and times each request. It needs no torch."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from maskfront.engine.request import Request

if TYPE_CHECKING:
    from maskfront.engine.engine import Engine, Job, Progress

_WORKERS_SHARE = 0.25
"""Of the server's overhead, what a worker spends on receiving and answering, while its engine waits."""


@dataclass(frozen=True)
class Traffic:
    requests: int
    """How many are timed. Others are sent before and after them, so that none meets an emptier batch."""
    clients: int = 1
    """Each sends its next request when the last is answered."""
    rate: float | None = None
    """In place of clients: Poisson arrivals at this many a second."""
    overhead_s: float = 0.0
    """What a server takes for each request. Its front end handles one at a time."""


@dataclass
class Latencies:
    """Of the timed requests, from when each was sent."""

    seconds: list[float] = field(default_factory=list)
    first_token_s: list[float] = field(default_factory=list)
    answer_tokens: int = 0
    requests_per_s: float = 0.0


def run_traffic(engine: "Engine", requests: Sequence[Request], traffic: Traffic) -> Latencies:
    """Each request pays for all its work: there is no memo, and no shared prefix."""
    served = [replace(one, memo=False, share_prefix=False, drops_guesses=True) for one in requests]
    return _Run(engine, served, traffic).latencies()


class _Run:
    def __init__(self, engine: "Engine", requests: Sequence[Request], traffic: Traffic) -> None:
        self._engine, self._requests, self._traffic = engine, requests, traffic
        warm_up = max(1, traffic.requests // 8) if traffic.rate else traffic.clients
        self._timed = range(warm_up, warm_up + traffic.requests)
        self._origin, self._front_end_free_at = time.perf_counter(), 0.0
        self._sent_at: list[float] = []
        self._first_token_at: dict[int, float] = {}
        self._in_front_end = deque[tuple[float, int]]()
        """When each request reaches the engine, and its number."""
        self._jobs: dict[Job, int] = {}

    def latencies(self) -> Latencies:
        traffic, found, ended_at = self._traffic, Latencies(), list[float]()
        for moment in self._arrivals() if traffic.rate else [0.0] * traffic.clients:
            self._send(moment)
        while len(ended_at) < traffic.requests:
            self._submit_what_is_due()
            for job in self._engine.step():
                number, decoded, now = self._jobs.pop(job), job.result(), self._now()
                if number in self._timed:
                    ended_at.append(now)
                    found.seconds.append(now - self._sent_at[number])
                    found.first_token_s.append(self._first_token_at.get(number, now) - self._sent_at[number])
                    found.answer_tokens += len(self._engine.backbone.description.answer_ids(decoded.ids))
                if not traffic.rate:
                    self._send(now)
        for job in self._jobs:
            self._engine.cancel(job)
        if traffic.rate:
            found.requests_per_s = (len(ended_at) - 1) / (ended_at[-1] - ended_at[0])
        else:  # Little's law.
            found.requests_per_s = traffic.clients * len(ended_at) / sum(found.seconds)
        return found

    def _arrivals(self) -> list[float]:
        """The same for every recipe, and scaled so that the timed ones come at just the rate."""
        assert self._traffic.rate
        moments = np.random.default_rng(0).exponential(size=2 * self._timed.stop).cumsum()
        span = moments[self._timed[-1]] - moments[self._timed[0]]
        return (moments * (len(self._timed) - 1) / (span * self._traffic.rate)).tolist()

    def _send(self, moment: float) -> None:
        taken = (1 - _WORKERS_SHARE) * self._traffic.overhead_s
        self._front_end_free_at = max(moment, self._front_end_free_at) + taken
        self._in_front_end.append((self._front_end_free_at, len(self._sent_at)))
        self._sent_at.append(moment)

    def _submit_what_is_due(self) -> None:
        waiting = self._in_front_end
        if not self._engine.busy:  # The clock jumps over idle time, so a low rate takes no longer to measure.
            self._origin -= max(0, waiting[0][0] - self._now())
            self._submit(waiting.popleft()[1])
        now = self._now()
        while waiting and waiting[0][0] <= now:
            self._submit(waiting.popleft()[1])

    def _submit(self, number: int) -> None:
        def on_step(progress: "Progress") -> None:
            if progress.settled:
                self._first_token_at[number], job.on_step = self._now(), None

        self._origin -= _WORKERS_SHARE * self._traffic.overhead_s
        job = self._engine.submit(self._requests[number % len(self._requests)], on_step)
        self._jobs[job] = number

    def _now(self) -> float:
        return time.perf_counter() - self._origin
