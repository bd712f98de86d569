"""`maskfront serve`: checks what it can, starts the application, and drains it when told to stop."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from maskfront.errors import UserError
from maskfront.offline import given_cluster, stop_telemetry
from maskfront.registry.names import is_sweep_folder
from maskfront.runtime.signals import handling_stop_signals
from maskfront.serving.api.access import Access, is_loopback
from maskfront.serving.catalog import Catalog
from maskfront.serving.options import Options
from maskfront.serving.ports import free_port
from maskfront.storage import locations
from maskfront.storage.home import home

_LOW_LATENCY = {
    # Nothing in a replica blocks its event loop, so Serve need not pass each request between threads.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_LOG_TO_STDERR": "0",
    # At Ray's own 15, any other program on the machine starves the proxy and the model.
    "RAY_worker_niceness": "0",
}
_TICK_S = 0.5
_LINGER_S = 1.0
"""For the last bytes to get from the replica through the proxy."""

Printer = Callable[[str], None]


def run_server(
    options: Options, host: str, port: int, drain_s: float, announce: Printer, notify: Printer
) -> None:
    """Serve until SIGTERM or SIGINT. `announce` is given the address once requests are answered."""
    name = str(locations.parse(options.name)) if is_sweep_folder(options.name) else options.name
    options = options.model_copy(update={"name": name, "local_only": is_loopback(host)})
    Access(options)
    port = free_port(host, port)
    catalog = Catalog(options)
    if options.allow_unconfirmed and catalog.first.version:
        notify("warning: --allow-unconfirmed is for a folder. A version has the points that were published.")
    catalog.first.model.checkpoint.base.shards()  # Downloaded here, where progress and errors can be seen.

    notify(f"Starting Ray, and loading {catalog.first.release.environment.model} in {catalog.dtype}")
    stop_telemetry()
    for key, value in _LOW_LATENCY.items():
        os.environ.setdefault(key, value)
    proxy_port = _bypass_proxy(host, port) if options.local_only and not given_cluster() else port
    url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    signals: list[int] = []  # Ray's own handler would end the cluster at the first.
    with (
        _deployed(options, catalog, host, proxy_port) as server,
        handling_stop_signals(lambda number, frame: signals.append(number)),
    ):
        what = catalog.first.version or f"the sweep in {name}"
        announce(f"Serving {what} as '{catalog.name}' at {url}v1, with a playground at {url}")
        asyncio.run(_run_until_stopped(server, signals, drain_s, notify))


def _bypass_proxy(host: str, port: int) -> int:
    """Let the one replica listen on `port` itself, and return another for Serve's proxy.

    The proxy costs each request two calls between processes, and has nothing to balance here.
    """
    if os.environ.setdefault("RAY_SERVE_ENABLE_DIRECT_INGRESS", "1") != "1":
        return port
    os.environ["RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT"] = str(port)
    os.environ["RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT"] = str(port + 1)
    os.environ["RAY_SERVE_PORT_QUARANTINE_S"] = "0"  # A replica's successor takes its port at once.
    while (other := free_port(host, 0)) == port:
        pass
    return other


async def _run_until_stopped(server: Any, signals: list[int], drain_s: float, notify: Printer) -> None:
    """Pass on the replica's messages until the first signal. Then drain, until the second at the latest."""
    while not signals:
        for text in await _call_replica(server.messages) or ():
            notify(text)
        await asyncio.sleep(_TICK_S)
    notify("Draining")
    deadline = time.monotonic() + drain_s
    while (
        (left := await _call_replica(server.drain)) != 0 and time.monotonic() < deadline and len(signals) < 2
    ):
        await asyncio.sleep(_TICK_S)
    if left:
        notify(f"warning: {left} requests were cut off")
    await asyncio.sleep(_LINGER_S)


@contextmanager
def _deployed(options: Options, catalog: Catalog, host: str, port: int) -> Iterator[Any]:
    from ray import serve

    from maskfront.runtime.cluster import cluster, on_this_node
    from maskfront.serving.app import application
    from maskfront.serving.router import check_capacity

    with cluster():
        check_capacity(options, catalog.first.release)
        if given_cluster() and serve.status().proxies:
            raise UserError(
                "Serve already runs on this cluster, at an address of its own. Use `serve deploy`."
            )
        shared = {key: value for key, value in os.environ.items() if key.startswith("MLFLOW_")}
        app = application(
            options,
            shared | {"MASKFRONT_HOME": str(home())},
            ray_actor_options={"num_cpus": 0, "resources": on_this_node()},  # It reads this machine's files.
            max_constructor_retry_count=1,
            graceful_shutdown_timeout_s=_LINGER_S,
        )
        logging.getLogger("ray.serve").disabled = True
        try:
            serve.start(
                "EveryNode", {"host": host, "port": port}, logging_config={"enable_access_log": False}
            )
            yield _run(app)
        finally:
            # A cluster of our own ends all at once. This would first answer 404, which no client retries.
            if given_cluster():
                serve.shutdown()


def _run(app: Any) -> Any:
    from ray import serve

    try:
        return serve.run(app, name="maskfront")
    except RuntimeError as error:  # Serve keeps only the text of a replica's traceback.
        found = re.findall(r"maskfront\.errors\.UserError: (.*)", str(error))
        if found:
            raise UserError(found[-1]) from None
        raise


async def _call_replica(method: Any) -> Any:
    """Call the replica. Returns None while Serve is replacing one that has died."""
    from ray.exceptions import RayError
    from ray.serve.exceptions import RayServeException

    response = method.remote()
    with suppress(TimeoutError, RayError, RayServeException):
        async with asyncio.timeout(5):
            return await response
    response.cancel()
    return None
