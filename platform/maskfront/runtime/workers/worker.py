"""The worker actor: it loads the model once, and batches whatever is waiting, from any trial.

The driver imports this module only to name the class, so torch is imported inside the methods.
"""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from maskfront.engine.request import Decoded, DecodeError, Request, Work
from maskfront.engine.traffic import Latencies, Traffic, run_traffic
from maskfront.fitting import Fitter, Workbench
from maskfront.methods import Part
from maskfront.runtime.backend import WorkerInfo
from maskfront.runtime.file_receiver import FileReceiver
from maskfront.runtime.workers.failures import Failure, WarningBuffer
from maskfront.runtime.workers.heap import frozen_heap, keep_freed_memory
from maskfront.runtime.workers.peers import Peers
from maskfront.runtime.workers.placement import WorkerResources
from maskfront.storage.home import home, writable_folder

if TYPE_CHECKING:
    from maskfront.engine.service import EngineService
    from maskfront.engine.watchdog import Watchdog

_HEARTBEAT_S = 5
_TRACES_PER_CALL = 8
_TEXTS_PER_CALL = 32
_WIDTH_FOR_THREADS = 256
"""A narrower model's matrix products are over before a second thread has woken."""


@dataclass(frozen=True)
class WorkerConfig:
    """How the model is to be loaded."""

    source: str
    device: str
    dtype: str
    resources: WorkerResources
    memo_bytes: int = 0
    memory_bytes: int | None = None


@dataclass(frozen=True)
class WorkerLocation:
    node: str
    pid: int
    visible_devices: str | None


