"""The backbone actor: it loads the model once, and batches whatever is waiting, from any trial.

The driver imports this module only to name the class, so torch is imported inside the methods.
"""

import asyncio
import gc
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from maskfront.engine.request import Decoded, DecodeError, Request, Work
from maskfront.fitting import Fitter, Workbench
from maskfront.home import home, writable_folder
from maskfront.methods import Part

if TYPE_CHECKING:
    from maskfront.engine.service import EngineService

_TRACES_PER_CALL = 8
_TEXTS_PER_CALL = 32
_WIDTH_FOR_THREADS = 256
"""A narrower model's matrix products are over before a second thread has woken."""


@dataclass(frozen=True)
class Residence:
    """How the model is to be loaded."""

    source: str
    device: str
    dtype: str
    threads: int | None
    memo_bytes: int
    memory_bytes: int | None


class Worker:
    def __init__(self, residence: Residence) -> None:
        self._residence = residence
        self._loaded: EngineService | None = None
        self._parts: dict[str, Part] = {}
        self._fit_progress = ("starting", 0, 1)

    @property
    def _service(self) -> "EngineService":
        """Loaded on first use and not in `__init__`, so that a bad checkpoint's error reaches the caller."""
        if self._loaded is None:
            import torch

            from maskfront.backbones.backbone import load_backbone
            from maskfront.engine.engine import Engine
            from maskfront.engine.service import EngineService

            where = self._residence
            backbone = load_backbone(where.source, device=where.device, dtype=where.dtype)
            if where.threads:
                torch.set_num_threads(where.threads if backbone.info.width >= _WIDTH_FOR_THREADS else 1)
            engine = Engine(backbone, memory_bytes=where.memory_bytes, memo_bytes=where.memo_bytes)
            gc.freeze()  # Or the collector walks all of torch now and then, in the middle of a timing.
            self._loaded = EngineService(engine)
        return self._loaded

    async def describe(self) -> dict[str, Any]:
        from maskfront.backbones.device import hardware_name

        engine = self._service.engine
        return {
            "identity": engine.backbone.info.identity,
            "hardware": hardware_name(engine.backbone.device),
            "device": engine.backbone.device.type,
            "dtype": str(engine.backbone.dtype).removeprefix("torch."),
            "passes_run": engine.passes_run,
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
        await self._alone(type(self._service.engine).watch, request, frames.append)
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

        with tempfile.TemporaryDirectory(prefix="maskfront-traces-") as scratch:
            bench = Workbench(
                backbone=backbone.info,
                device=str(backbone.device),
                decode=lambda requests: _stream(
                    peers, requests, _TRACES_PER_CALL, lambda peer, chunk: peer.decode.remote(chunk)
                ),
                residuals=lambda sequences, layer: _stream(
                    peers, sequences, _TEXTS_PER_CALL, lambda peer, chunk: peer.residuals.remote(chunk, layer)
                ),
                checkpoints=checkpoints,
                scratch=Path(scratch),
                report=report,
                **setting,
            )
            part = await asyncio.to_thread(fitter.fit, bench)
        if checkpoints:
            shutil.rmtree(checkpoints, ignore_errors=True)
        return part

    async def fit_progress(self) -> tuple[str, int, int]:
        return self._fit_progress

    async def _alone(self, call: Any, *arguments: Any) -> Any:
        try:
            return await asyncio.wrap_future(self._service.alone(lambda engine: call(engine, *arguments)))
        except Exception as error:
            raise DecodeError(f"{type(error).__name__}: {error}") from None

    def _shared(self, requests: Sequence[Request]) -> list[Request]:
        """Each call brings its own copy of a part. Keeping the first keeps the module built from it."""

        def first(part: Part | None) -> Part | None:
            return part and self._parts.setdefault(part.digest, part)

        return [
            replace(request, part=first(request.part), steering_part=first(request.steering_part))
            for request in requests
        ]


def _stream(
    peers: Sequence[Any], inputs: Iterable[Any], per_call: int, call: Callable[[Any, list[Any]], Any]
) -> Iterator[Any]:
    source, turns, in_flight = iter(inputs), cycle(peers), deque[Any]()
    while True:
        while len(in_flight) < 2 * len(peers) and (chunk := list(islice(source, per_call))):
            in_flight.append(call(next(turns), chunk))
        if not in_flight:
            return
        yield from results(ray.get(in_flight.popleft()))


def results(reply: Any) -> list[Decoded]:
    """What `Worker.decode` sent back, with a failure raised."""
    if isinstance(reply, str):
        raise DecodeError(reply)
    return reply
