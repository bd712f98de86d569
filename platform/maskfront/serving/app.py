"""The Ray Serve application. A replica is the routes and the workers that it owns.

So more replicas are more copies of the model, and a new version needs no new replica.
"""

import asyncio
import logging
import os
from collections.abc import Mapping
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.serve.config import BackpressureConfig

from maskfront.config.settings import Document
from maskfront.runtime.ray_compat import keep_serve_grpc_on_loopback, reuse_serve_address
from maskfront.serving.api.access import Access, is_loopback
from maskfront.serving.api.handler import RequestHandler
from maskfront.serving.api.routes import make_app
from maskfront.serving.catalog import Catalog
from maskfront.serving.options import Options

_REFUSALS_AT_ONCE = 1024


def build(args: Mapping[str, Any]) -> serve.Application:
    """The `import_path` of a config for `serve deploy`. Its `args` are the fields of `Options`."""
    return application(Document(dict(args), "args").parse_as(Options))


def application(options: Options, environment: Mapping[str, str] | None = None, **deployment: Any) -> Any:
    settings: dict[str, Any] = {
        "name": "Server",
        "ray_actor_options": {"num_cpus": 0},
        # A full queue is refused by the routes, in OpenAI's shape. Serve's own refusal is the last resort.
        "max_ongoing_requests": options.max_queue + _REFUSALS_AT_ONCE,
        "max_queued_requests": _REFUSALS_AT_ONCE,
        "backpressure_config": BackpressureConfig(status_code=429, retry_after_s=1),
        "graceful_shutdown_timeout_s": options.timeout_s,
        "graceful_shutdown_wait_loop_s": 0.2,
        "logging_config": {"enable_access_log": False},
    }
    return serve.deployment(serve.ingress()(Server), **settings | deployment).bind(options, environment or {})


class Server:
    async def __init__(self, options: Options, environment: Mapping[str, str]) -> None:  # type: ignore[misc]
        os.environ.update(environment)
        logging.getLogger("maskfront").handlers += logging.getLogger("ray.serve").handlers
        if is_loopback(ray.util.get_node_ip_address()):
            keep_serve_grpc_on_loopback()
        if options.local_only:
            reuse_serve_address()
        self._access = Access(options)
        catalog = await asyncio.to_thread(Catalog, options)
        self._handler = RequestHandler(options, catalog, serve.get_replica_context().replica_id.unique_id)
        await self._handler.start()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return make_app(self._handler, self._access)

    async def check_health(self) -> None:
        """Make Serve replace this replica if the task that keeps its workers has failed."""
        if self._handler.router.group.error:
            raise self._handler.router.group.error

    async def messages(self) -> list[str]:
        return [self._handler.messages.popleft() for _ in range(len(self._handler.messages))]

    async def drain(self) -> int:
        """Take no more requests, and say how many are still open."""
        self._handler.draining = True
        return self._handler.open_requests
