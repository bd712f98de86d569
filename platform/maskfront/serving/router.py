"""The backbone actors of one replica. It sends each decode to the least busy, and replaces the dead."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import ray
from ray.exceptions import RayError

from maskfront.errors import UserError
from maskfront.methods import Part
from maskfront.offline import given_cluster
from maskfront.records.front import Point
from maskfront.registry.release import Release
from maskfront.runtime.calls import DEATHS, in_brief, reply
from maskfront.runtime.workers.worker import WorkerConfig
from maskfront.serving.api.errors import ApiError
from maskfront.serving.latency_model import LatencyModel
from maskfront.serving.options import Options
from maskfront.serving.worker import ChoiceRequest, OutputDelta, PartRef, StreamingWorker

_RETRY_S = 3


@dataclass(eq=False)
class _Member:
    actor: Any
    decodes: int = 0


def resources(options: Options, release: Release) -> tuple[float, int]:
    """The GPUs and CPUs of each actor. By default it runs on the kind of device that the sweep ran on."""
    present = ray.cluster_resources()
    usual = release.environment.device == "cuda" and present.get("GPU", 0) > 0
    if gpus := float(usual) if options.gpus is None else options.gpus:
        return gpus, options.cpus or 0
    largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
    return 0, options.cpus or max(1, int(min(largest, present.get("CPU", 0) // options.workers)))


def check_room(options: Options, release: Release) -> None:
    """On one machine, an actor that does not fit would wait for ever."""
    for kind, each in zip(("GPU", "CPU"), resources(options, release), strict=True):
        if not given_cluster() and options.workers * each > (present := ray.cluster_resources().get(kind, 0)):
            raise UserError(
                f"{options.workers} workers with {each:g} {kind}s each need more than the {present:g} of "
                f"this machine. Lower --workers or --{kind.lower()}s."
            )


class Router:
    def __init__(self, options: Options, release: Release, dtype: str, tell: Callable[[str], None]) -> None:
        self._options, self._backbone, self._tell = options, release.backbone, tell
        gpus, cpus = resources(options, release)
        stays_on_cpu = options.gpus == 0 or release.environment.device == "cpu"
        cuda = ",".join(f"cuda:{index}" for index in range(int(gpus))) if gpus > 1 else "cuda"
        self._config = WorkerConfig(
            source=release.backbone.source,
            device=cuda if gpus else "cpu" if stays_on_cpu else "auto",
            dtype=dtype,
            threads=None if gpus else cpus,
            memo_bytes=0,
            memory_bytes=None,
            share=min(1, gpus or 1),
        )
        self._kind = ray.remote(StreamingWorker).options(
            num_cpus=cpus, num_gpus=gpus, max_concurrency=2 * options.max_queue + 16, enable_task_events=False
        )
        self._stored_parts = WeakKeyDictionary[Part, PartRef]()
        self._watches: list[asyncio.Task[None]] = []
        self.ready: list[_Member] = []
        self._hired = asyncio.Event()
        self.deaths = 0
        self.pace = LatencyModel()

    async def start(self) -> None:
        """Returns when every actor has loaded the model."""
        members = await asyncio.gather(*(self._hire() for _ in range(self._options.workers)))
        self._watches = [asyncio.create_task(self._watch(member)) for member in members]

    @property
    def lightest_load(self) -> int:
        return min((member.decodes for member in self.ready), default=0)

    async def engine_loads(self) -> list[int]:
        """What each engine says that it holds."""
        loads = await asyncio.gather(
            *(one.actor.decodes.remote() for one in self.ready), return_exceptions=True
        )
        return [load for load in loads if isinstance(load, int)]

    async def decode(self, order: ChoiceRequest, point: Point, emit: Callable[[OutputDelta], None]) -> None:
        """Cancelling this ends the decode. If its actor dies before any piece, another starts it again."""
        request, begun = order.request, False
        parts = [self._stored(request.part), self._stored(request.steering_part)]
        order = replace(order, request=replace(request, part=None, steering_part=None))
        for _ in range(2):
            if begun or not await self._has_one_soon():
                break
            member = min(self.ready, key=lambda one: one.decodes)
            call = (member.actor.stream if order.stream else member.actor.answer).remote(order, parts)
            others, started = member.decodes, time.perf_counter()
            member.decodes += 1
            try:
                if order.stream:
                    async for reference in call:
                        if (piece := await reference).finish or piece.failure:
                            break
                        begun = True
                        emit(piece)
                else:
                    piece = await call
            except DEATHS:
                self._dismiss(member)
                continue
            except asyncio.CancelledError:
                ray.cancel(call)
                raise
            finally:
                member.decodes -= 1
            if piece.failure:
                raise ApiError(500, f"the decode failed: {piece.failure}", "decode_failed")
            self.pace.observe(
                point, piece.passes, (others + member.decodes) / 2, time.perf_counter() - started
            )
            emit(piece)
            return
        raise self.unavailable()

    def unavailable(self) -> ApiError:
        message = "a backbone actor has died, and the model is being loaded again. Retry."
        return ApiError(503, message, "backbone_unavailable", retry_after_s=_RETRY_S)

    async def _has_one_soon(self) -> bool:
        """A replica that refused at once would look idle to Serve, and draw the others' requests."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._options.reload_wait_s):
                while not self.ready:
                    self._hired.clear()
                    await self._hired.wait()
        return bool(self.ready)

    async def _hire(self) -> _Member:
        member = _Member(self._kind.remote(self._config))
        await reply(member.actor.load.remote(self._backbone, self._options.model))
        self.ready.append(member)
        self._hired.set()
        return member

    async def _watch(self, member: _Member | None) -> None:
        while True:
            try:
                member = member or await self._hire()
                await member.actor.until_lost.remote()
            except (RayError, UserError) as error:
                if member:
                    self._dismiss(member)
                    self._tell("warning: a backbone actor died; starting another")
                else:
                    self._tell(f"warning: a backbone actor could not start: {in_brief(error)}")
                    await asyncio.sleep(_RETRY_S)
                member = None

    def _dismiss(self, member: _Member) -> None:
        if member in self.ready:
            self.ready.remove(member)
            self.deaths += 1
            ray.kill(member.actor)  # It may only be out of reach, and still hold its device.

    def _stored(self, part: Part | None) -> PartRef | None:
        if part and part not in self._stored_parts:
            self._stored_parts[part] = (part.digest, ray.put(part))
        return self._stored_parts[part] if part else None
