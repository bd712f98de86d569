"""Runs a task's scorer: on a thread if it is light, and in actors if it holds a model or runs code."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import astuple
from functools import cached_property
from typing import Any

import ray

from maskfront.errors import UserError
from maskfront.fingerprints import fingerprint
from maskfront.runtime.calls import DEATHS, in_brief, kill, reply
from maskfront.runtime.file_receiver import FileReceiver
from maskfront.runtime.file_sync import SettingsFiles
from maskfront.runtime.pool import Pool
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.handle import WorkerHandle
from maskfront.runtime.workers.heap import settling_in
from maskfront.tasks import Item, Score, Scorer, Task
from maskfront.tasks.checks import checked_scores

_MOST_ACTORS = 8
_CRASHES = 3
_REMEMBERED = 50_000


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


class _RemoteHost(_Host, FileReceiver):
    def __init__(self) -> None:
        """Its task comes later, once the code and the files that it needs are here."""

    def take(self, task: Task) -> None:
        self._task = task

    @cached_property
    def _scorer(self) -> Scorer:
        with settling_in():
            return self._task.scorer()


class _Post:
    """One scorer actor, on a worker's node and so off the head. A lost one is replaced at the next call."""

    def __init__(self, files: SettingsFiles, pool: Pool | None, turn: int) -> None:
        self._files, self._pool, self._turn = files, pool, turn
        self._actor: Any = None
        self._beside: WorkerHandle | None = None
        self._opening = asyncio.Lock()

    async def call(self, method: str, *arguments: Any) -> Any:
        crashes = 0
        while True:
            actor = beside = None
            try:
                async with self._opening:
                    is_new = self._actor is None or bool(self._beside and self._beside.ended)
                    if is_new:
                        await self._place()
                    actor, beside = self._actor, self._beside
                    if is_new:
                        await self._equip()
                with beside.busy() if beside else nullcontext():
                    return await reply(getattr(actor, method).remote(*arguments))
            except DEATHS as error:
                if actor is self._actor:
                    self.close()
                if (
                    self._pool
                    and beside
                    and (beside.ended or await self._pool.group.node_is_gone(beside, error))
                ):
                    self._pool.group.lose(beside, error)
                elif (crashes := crashes + 1) == _CRASHES:
                    raise UserError(
                        f"the scorer crashed {crashes} times in a row: {in_brief(error)}. Mend it, or give "
                        "the nodes more memory. The same command then scores what was decoded."
                    ) from None

    def close(self) -> None:
        if self._actor:
            kill(self._actor)
        self._actor = None

    async def _place(self) -> None:
        self._beside = await self._pool.seated(self._turn) if self._pool else None
        where = {placement.NODE_LABEL: self._node}
        self._actor = ray.remote(_RemoteHost).options(num_cpus=0, label_selector=where).remote()
        if self._beside:
            self._beside.guests.append(self._actor)

    async def _equip(self) -> None:
        try:
            await reply(self._actor.take.remote(await self._files.deliver(self._actor, self._node)))
        except BaseException:
            self.close()
            raise

    @property
    def _node(self) -> str:
        return self._beside.node if self._beside else ray.get_runtime_context().get_node_id()


class ScorerPool:
    def __init__(
        self, task: Task, pool: Pool | None = None, on_warning: Callable[[str], None] = lambda text: None
    ) -> None:
        """Without a pool, any actors run on this node."""
        self._thread = ThreadPoolExecutor(1, "scorer")
        self._host = _Host(task)
        cpus = int(ray.cluster_resources().get("CPU", 1)) if placement.is_our_own() else _MOST_ACTORS
        count = {"none": 0, "model": 1, "process": min(cpus, _MOST_ACTORS)}[task.isolation]
        files = SettingsFiles(task) if count else None
        self._posts = [_Post(files, pool, turn) for turn in range(count) if files]
        self._calls = dict.fromkeys(self._posts, 0)
        self._known = OrderedDict[str, tuple[asyncio.Future[list[Score]], int]]()
        """For an item and an output: the call that scored it, or is scoring it, and its place there."""

    async def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        return await self._call("score", items, outputs)

    async def score_once(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        """As `score`, but a scorer in an actor is not asked again about an output, as many recipes agree."""
        if not self._posts:
            return await self.score(items, outputs)
        keys = [fingerprint(astuple(item), output) for item, output in zip(items, outputs, strict=True)]
        if new := {key: at for at, key in enumerate(keys) if not self._is_known(key)}:
            asked = [items[at] for at in new.values()], [outputs[at] for at in new.values()]
            call = asyncio.ensure_future(self.score(*asked))
            call.add_done_callback(_has_failed)  # Or asyncio would print an error that nobody waited for.
            self._known.update({key: (call, place) for place, key in enumerate(new)})
        sources = [self._known[key] for key in keys]
        for key in keys:
            self._known.move_to_end(key)
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return [(await asyncio.shield(call))[place] for call, place in sources]

    def _is_known(self, key: str) -> bool:
        return key in self._known and not _has_failed(self._known[key][0])

    async def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None:
        return await self._call("rank", item, outputs)

    async def notes(self) -> list[str]:
        return await self._call("notes")

    async def _call(self, method: str, *arguments: Any) -> Any:
        if not self._posts:
            return await asyncio.wrap_future(self._thread.submit(getattr(self._host, method), *arguments))
        post = min(self._posts, key=self._calls.__getitem__)  # So another starts only when all are busy.
        self._calls[post] += 1
        try:
            return await post.call(method, *arguments)
        finally:
            self._calls[post] -= 1

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        for post in self._posts:
            post.close()


def _has_failed(call: asyncio.Future[Any]) -> bool:
    return call.done() and (call.cancelled() or call.exception() is not None)
