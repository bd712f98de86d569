"""The `Backend` of a sweep: it decodes, times and fits on Ray workers that may come and go."""

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import ray

from maskfront.backbones.description import Description
from maskfront.config.workers import Workers
from maskfront.engine.request import DecodeError, Request, Work
from maskfront.engine.traffic import Latencies, Traffic
from maskfront.errors import UserError
from maskfront.fitting import Fitter
from maskfront.methods import Part
from maskfront.offline import given_cluster
from maskfront.runtime.backend import CHUNK, BackendUsage, Finished, HardwareChanged, WorkerInfo
from maskfront.runtime.calls import DEATHS, MAX_CRASHES, one_line
from maskfront.runtime.decode_queue import RAISE_TIMEOUT, DecodeQueue
from maskfront.runtime.file_sync import model_folder, own_code
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.failures import Failure
from maskfront.runtime.workers.group import WorkerGroup
from maskfront.runtime.workers.handle import WorkerHandle
from maskfront.runtime.workers.kept import KeptWorkers
from maskfront.runtime.workers.worker import Worker, WorkerConfig

_DECODES_PER_WORKER = 16
"""With fewer outstanding, another worker would only shrink the batches."""
_Call = Callable[[WorkerHandle], Awaitable[Any]]


class Pool:
    """A `Backend` of `workers.min` to `workers.max` actors. Call all but `close` on one event loop."""

    def __init__(
        self,
        source: str,
        dtype: str,
        workers: Workers,
        worker: type[Worker] = Worker,
        *,
        kept: KeptWorkers | None = None,
        on_news: Callable[[str], None] = lambda text: None,
        on_warning: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`on_news` hears of workers that come and go, and `on_warning` of what a user should act on."""
        resources, self.max_workers = placement.choose_resources(workers)
        config = WorkerConfig(
            source,
            resources.device(otherwise="auto" if workers.gpus is None else "cpu"),
            dtype,
            resources,
            memo_bytes=workers.memo_mb << 20,
            memory_bytes=workers.memory_mb and workers.memory_mb << 20,
        )
        self.group = WorkerGroup(
            ray.remote(worker).options(**resources.options),
            config,
            resources,
            workers.model_copy(update={"max": self.max_workers}),
            code=own_code(),
            model=model_folder(source),
            kept=kept,
            demand=self._demand,
            on_change=lambda worker: self._queue.on_change(worker),
            on_news=on_news,
            on_warning=on_warning,
        )
        self._queue: DecodeQueue = DecodeQueue(self.group)
        self._calibrations = kept.calibrations if kept else {}
        self._wanted_by_fit = 0
        self._hardware: str | None = None
        self._timing_worker: WorkerHandle | None = None
        if workers.max is None and not self.group.is_local:
            if resources.capacity():
                on_news("Set `workers.max` to ask the cluster for more")
            else:
                on_news(
                    f"`workers.max` is not set and no node with {resources} is up yet, so this run asks the "
                    f"cluster for only {self.max_workers}. Set it to the number of workers to allow."
                )

    @property
    def summary(self) -> str:
        most, group = self.max_workers, self.group
        workers = f"{most} worker{'s' * (most > 1)}"
        return workers if group.is_local else f"{'up to ' * (most > 1)}{workers} with {group.resources}"

    @property
    def actors(self) -> list[Any]:
        return [worker.actor for worker in self.group.ready]

    def usage(self) -> BackendUsage:
        group, history = self.group, self.group.history
        seconds = sum(one.decoding_s for one in history) / max(1, sum(one.decodes for one in history))
        return BackendUsage(
            ready=len(group.ready),
            starting=len(group.workers) - len(group.ready),
            peak=group.peak,
            gpu_s_per_decode=group.resources.gpus * seconds,
            gpus_per_worker=group.resources.gpus,
            workers=[worker.usage for worker in history],
        )

    async def describe(self) -> WorkerInfo:
        info = (await self.group.wait_for(self._timing_candidates)).info
        assert info
        self._hardware = info.hardware
        return info

    def decode(self, requests: Sequence[Request], chunk: int = CHUNK) -> AsyncGenerator[Finished, None]:
        return self._queue.decode(requests, chunk)

    async def measure(
        self, requests: Sequence[Request], warm_for: Hashable = None
    ) -> list[tuple[float, int]]:
        return await self._time(lambda worker: worker.run("time_alone", requests), requests, warm_for)

    async def measure_under_load(
        self, requests: Sequence[Request], traffic: Traffic, warm_for: Hashable = None
    ) -> Latencies:
        return await self._time(lambda w: w.run("time_under_load", requests, traffic), requests, warm_for)

    async def calibrate(
        self, prompts: Sequence[Sequence[int]], length: int, concurrency: int
    ) -> list[tuple[Work, float]]:
        """Kept workers are calibrated once for all prompts whose lengths are within a factor of 2."""
        sizes = [len(prompt).bit_length() for prompt in prompts]
        key = self._hardware, min(sizes), max(sizes), length, concurrency
        if key not in self._calibrations:
            self._calibrations[key] = await self._time(
                lambda worker: worker.call("calibrate", prompts, length, concurrency)
            )
        return self._calibrations[key]

    async def replay(self, request: Request) -> list[list[int]]:
        _, frames = await self._call(
            lambda: self.group.ready, lambda w: w.run("replay", [request]), [request]
        )
        return frames

    async def fit(
        self,
        fitter: Fitter,
        setting: Mapping[str, Any],
        on_progress: Callable[[str, int, int], None],
        key: str | None = None,
    ) -> Part:
        """Fit a part. If its worker is lost another starts again, from the checkpoints if it can see them."""

        async def fit_on(host: WorkerHandle) -> Part:
            fitting = asyncio.ensure_future(host.call("fit", fitter, self.actors, setting, key))
            try:
                while not fitting.done():
                    is_collecting = await host.call("set_fit_peers", self.actors)
                    self._wanted_by_fit = self.max_workers if is_collecting else 1
                    with ExitStack() as stack:  # The host calls its peers itself, so they would look idle.
                        for worker in self.group.ready if is_collecting else ():
                            stack.enter_context(worker.busy())
                        await asyncio.wait([fitting], timeout=1)
                    if not fitting.done():
                        on_progress(*await host.call("fit_progress"))
                    check_timeouts()
                return fitting.result()
            finally:
                self._wanted_by_fit = 0
                if not (fitting.cancel() or fitting.cancelled()):
                    fitting.exception()  # Or asyncio would print it.

        def check_timeouts() -> None:
            for worker in self.group.history:
                if worker.timeout and worker not in ended_before:
                    raise UserError(f"the fit is stuck: {worker.timeout.message}. {RAISE_TIMEOUT}")

        ended_before, crashes = {worker for worker in self.group.history if worker.ended}, 0
        while True:
            host = await self.group.wait_for(lambda: self.group.ready)
            try:
                return await fit_on(host)
            except DEATHS as error:
                self.group.replace(host, one_line(error))
                check_timeouts()
                crashes += not await self.group.node_is_gone(host, error)
                if crashes == MAX_CRASHES:
                    raise UserError(
                        f"the fit took down {crashes} workers; of the last, {one_line(error)}. "
                        "Give the nodes more memory, or make the fit smaller."
                    ) from None

    def close(self) -> None:
        self.group.close()

    def _demand(self) -> int:
        return max(math.ceil(self._queue.dispatcher.outstanding / _DECODES_PER_WORKER), self._wanted_by_fit)

    async def _time(self, call: _Call, requests: Sequence[Request] = (), warm_for: Hashable = None) -> Any:
        """Take a timing. A worker that has not yet seen this `warm_for` runs it twice."""
        while True:
            worker, result = await self._call(self._choose_timing_worker, call, requests)
            if warm_for in (None, worker.warm_for):
                return result
            worker.warm_for = warm_for

    async def _call(
        self, candidates: Callable[[], list[WorkerHandle]], call: _Call, requests: Sequence[Request]
    ) -> tuple[WorkerHandle, Any]:
        """Make a call on the first of `candidates`, and again on another if that worker is lost."""
        crashes = 0
        while crashes < MAX_CRASHES:
            worker = await self.group.wait_for(candidates)
            try:
                result = await call(worker)
            except DEATHS as error:
                timeout = worker.timeout
                reason = f"{timeout.message}. {RAISE_TIMEOUT}" if timeout else one_line(error)
                self.group.replace(worker, reason)
                if timeout and timeout.is_caused_by(requests):
                    raise DecodeError(reason) from None
                crashes += not (
                    (timeout and timeout.recipe_key) or await self.group.node_is_gone(worker, error)
                )
                continue
            if not isinstance(result, Failure):
                return worker, result
            if result.kind != "device":
                raise DecodeError(result.message)
            reason, crashes = result.message, crashes + 1
            self.group.replace(worker, reason)
        raise DecodeError(f"it took down {crashes} workers; of the last, {reason}")

    def _timing_candidates(self) -> list[WorkerHandle]:
        """The ready workers with the hardware of earlier timings, or else all. Local ones start together."""
        ready = self.group.ready
        if self.group.is_local and len(ready) < len(self.group.workers):
            return []
        alike = [worker for worker in ready if worker.info and worker.info.hardware == self._hardware]
        return sorted(alike, key=lambda worker: worker is not self._timing_worker) or ready

    def _choose_timing_worker(self) -> list[WorkerHandle]:
        """The worker for the next timing, if any can take it now. One that loads slows its whole node."""
        loading = {worker.node for worker in self.group.workers if not worker.info}
        worker = next((one for one in self._timing_candidates() if one.node not in loading), None)
        if not (worker and worker.info):
            return []
        if self._hardware not in (None, worker.info.hardware):
            raise HardwareChanged(f"the last worker with {self._hardware} is gone")
        self._timing_worker, self._hardware = worker, worker.info.hardware
        return [worker]


def fetch_weights(model: Description) -> None:
    """Download the weights here, where progress and errors can be seen. On a cluster only the workers do."""
    base = model.checkpoint.base
    if not (base.revision and given_cluster()):
        base.shards()
