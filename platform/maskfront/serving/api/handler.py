"""Handles a request in a replica: admits it, chooses its recipe, and gathers its decodes."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from maskfront.errors import UserError
from maskfront.registry.client import RegistryDown
from maskfront.registry.loaded_release import LoadedRelease, ServedRecipe
from maskfront.registry.names import NotPublished
from maskfront.serving.api.bodies import Body
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.replies import Reply
from maskfront.serving.api.requests import count_choices, prepare_request, recipe_within_budget
from maskfront.serving.catalog import Catalog
from maskfront.serving.metrics import Metrics
from maskfront.serving.options import Options
from maskfront.serving.router import Router
from maskfront.serving.worker import OutputDelta

_LOOKUP_S = 30
NextDelta = Callable[[], Awaitable[tuple[int, OutputDelta]]]


class RequestHandler:
    def __init__(self, options: Options, catalog: Catalog, replica: str) -> None:
        self.options, self.catalog, self.metrics = options, catalog, Metrics(replica)
        self.router = Router(options, catalog.first.release, catalog.dtype, self.notify)
        self.messages = deque[str](maxlen=100)
        """Kept for the command that started the server, which cannot see a replica's log."""
        self.queued = self.open_requests = 0
        self.draining = False

    async def start(self) -> None:
        await self.router.start()
        await self.catalog.refresh(self.notify)
        self._alias_task = asyncio.create_task(self._follow_aliases())

    def notify(self, text: str) -> None:
        self.messages.append(text)
        logging.getLogger("ray.serve").log(
            logging.WARNING if text.startswith("warning") else logging.INFO, text
        )

    def check_open(self) -> None:
        if self.draining:
            raise ApiError(503, "the server is shutting down. Retry.", "draining", retry_after_s=1)

    def check_ready(self) -> None:
        self.check_open()
        if not self.router.group.ready:
            raise self.router.unavailable()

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
    async def answering(self, body: Body) -> AsyncIterator[tuple[Reply, NextDelta]]:
        """Start the request's decodes. Leaving the block, for whatever reason, cancels them."""
        choices = count_choices(body, self.options)
        loaded, served = await self.find(body.model)
        self.check_open()
        if body.max_latency_ms:  # It cannot wait for an actor to load.
            self.check_ready()
        router, ready = self.router, len(self.router.group.ready) or 1
        others = max(router.lightest_load, self.queued // ready)
        own = (choices - 1) // ready
        if self.queued + choices > self.options.max_queue:
            message = f"the queue holds its {self.options.max_queue} decodes. Retry."
            raise ApiError(
                429, message, "queue_full", retry_after_s=router.latency.expected_s(served.point, others)
            )
        if body.max_latency_ms:
            served = recipe_within_budget(body, loaded, router.latency, others, own)
        prepared = prepare_request(body, loaded, served, self.options, self.catalog.dtype)
        prepared.metadata["expected_latency_ms"] = round(
            1000 * router.latency.expected_s(served.point, others + own), 1
        )
        reply, results = Reply(body, prepared), asyncio.Queue[tuple[int, OutputDelta] | BaseException]()
        deadline = asyncio.get_running_loop().time() + self.options.timeout_s

        def on_delta(index: int, delta: OutputDelta) -> None:
            results.put_nowait((index, delta))

        def on_done(task: asyncio.Task[None]) -> None:
            self.queued -= 1
            error = None if task.cancelled() else task.exception()
            if error:
                results.put_nowait(error)

        async def next_delta() -> tuple[int, OutputDelta]:
            try:
                async with asyncio.timeout_at(deadline):
                    result = await results.get()
            except TimeoutError:
                message = f"the answer took over {self.options.timeout_s:g} s. Retry."
                raise ApiError(504, message, "timeout") from None
            if isinstance(result, BaseException):
                raise result
            reply.add(*result)
            return result

        self.queued += choices
        tasks = [
            asyncio.create_task(router.decode(choice, served.point, partial(on_delta, index)))
            for index, choice in enumerate(prepared.choices)
        ]
        for task in tasks:
            task.add_done_callback(on_done)
        try:
            yield reply, next_delta
        finally:
            for task in tasks:
                task.cancel()
            self._count(reply)

    async def update_gauges(self) -> None:
        metrics, router = self.metrics, self.router
        loads = asyncio.ensure_future(router.engine_loads())
        await asyncio.wait([loads], timeout=5)
        if loads.done():
            metrics.engine_decodes.set(sum(loads.result()))
        metrics.queue.set(self.queued)
        metrics.workers.set(len(router.group.ready))
        metrics.deaths.set(router.deaths)
        metrics.stale.set(self.catalog.problem is not None)
        metrics.versions.clear()
        for alias, loaded in self.catalog.aliases.items():
            if loaded.version:
                metrics.versions.labels(alias).set(loaded.version.number)

    def _count(self, reply: Reply) -> None:
        metrics, metadata, final_deltas = self.metrics, reply.request.metadata, reply.final_deltas.values()
        metrics.choices.labels(metadata["name"], str(metadata["confirmed"]).lower()).inc(len(final_deltas))
        metrics.passes.labels(metadata["name"]).inc(sum(delta.passes for delta in final_deltas))
        metrics.tokens.labels("prompt").inc(reply.request.prompt_tokens)
        metrics.tokens.labels("completion").inc(sum(delta.tokens for delta in final_deltas))

    async def _follow_aliases(self) -> None:
        while True:
            await asyncio.sleep(self.options.poll_s)
            try:
                await self.catalog.refresh(self.notify)
            except Exception as error:  # Such as a user's rule that fails as it is imported.
                problem = f"the aliases stay where they are: {type(error).__name__}: {error}"
                if problem != self.catalog.problem:
                    self.notify(f"warning: {problem}")
                self.catalog.problem = problem