class Worker(FileReceiver):
    """Its methods that decode return a `Failure` in place of raising."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._parts: dict[str, Part] = {}
        self._fit_progress = ("starting", 0, 1)
        self._peers = Peers([])
        self._warnings = WarningBuffer()
        self._watchdog: Watchdog | None = None

    @cached_property
    def _service(self) -> "EngineService":
        """The engine. It is not loaded in `__init__`, so that a bad checkpoint's error reaches the caller."""
        with frozen_heap():
            service = self._load()
        self._watchdog = service.watchdog
        return service

    def _load(self) -> "EngineService":
        import torch

        from maskfront.backbones.backbone import load_backbone
        from maskfront.backbones.description import describe
        from maskfront.engine.engine import Engine
        from maskfront.engine.service import EngineService

        config, gpus = self._config, self._config.resources.gpus
        # Ray can be told of GPUs that a node lacks, as in a rehearsal. A real one that torch cannot use
        # stays an error, or an 8B model would crawl along on the CPU.
        is_logical = not (torch.cuda.is_available() or Path("/dev/nvidiactl").exists())
        device = (
            re.sub(r"cuda(:\d+)?", "cpu", config.device)
            if is_logical and _was_given_gpus()
            else config.device
        )
        description = describe(config.source)
        if not gpus:
            is_wide = description.info.width >= _WIDTH_FOR_THREADS
            torch.set_num_threads(config.resources.cpus if is_wide else 1)
        backbone = load_backbone(description, device=device, dtype=config.dtype)
        if backbone.device.type == "cpu":
            keep_freed_memory()
        engine = Engine(backbone, memory_bytes=config.memory_bytes, memo_bytes=config.memo_bytes)
        if 0 < gpus < 1 and not config.memory_bytes:
            engine.memory_bytes = int(engine.memory_bytes * gpus)
        return EngineService(engine)

    async def location(self) -> WorkerLocation:
        node = ray.get_runtime_context().get_node_id()
        return WorkerLocation(node, os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"))

    async def load(self, config: WorkerConfig) -> WorkerInfo:
        """Load the model, from where this node has it."""
        self._config = config
        return await self.describe()

    async def reuse(self) -> WorkerInfo:
        """Begin another sweep with the loaded model. The last one's fitted parts are freed."""
        self._parts.clear()
        return await self.describe()

    async def heartbeat(self, timeout_s: float, wait: bool) -> tuple[list[str], Failure | None]:
        """Wait a few seconds for a warning. Return the new ones, and a failure if a rule is stuck."""
        warnings = await asyncio.to_thread(self._warnings.take, min(_HEARTBEAT_S, timeout_s / 4) * wait)
        stuck = self._watchdog and self._watchdog.sample(timeout_s)
        if not stuck:
            return warnings, None
        job, stack = stuck
        recipe = job.request.recipe
        others = "".join(f" or '{one.name}'" for one in recipe.methods if one is not recipe.rule)
        message = f"rule '{recipe.rule.name}'{others} did not finish a step in {timeout_s:g} s"
        return warnings, Failure("timeout", message, stack, recipe.key)

    async def add_part(self, part: Part) -> None:
        """Keep a fitted part, so that later requests need carry only its digest."""
        self._parts.setdefault(part.digest, part)

    async def describe(self) -> WorkerInfo:
        from maskfront.backbones.device import hardware_name

        backbone = self._service.engine.backbone
        devices = backbone.devices
        count = f"{len(devices)} x " if len(devices) > 1 and devices[0].type == "cuda" else ""
        hardware, dtype = count + hardware_name(backbone.device), str(backbone.dtype).removeprefix("torch.")
        return WorkerInfo(backbone.info.identity, hardware, backbone.device.type, dtype)

    async def decode(self, requests: Sequence[Request]) -> list[Decoded] | Failure:
        futures = [
            asyncio.wrap_future(self._service.submit(request)) for request in self._with_parts(requests)
        ]
        outcomes = await asyncio.gather(*futures, return_exceptions=True)
        error = next((outcome for outcome in outcomes if isinstance(outcome, BaseException)), None)
        return Failure.of(error) if error else [one for one in outcomes if isinstance(one, Decoded)]

    async def calibrate(
        self, prompts: Sequence[Sequence[int]], length: int, concurrency: int
    ) -> list[tuple[Work, float]] | Failure:
        from maskfront.engine.timing import calibrate

        return await self._alone(calibrate, prompts, length, concurrency)

    async def time_alone(self, requests: Sequence[Request]) -> list[tuple[float, int]] | Failure:
        from maskfront.engine.timing import time_alone

        return await self._alone(time_alone, self._with_parts(requests))

    async def time_under_load(self, requests: Sequence[Request], traffic: Traffic) -> Latencies | Failure:
        return await self._alone(run_traffic, self._with_parts(requests), traffic)

    async def replay(self, requests: Sequence[Request]) -> list[list[int]] | Failure:
        """Return the generated positions of the one request after each step."""
        frames: list[list[int]] = []
        result = await self._alone(
            type(self._service.engine).watch, *self._with_parts(requests), frames.append
        )
        return result if isinstance(result, Failure) else frames

    async def residuals(self, sequences: Sequence[Sequence[int]], layer: int) -> list[Any] | Failure:
        from maskfront.backbones.residuals import residuals

        return await self._alone(lambda engine: residuals(engine.backbone, sequences, layer))

    async def fit(
        self, fitter: Fitter, peers: Sequence[Any], setting: Mapping[str, Any], key: str | None = None
    ) -> Part:
        """Fit on this actor's device, from what all of `peers` collect. The same `key` resumes a fit."""
        backbone = self._service.engine.backbone
        checkpoints = writable_folder(home() / "fits" / key) if key else None

        def report(stage: str, done: int, total: int) -> None:
            self._fit_progress = (stage, done, total)

        def collected(inputs: Any, per_call: int, method: str, *more: Any) -> Iterator[Any]:
            replies = self._peers.stream(
                inputs, per_call, lambda peer, chunk: getattr(peer, method).remote(chunk, *more)
            )
            return chain.from_iterable(map(_unwrap, replies))

        self._peers = Peers(peers)
        with tempfile.TemporaryDirectory(prefix="maskfront-traces-") as scratch:
            bench = Workbench(
                backbone=backbone.info,
                device=str(backbone.device),
                decode=lambda requests: collected(requests, _TRACES_PER_CALL, "decode"),
                residuals=lambda sequences, layer: collected(sequences, _TEXTS_PER_CALL, "residuals", layer),
                checkpoints=checkpoints,
                scratch=Path(scratch),
                report=report,
                **setting,
            )
            part = await asyncio.to_thread(fitter.fit, bench)
        if checkpoints:
            shutil.rmtree(checkpoints, ignore_errors=True)
        return part

    async def set_fit_peers(self, peers: Sequence[Any]) -> bool:
        """Collect from these from now on. Returns whether the fit has been collecting since the last call."""
        return self._peers.update(peers)

    async def fit_progress(self) -> tuple[str, int, int]:
        return self._fit_progress

    async def _alone(self, call: Any, *arguments: Any) -> Any:
        try:
            return await asyncio.wrap_future(self._service.alone(lambda engine: call(engine, *arguments)))
        except Exception as error:
            return Failure.of(error)

    def _with_parts(self, requests: Sequence[Request]) -> list[Request]:
        """Replace each request's parts by the stored copies, which keep the modules built from them."""

        def first(part: Part | None) -> Part | None:
            return part and self._parts.setdefault(part.digest, part)

        return [
            replace(request, part=first(request.part), steering_part=first(request.steering_part))
            for request in requests
        ]


def _was_given_gpus() -> bool:
    return ray.is_initialized() and bool(ray.get_gpu_ids())


def _unwrap(reply: Any) -> Any:
    """Return a peer's results, or raise its failure."""
    if isinstance(reply, Failure):
        error = DecodeError(reply.message)
        error.add_note(reply.traceback)
        raise error
    return reply
