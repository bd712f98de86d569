"""What a replica does with a request: admit it, choose its recipe, and gather its decodes."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from maskfront.errors import UserError
from maskfront.registry.client import NotPublished, RegistryDown
from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.serving.api.bodies import Body
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.replies import Reply
from maskfront.serving.api.requests import commission, count_choices, offer_within_budget
from maskfront.serving.catalog import Catalog
from maskfront.serving.metrics import Metrics
from maskfront.serving.options import Options
from maskfront.serving.router import Router
from maskfront.serving.worker import OutputDelta

_LOOKUP_S = 30
NextPiece = Callable[[], Awaitable[tuple[int, OutputDelta]]]


class RequestHandler:
    def __init__(self, options: Options, catalog: Catalog, replica: str) -> None:
        self.options, self.catalog, self.metrics = options, catalog, Metrics(replica)
        self.actors = Router(options, catalog.first.release, catalog.dtype, self.tell)
        self.news = deque[str](maxlen=100)
        """For the command that started the server, which cannot see a replica's log."""
        self.queued = self.open_requests = 0
        self.draining = False

    async def start(self) -> None:
        await self.actors.start()
        await self.catalog.refresh(self.tell)
        self._following = asyncio.create_task(self._follow())

    def tell(self, text: str) -> None:
        self.news.append(text)
        logging.getLogger("ray.serve").log(
            logging.WARNING if text.startswith("warning") else logging.INFO, text
        )

    def check_open(self) -> None:
        if self.draining:
            raise ApiError(503, "the server is shutting down. Retry.", "draining", retry_after_s=1)

    def check_ready(self) -> None:
        self.check_open()
        if not self.actors.ready:
            raise self.actors.unavailable()

    async def find(self, model: str) -> tuple[LoadedRelease, ServedRecipe]:
        try:
            async with asyncio.timeout(_LOOKUP_S):
                return await self.catalog.find(model)
        except NotPublished as error:
            raise ApiError(404, str(error), "model_not_found", "model") from None
        except (RegistryDown, TimeoutError):
            message = "that version is not loaded, and the registry does not answer. Retry, or use an alias."
            raise ApiError(503, message, "registry_unavailable", "model", _LOOKUP_S) from None
        except UserError as error:
            raise ApiError(404, f"{model} is not served: {error}", "model_not_found", "model") from None

    @asynccontextmanager
    async def answering(self, body: Body) -> AsyncIterator[tuple[Reply, NextPiece]]:
        """Starts the request's decodes. Leaving the block, for whatever reason, ends them."""
        choices = count_choices(body, self.options)
        edition, offer = await self.find(body.model)
        self.check_open()
        if body.max_latency_ms:  # It cannot wait for an actor to load.
            self.check_ready()
        actors, ready = self.actors, len(self.actors.ready) or 1
        others = max(actors.lightest_load, self.queued // ready)
        own = (choices - 1) // ready
        if self.queued + choices > self.options.max_queue:
            message = f"the queue holds its {self.options.max_queue} decodes. Retry."
            raise ApiError(
                429, message, "queue_full", retry_after_s=actors.pace.expected_s(offer.point, others)
            )
        if body.max_latency_ms:
            offer = offer_within_budget(body, edition, actors.pace, others, own)
        owed = commission(body, edition, offer, self.options, self.catalog.dtype)
        owed.facts["expected_latency_ms"] = round(1000 * actors.pace.expected_s(offer.point, others + own), 1)
        reply, arrivals = Reply(body, owed), asyncio.Queue[tuple[int, OutputDelta] | BaseException]()
        deadline = asyncio.get_running_loop().time() + self.options.timeout_s

        def arrive(index: int, piece: OutputDelta) -> None:
            arrivals.put_nowait((index, piece))

        def end(task: asyncio.Task[None]) -> None:
            self.queued -= 1
            if not task.cancelled() and (error := task.exception()):
                arrivals.put_nowait(error)

        async def next_piece() -> tuple[int, OutputDelta]:
            try:
                async with asyncio.timeout_at(deadline):
                    arrival = await arrivals.get()
            except TimeoutError:
                message = f"the answer took over {self.options.timeout_s:g} s. Retry."
                raise ApiError(504, message, "timeout") from None
            if isinstance(arrival, BaseException):
                raise arrival
            reply.take(*arrival)
            return arrival

        self.queued += choices
        tasks = [
            asyncio.create_task(actors.decode(order, offer.point, partial(arrive, index)))
            for index, order in enumerate(owed.orders)
        ]
        for task in tasks:
            task.add_done_callback(end)
        try:
            yield reply, next_piece
        finally:
            for task in tasks:
                task.cancel()
            self._count(reply)

    async def measure(self) -> None:
        """Bring the gauges up to date."""
        metrics, actors = self.metrics, self.actors
        loads = asyncio.ensure_future(actors.engine_loads())
        if (await asyncio.wait([loads], timeout=5))[0]:
            metrics.engine_decodes.set(sum(loads.result()))
        metrics.queue.set(self.queued)
        metrics.workers.set(len(actors.ready))
        metrics.deaths.set(actors.deaths)
        metrics.stale.set(self.catalog.problem is not None)
        metrics.versions.clear()
        for alias, edition in self.catalog.aliases.items():
            if edition.version:
                metrics.versions.labels(alias).set(edition.version.number)

    def _count(self, reply: Reply) -> None:
        metrics, facts, ends = self.metrics, reply.commission.facts, reply.ends.values()
        metrics.choices.labels(facts["name"], str(facts["confirmed"]).lower()).inc(len(ends))
        metrics.passes.labels(facts["name"]).inc(sum(piece.passes for piece in ends))
        metrics.tokens.labels("prompt").inc(reply.commission.prompt_tokens)
        metrics.tokens.labels("completion").inc(sum(piece.tokens for piece in ends))

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(self.options.poll_s)
            try:
                await self.catalog.refresh(self.tell)
            except Exception as error:  # Such as a user's rule that fails as it is imported.
                problem = f"the aliases stay where they are: {type(error).__name__}: {error}"
                if problem != self.catalog.problem:
                    self.tell(f"warning: {problem}")
                self.catalog.problem = problem
