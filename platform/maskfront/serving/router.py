"""Sends each decode of a replica to its least busy worker."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

import ray

from maskfront.config.workers import Workers
from maskfront.errors import UserError
from maskfront.methods import Part
from maskfront.offline import given_cluster
from maskfront.records.front import Point
from maskfront.registry.release import Release
from maskfront.runtime.calls import DEATHS, one_line
from maskfront.runtime.workers.failures import Failure
from maskfront.runtime.workers.group import RETRY_S, WorkerGroup
from maskfront.runtime.workers.handle import WorkerHandle
from maskfront.runtime.workers.placement import WorkerResources, nodes
from maskfront.serving.api.errors import ApiError
from maskfront.serving.latency_model import LatencyModel
from maskfront.serving.options import Options
from maskfront.serving.worker import ChoiceRequest, OutputDelta, PartRef, ServingConfig, StreamingWorker

_MIN_TIMEOUT_S = 60
"""A short `timeout_s` for requests must not get healthy workers killed."""


def choose_resources(options: Options, release: Release) -> WorkerResources:
    """The GPUs and CPUs of each worker. By default it runs on the kind of device that the sweep ran on."""
    present = ray.cluster_resources()
    uses_gpu = release.environment.device == "cuda" and present.get("GPU", 0) > 0
    gpus = float(uses_gpu) if options.gpus is None else options.gpus
    if gpus:
        return WorkerResources(gpus, options.cpus or 0)
    largest = max(node["Resources"].get("CPU", 0) for node in nodes())
    return WorkerResources(
        0, options.cpus or max(1, int(min(largest, present.get("CPU", 0) // options.workers)))
    )


def check_capacity(options: Options, release: Release) -> None:
    """Refuse workers that do not fit this machine, since they would wait for ever."""
    resources = choose_resources(options, release)
    for kind, each in (("GPU", resources.gpus), ("CPU", resources.cpus)):
        present = ray.cluster_resources().get(kind, 0)
        if not given_cluster() and options.workers * each > present:
            raise UserError(
                f"{options.workers} workers with {each:g} {kind}s each need more than the {present:g} of "
                f"this machine. Lower --workers or --{kind.lower()}s."
            )


class Router:
    def __init__(self, options: Options, release: Release, dtype: str, notify: Callable[[str], None]) -> None:
        self._options, resources, count = options, choose_resources(options, release), options.workers
        stays_on_cpu = options.gpus == 0 or release.environment.device == "cpu"
        device, backbone = resources.device(otherwise="cpu" if stays_on_cpu else "auto"), release.backbone
        self.group = WorkerGroup(
            ray.remote(StreamingWorker).options(
                **resources.options, max_concurrency=2 * options.max_queue + 16, enable_task_events=False
            ),
            ServingConfig(backbone.source, device, dtype, resources, backbone=backbone, model=options.model),
            resources,
            Workers(min=count, max=count, timeout_seconds=max(options.timeout_s, _MIN_TIMEOUT_S)),
            persistent=True,
            on_change=self._on_change,
            on_news=notify,
            on_warning=lambda text: notify(f"warning: {text}"),
        )
        self._stored_parts = WeakKeyDictionary[Part, PartRef]()
        self.deaths = 0
        self.latency = LatencyModel()

    async def start(self) -> None:
        """Start the workers, and wait until all have loaded the model."""
        await self.group.wait_for(lambda: self.group.ready[self._options.workers - 1 :])

    @property
    def lightest_load(self) -> int:
        return min((worker.calls for worker in self.group.ready), default=0)

    async def engine_loads(self) -> list[int]:
        """The number of decodes that each engine holds."""
        calls = (worker.actor.decodes.remote() for worker in self.group.ready)
        return [
            load for load in await asyncio.gather(*calls, return_exceptions=True) if isinstance(load, int)
        ]

    async def decode(self, choice: ChoiceRequest, point: Point, emit: Callable[[OutputDelta], None]) -> None:
        """Decode one choice, until cancelled. If its worker dies before any delta, another starts again."""
        request, has_emitted = choice.request, False
        parts = [self._stored(request.part), self._stored(request.steering_part)]
        choice = replace(choice, request=replace(request, part=None, steering_part=None))
        for _ in range(2):
            worker = None if has_emitted else await self._least_busy()
            if worker is None:
                break
            call = (worker.actor.stream if choice.stream else worker.actor.answer).remote(choice, parts)
            others, started = worker.calls, time.perf_counter()
            try:
                with worker.busy():
                    if choice.stream:
                        async for reference in call:
                            result = await reference
                            if isinstance(result, Failure) or result.finish:
                                break
                            has_emitted = True
                            emit(result)
                    else:
                        result = await call
            except DEATHS as error:
                self.group.replace(worker, one_line(error))
                if not (worker.timeout and worker.timeout.is_caused_by([request])):
                    continue
                result = worker.timeout
            except asyncio.CancelledError:
                ray.cancel(call)
                raise
            if isinstance(result, Failure):
                raise self._error_for(result, worker)
            seconds = time.perf_counter() - started
            self.latency.observe(point, result.passes, (others + worker.calls) / 2, seconds)
            emit(result)
            return
        raise self.unavailable()

    def unavailable(self) -> ApiError:
        message = "a worker has died, and the model is being loaded again. Retry."
        return ApiError(503, message, "backbone_unavailable", retry_after_s=RETRY_S)

    def _error_for(self, failure: Failure, worker: WorkerHandle) -> ApiError:
        failure.log(worker)
        if failure.kind == "device":
            self.group.replace(worker, failure.message)
            return self.unavailable()
        return ApiError(500, f"the decode failed: {failure.message}", "decode_failed")

    async def _least_busy(self) -> WorkerHandle | None:
        """Pick a worker, waiting a while for one: a replica that refuses at once looks idle to Serve."""
        if not self.group.ready:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._options.reload_wait_s):
                    await self.group.wait_for(lambda: self.group.ready)
        return min(self.group.ready, key=lambda worker: worker.calls, default=None)

    def _on_change(self, worker: WorkerHandle | None) -> None:
        self.deaths += bool(worker and worker.ended == "lost")

    def _stored(self, part: Part | None) -> PartRef | None:
        if part and part not in self._stored_parts:
            self._stored_parts[part] = (part.digest, ray.put(part))
        return self._stored_parts[part] if part else None
