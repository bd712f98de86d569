"""The sweep's backbone actor, taught to stream a decode, to cut it short and to give it up."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from maskfront.engine.request import Request
from maskfront.methods import Part, Recipe
from maskfront.methods.recipe import authors_recipe
from maskfront.registry.release import Backbone
from maskfront.registry.weights import find_model
from maskfront.runtime.workers.worker import Worker
from maskfront.serving.answer import Answer, Finish

if TYPE_CHECKING:
    from maskfront.engine.engine import Progress

_PARTS_KEPT = 8
PartRef = tuple[str, Any]
"""A part's digest, and the part in Ray's object store. Only an actor that lacks it fetches it."""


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
    """What an answer has gained. The last piece has `finish` or `failure`."""

    text: str = ""
    finish: Finish | None = None
    tokens: int = 0
    steps: int = 0
    passes: int = 0
    seconds: float = 0.0
    """In the engine so far, waiting for room included."""
    canvas: list[str | None] | None = None
    settled: int = 0
    failure: str | None = None


class _Enough(Exception):
    """A stop string or `max_tokens` has ended the answer before the canvas was full."""

    def __init__(self, piece: OutputDelta) -> None:
        self.piece = piece


class StreamingWorker(Worker):
    async def load(self, backbone: Backbone, given: str | None) -> None:
        """The weights are looked for here, since this node need not be the replica's."""
        source = find_model(backbone, given).checkpoint.source
        self._config = replace(self._config, source=source)
        self._recent_parts = OrderedDict[str, Part]()
        model = self._service.engine.backbone.description
        prompt, recipe = (
            [*model.info.opening, *model.info.end_ids[:1]],
            Recipe(length=2, **authors_recipe(model)),
        )
        await self.decode([Request(prompt, recipe)])  # To warm it up.

    async def decodes(self) -> int:
        return self._service.engine.load

    async def answer(self, order: ChoiceRequest, parts: Sequence[PartRef | None]) -> OutputDelta:
        return await self._decode(order, parts, lambda piece: None)

    async def stream(
        self, order: ChoiceRequest, parts: Sequence[PartRef | None]
    ) -> AsyncIterator[OutputDelta]:
        loop, pieces = asyncio.get_running_loop(), asyncio.Queue[OutputDelta | None]()
        decoding = asyncio.ensure_future(
            self._decode(order, parts, lambda piece: loop.call_soon_threadsafe(pieces.put_nowait, piece))
        )
        decoding.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while piece := await pieces.get():
                yield piece
            yield decoding.result()
        finally:
            decoding.cancel()

    async def _decode(
        self, order: ChoiceRequest, parts: Sequence[PartRef | None], emit: Callable[[OutputDelta], object]
    ) -> OutputDelta:
        """Returns the last piece. If the order streams, `emit` gets the others, on the engine's thread."""
        model = self._service.engine.backbone.description
        answer = Answer(model, order.stop, order.max_tokens)

        def piece(ids: list[int], settled: int, steps: int, passes: int, last: bool) -> OutputDelta:
            added = answer.advance(ids[:settled], last=last)
            canvas = model.pieces(ids) if order.canvas else None
            text = added if order.stream else answer.text
            seconds = time.perf_counter() - began
            return OutputDelta(text, answer.finish, answer.tokens, steps, passes, seconds, canvas, settled)

        def on_step(now: "Progress") -> None:
            news = piece(now.ids, now.settled, now.steps, now.passes, last=False)
            if news.finish:
                raise _Enough(news)
            if order.stream and (news.text or news.canvas):
                emit(news)

        part, steering_part = [await self._part(reference) for reference in parts]
        request = replace(order.request, part=part, steering_part=steering_part)
        watched = (
            order.stream or order.stop or (order.max_tokens or request.recipe.length) < request.recipe.length
        )
        began = time.perf_counter()
        try:
            decoded = await asyncio.wrap_future(self._service.submit(request, on_step if watched else None))
        except _Enough as enough:
            return enough.piece
        except Exception as error:  # A rule's own exception may not survive pickling.
            return OutputDelta(failure=f"{type(error).__name__}: {error}")
        return piece(decoded.ids, len(decoded.ids), decoded.steps, decoded.passes, last=True)

    async def _part(self, reference: PartRef | None) -> Part | None:
        if reference is None:
            return None
        (digest, stored), recent = reference, self._recent_parts
        part = recent.setdefault(digest, recent.get(digest) or await stored)
        recent.move_to_end(digest)
        while len(recent) > _PARTS_KEPT:
            recent.popitem(last=False)
        return part
