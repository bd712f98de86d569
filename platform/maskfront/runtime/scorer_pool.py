"""Runs a task's scorer: on a thread if it is light, and in actors if it holds a model or runs code."""

import asyncio
import sys
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any

import ray

from maskfront.config.workers import Workers
from maskfront.engine.request import DecodeError
from maskfront.fingerprints import fingerprint
from maskfront.runtime.decode_queue import RAISE_TIMEOUT
from maskfront.runtime.file_sync import SettingsFiles
from maskfront.runtime.pool import Pool
from maskfront.runtime.scorer_runners import (
    ActorRunner,
    ScorerRunner,
    ScorerTimeout,
    ThreadRunner,
    has_failed,
)
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.failures import once_each
from maskfront.tasks import Item, Score, Task

_MAX_ACTORS = 8
_CACHE_SIZE = 50_000


class ScorerPool:
    """Implements `Scorers`. Over `workers.timeout_seconds` for one output raises `DecodeError`."""

    def __init__(
        self, task: Task, pool: Pool | None = None, on_warning: Callable[[str], None] = lambda text: None
    ) -> None:
        """Without a pool, any actors run on this node."""
        group = pool.group if pool else None
        self._task, self._timeout_s = task, (group.limits if group else Workers()).timeout_seconds
        self._runners: list[ScorerRunner] = [ThreadRunner(task, self._timeout_s)]
        if task.isolation != "none":
            cpus = int(ray.cluster_resources().get("CPU", 1)) if placement.is_local() else _MAX_ACTORS
            count = 1 if task.isolation == "model" else min(cpus, _MAX_ACTORS)
            files, warn = SettingsFiles(task), once_each(on_warning)
            self._runners = [ActorRunner(files, group, n, self._timeout_s, warn) for n in range(count)]
        self._batch_size = sys.maxsize
        self._cache = OrderedDict[str, tuple[asyncio.Future[list[Score]], int]]()
        """For an item and an output: the call that scored it, or is scoring it, and its index there."""

    async def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        scores: list[Score] = []
        while len(scores) < len(items):
            batch = slice(len(scores), len(scores) + self._batch_size)
            scores += await self._score_batch(items[batch], outputs[batch])
        return scores

    async def score_once(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        """As `score`, but a scorer in an actor is not asked again about an output, as many recipes agree."""
        if self._task.isolation == "none":
            return await self.score(items, outputs)
        keys = [fingerprint(astuple(item), output) for item, output in zip(items, outputs, strict=True)]
        new = {k: at for at, k in enumerate(keys) if k not in self._cache or has_failed(self._cache[k][0])}
        own_call = None
        if new:
            asked = [items[at] for at in new.values()], [outputs[at] for at in new.values()]
            own_call = asyncio.ensure_future(self.score(*asked))
            own_call.add_done_callback(has_failed)
            self._cache.update({key: (own_call, index) for index, key in enumerate(new)})
        sources = [self._cache[key] for key in keys]
        for key in keys:
            self._cache.move_to_end(key)
        while len(self._cache) > _CACHE_SIZE:
            self._cache.popitem(last=False)
        if own_call:
            await asyncio.shield(own_call)
        try:
            return [(await asyncio.shield(call))[index] for call, index in sources]
        except DecodeError:  # Another caller's call timed out, perhaps on an output that is not one of these.
            return await self.score_once(items, outputs)

    async def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        return await self._call("rank", item, outputs)

    async def notes(self) -> list[str]:
        return await self._call("notes")

    def close(self) -> None:
        for runner in self._runners:
            runner.close()

    async def _score_batch(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        """Score in one call. If that is late, score one at a time, to tell a slow scorer from a stuck one."""
        if len(items) == 1:
            return await self._call("score", items, outputs)
        try:
            return await self._least_busy().call("score", items, outputs)
        except ScorerTimeout:
            pairs = zip(items, outputs, strict=True)
            scores = [(await self._call("score", [item], [output]))[0] for item, output in pairs]
            self._batch_size = min(self._batch_size, len(items) // 2)
            return scores

    async def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return await self._least_busy().call(method, *arguments)
        except ScorerTimeout:
            raise DecodeError(
                f"the scorer of '{self._task.name}' did not return in {self._timeout_s:g} s. {RAISE_TIMEOUT}"
            ) from None

    def _least_busy(self) -> ScorerRunner:
        """The first of equals, so that another actor starts only when all are busy."""
        return min(self._runners, key=lambda runner: runner.calls)
