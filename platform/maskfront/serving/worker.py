"""A server's worker actor: it can also stream a decode, cut it short and cancel it."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from maskfront.engine.request import DecodeError, Request
from maskfront.methods import Part, Recipe
from maskfront.methods.recipe import authors_recipe
from maskfront.registry.release import Backbone
from maskfront.registry.weights import find_model
from maskfront.runtime.backend import WorkerInfo
from maskfront.runtime.workers.failures import Failure
from maskfront.runtime.workers.worker import Worker, WorkerConfig
from maskfront.serving.answer import Answer, Finish

if TYPE_CHECKING:
    from maskfront.engine.engine import Progress

_PARTS_KEPT = 8
PartRef = tuple[str, Any]
"""A part's digest, and the part in Ray's object store. Only an actor that lacks it fetches it."""


@dataclass(frozen=True, kw_only=True)
class ServingConfig(WorkerConfig):
    backbone: Backbone
    model: str | None
    """Where the user says that the weights are."""


@dataclass(frozen=True)
class ChoiceRequest:
    """One choice of one request."""

    request: Request
    stop: Sequence[str] = ()
    max_tokens: int | None = None
    stream: bool = False
    canvas: bool = False


@dataclass(frozen=True)
class OutputDelta:
    """What an answer has gained. The last delta has `finish`."""

    text: str = ""
    finish: Finish | None = None
    tokens: int = 0
    steps: int = 0
    passes: int = 0
    seconds: float = 0.0
    """In the engine so far, waiting for room included."""
    canvas: list[str | None] | None = None
    settled: int = 0


class _FinishedEarly(Exception):
    """A stop string or `max_tokens` has ended the answer before the canvas was full."""

    def __init__(self, delta: OutputDelta) -> None:
        self.delta = delta


class StreamingWorker(Worker):
    async def load(self, config: WorkerConfig) -> WorkerInfo:
        """Find the weights on this node, which need not be the replica's, load them and warm up."""
        assert isinstance(config, ServingConfig)
        source = find_model(config.backbone, config.model).checkpoint.source
        info = await super().load(replace(config, source=source))
        self._recent_parts = OrderedDict[str, Part]()
        model = self._service.engine.backbone.description
        prompt = [*model.info.opening, *model.info.end_ids[:1]]
        result = await self.decode([Request(prompt, Recipe(length=2, **authors_recipe(model)))])
        if isinstance(result, Failure) and result.kind == "device":
            raise DecodeError(result.message)
        return info

    async def decodes(self) -> int:
        return self._service.engine.load

    async def answer(self, choice: ChoiceRequest, parts: Sequence[PartRef | None]) -> OutputDelta | Failure:
        return await self._decode(choice, parts, lambda delta: None)

    async def stream(
        self, choice: ChoiceRequest, parts: Sequence[PartRef | None]
    ) -> AsyncIterator[OutputDelta | Failure]:
        loop, deltas = asyncio.get_running_loop(), asyncio.Queue[OutputDelta | None]()
        decoding = asyncio.ensure_future(
            self._decode(choice, parts, lambda delta: loop.call_soon_threadsafe(deltas.put_nowait, delta))
        )
        decoding.add_done_callback(lambda _: deltas.put_nowait(None))
        try:
            while delta := await deltas.get():
                yield delta
            yield decoding.result()
        finally:
            decoding.cancel()

    async def _decode(
        self, choice: ChoiceRequest, parts: Sequence[PartRef | None], emit: Callable[[OutputDelta], object]
    ) -> OutputDelta | Failure:
        """Decode, and return the last delta. In a stream `emit` gets the others, on the engine's thread."""
        model = self._service.engine.backbone.description
        answer = Answer(model, choice.stop, choice.max_tokens)

        def make_delta(ids: list[int], settled: int, steps: int, passes: int, last: bool) -> OutputDelta:
            added = answer.advance(ids[:settled], last=last)
            canvas = model.pieces(ids) if choice.canvas else None
            text = added if choice.stream else answer.text
            seconds = time.perf_counter() - began
            return OutputDelta(text, answer.finish, answer.tokens, steps, passes, seconds, canvas, settled)

        def on_step(now: "Progress") -> None:
            delta = make_delta(now.ids, now.settled, now.steps, now.passes, last=False)
            if delta.finish:
                raise _FinishedEarly(delta)
            if choice.stream and (delta.text or delta.canvas):
                emit(delta)

        part, steering_part = [await self._part(reference) for reference in parts]
        request = replace(choice.request, part=part, steering_part=steering_part, drops_guesses=True)
        watched = (
            choice.stream
            or choice.stop
            or (choice.max_tokens or request.recipe.length) < request.recipe.length
        )
        began = time.perf_counter()
        try:
            decoded = await asyncio.wrap_future(self._service.submit(request, on_step if watched else None))
        except _FinishedEarly as early:
            return early.delta
        except Exception as error:
            return Failure.of(error)
        return make_delta(decoded.ids, len(decoded.ids), decoded.steps, decoded.passes, last=True)

    async def _part(self, reference: PartRef | None) -> Part | None:
        if reference is None:
            return None
        (digest, stored), recent = reference, self._recent_parts
        part = recent.setdefault(digest, recent.get(digest) or await stored)
        recent.move_to_end(digest)
        while len(recent) > _PARTS_KEPT:
            recent.popitem(last=False)
        return part
