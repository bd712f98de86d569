"""Runs a task's scorer: on a thread if it is light, and in an actor if it holds a model or runs code."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import ray

from maskfront.runtime.calls import reply
from maskfront.tasks import Item, Score, Scorer, Task
from maskfront.tasks.checks import checked_scores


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


class Scoring:
    def __init__(self, task: Task) -> None:
        self._thread = ThreadPoolExecutor(1, "scorer")
        self._host = _Host(task)
        self._actor: Any = None
        if task.isolation != "none":
            options = {"num_cpus": 0, "max_restarts": 3, "max_task_retries": 2}
            self._actor = ray.remote(_Host).options(**options).remote(task)

    async def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return await self._call("score", items, outputs)

    async def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        return await self._call("rank", item, outputs)

    async def _call(self, method: str, *arguments: Any) -> Any:
        if self._actor:
            return await reply(getattr(self._actor, method).remote(*arguments))
        return await asyncio.wrap_future(self._thread.submit(getattr(self._host, method), *arguments))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        if self._actor:
            ray.kill(self._actor)
