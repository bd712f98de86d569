"""The backbone actor: it loads the model once, and batches whatever is waiting, from any trial.

The driver imports this module only to name the class, so torch is imported inside the methods.
"""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from maskfront.engine.request import Decoded, DecodeError, Request, Work
from maskfront.fitting import Fitter, Workbench
from maskfront.methods import Part
from maskfront.runtime.file_receiver import FileReceiver
from maskfront.runtime.workers.heap import keep_freed_memory, settling_in
from maskfront.runtime.workers.peers import Peers
from maskfront.storage.home import home, writable_folder

if TYPE_CHECKING:
    from maskfront.engine.service import EngineService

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
    threads: int | None
    memo_bytes: int
    memory_bytes: int | None
    share: float = 1.0
    """Of the device's memory, where workers share a GPU."""


class Worker(FileReceiver):
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._loaded: EngineService | None = None
        self._parts: dict[str, Part] = {}
        self._fit_progress = ("starting", 0, 1)
        self._peers = Peers([])
        self._loads = 0

    @property
    def _service(self) -> "EngineService":
        """Loaded on first use and not in `__init__`, so that a bad checkpoint's error reaches the caller."""
        if self._loaded is None:
            with settling_in():
                self._loaded = self._load()
        return self._loaded

    def _load(self) -> "EngineService":
        import torch

        from maskfront.backbones.backbone import load_backbone
        from maskfront.backbones.description import describe
        from maskfront.engine.engine import Engine
        from maskfront.engine.service import EngineService

        where = self._config
        # Ray can be told of GPUs that a node lacks, as in a rehearsal. A real one that torch cannot use
        # stays an error, or an 8B model would crawl along on the CPU.
        is_logical = not (torch.cuda.is_available() or Path("/dev/nvidiactl").exists())
        device = (
            re.sub(r"cuda(:\d+)?", "cpu", where.device) if is_logical and _was_given_gpus() else where.device
        )
        description = describe(where.source)
        if where.threads:
            torch.set_num_threads(where.threads if description.info.width >= _WIDTH_FOR_THREADS else 1)
        backbone = load_backbone(description, device=device, dtype=where.dtype)
        self._loads += 1
        if backbone.device.type == "cpu":
            keep_freed_memory()
        engine = Engine(backbone, memory_bytes=where.memory_bytes, memo_bytes=where.memo_bytes)
        if not where.memory_bytes:
            engine.memory_bytes = int(engine.memory_bytes * where.share)
        return EngineService(engine)

    async def whereabouts(self) -> dict[str, Any]:
        return {
            "node": ray.get_runtime_context().get_node_id(),
            "pid": os.getpid(),
            "visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }

    async def move_in(self, config: WorkerConfig) -> dict[str, Any]:
        """Load the model, from where this node has it."""
        self._config = config
        return await self.describe()

    async def until_lost(self) -> None:
        """Never returns, so that its caller hears at once of the death of an idle actor."""
        await asyncio.Event().wait()

    async def keep(self, part: Part) -> None:
        """From now on a request need carry no more of this part than its digest."""
        self._parts.setdefault(part.digest, part)

    async def describe(self) -> dict[str, Any]:
        from maskfront.backbones.device import hardware_name

        engine = self._service.engine
        devices = engine.backbone.devices
        spread = f"{len(devices)} x " if len(devices) > 1 and devices[0].type == "cuda" else ""
        return {
            "identity": engine.backbone.info.identity,
            "hardware": spread + hardware_name(engine.backbone.device),
            "device": engine.backbone.device.type,
            "dtype": str(engine.backbone.dtype).removeprefix("torch."),
            "passes_run": engine.passes_run,
            "loads": self._loads,
        }

    async def decode(self, requests: Sequence[Request]) -> list[Decoded] | str:
        """The results, or why one of them failed. A rule's own exception may not survive pickling."""
        futures = [asyncio.wrap_future(self._service.submit(request)) for request in self._shared(requests)]
        outcomes = await asyncio.gather(*futures, return_exceptions=True)
        failure = next((outcome for outcome in outcomes if isinstance(outcome, BaseException)), None)
        if failure:
            return f"{type(failure).__name__}: {failure}"
        return [outcome for outcome in outcomes if isinstance(outcome, Decoded)]

    async def calibrate(
        self, prompts: Sequence[Sequence[int]], length: int, concurrency: int
    ) -> list[tuple[Work, float]]:
        from maskfront.engine.timing import calibrate

        return await self._alone(calibrate, prompts, length, concurrency)

    async def time_alone(self, requests: Sequence[Request]) -> list[tuple[float, int]]:
        from maskfront.engine.timing import time_alone

        return await self._alone(time_alone, self._shared(requests))

    async def time_under_load(self, requests: Sequence[Request], concurrency: int) -> float:
        from maskfront.engine.timing import time_under_load

        return await self._alone(time_under_load, self._shared(requests), concurrency)

    async def replay(self, request: Request) -> list[list[int]]:
        """The generated positions after each step."""
        frames: list[list[int]] = []
        await self._alone(type(self._service.engine).watch, self._shared([request])[0], frames.append)
        return frames

    async def residuals(self, sequences: Sequence[Sequence[int]], layer: int) -> list[Any]:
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
            return chain.from_iterable(map(results, replies))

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

    async def fit_among(self, peers: Sequence[Any]) -> bool:
        """Collect from these from now on. Returns whether the fit has been collecting since the last call."""
        return self._peers.renew(peers)

    async def fit_progress(self) -> tuple[str, int, int]:
        return self._fit_progress

    async def _alone(self, call: Any, *arguments: Any) -> Any:
        try:
            return await asyncio.wrap_future(self._service.alone(lambda engine: call(engine, *arguments)))
        except Exception as error:
            raise DecodeError(f"{type(error).__name__}: {error}") from None

    def _shared(self, requests: Sequence[Request]) -> list[Request]:
        """A call brings a stub or a copy of a part. Using the first keeps the module built from it."""

        def first(part: Part | None) -> Part | None:
            return part and self._parts.setdefault(part.digest, part)

        return [
            replace(request, part=first(request.part), steering_part=first(request.steering_part))
            for request in requests
        ]


def _was_given_gpus() -> bool:
    return ray.is_initialized() and bool(ray.get_gpu_ids())


def results(reply: Any) -> list[Decoded]:
    """What `Worker.decode` sent back, with a failure raised."""
    if isinstance(reply, str):
        raise DecodeError(reply)
    return reply
