"""Runs a task's scorer: on a thread if it is light, and in actors if it holds a model or runs code."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import cycle
from typing import Any

import ray

from maskfront.runtime.calls import reply
from maskfront.tasks import Item, Score, Scorer, Task
from maskfront.tasks.checks import checked_scores

_MOST_ACTORS = 8


class _Host:
    def __init__(self, task: Task) -> None:
        self._task = task

    @cached_property
    def _scorer(self) -> Scorer:
        return self._task.scorer()

    def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return checked_scores(self._task, self._scorer, items, outputs)

    def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        return self._scorer.rank(item, outputs)

    def notes(self) -> list[str]:
        return list(self._scorer.notes())


class Scoring:
    def __init__(self, task: Task) -> None:
        self._thread = ThreadPoolExecutor(1, "scorer")
        self._host = _Host(task)
        cpus = int(ray.cluster_resources().get("CPU", 1))
        count = {"none": 0, "model": 1, "process": min(cpus, _MOST_ACTORS)}[task.isolation]
        actor = ray.remote(_Host).options(num_cpus=0, max_restarts=3, max_task_retries=2)
        self._actors: list[Any] = [actor.remote(task) for _ in range(count)]
        self._turns = cycle(self._actors)

    async def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return await self._call("score", items, outputs)

    async def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        return await self._call("rank", item, outputs)

    async def notes(self) -> list[str]:
        return await self._call("notes")

    async def _call(self, method: str, *arguments: Any) -> Any:
        if self._actors:
            return await reply(getattr(next(self._turns), method).remote(*arguments))
        return await asyncio.wrap_future(self._thread.submit(getattr(self._host, method), *arguments))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        for actor in self._actors:
            ray.kill(actor)
