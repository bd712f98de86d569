"""Every use of Ray's private parts. Each goes through `private`, which fails if Ray no longer has it."""

import json
import math
import os
import pkgutil
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray

from maskfront.errors import UserError

HEAD_RESOURCE = "node:__internal_head__"
_DASHBOARD_MODULES = "EventHead,JobHead,NodeHead,ReportHead,ServeHead,StateHead"
"""Leaves out `UsageStatsHead`, which calls cloud metadata addresses even when statistics are off."""


def private(name: str) -> Any:
    """Import `module:attribute`."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Ray {ray.__version__} has no `{name}`, which maskfront needs. "
            "Install the version of Ray that maskfront's requirements.lock names."
        ) from error


def _patch(name: str, value: Any) -> Any:
    private(name)
    return patch(name.replace(":", "."), value)


def _skip(*arguments: Any, **named: Any) -> None:
    pass


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Discard what compiled code writes to standard error."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def quiet_token() -> Any:
    """A context in which `ray.init` makes the user's first authentication token without announcing it."""
    name = "ray._private.worker:ensure_token_if_auth_enabled"
    return _patch(name, _without_stderr()(private(name)))


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make `ray.init` listen on loopback, and start no API server, autoscaler or log forwarder.

    Even without a dashboard, the API server calls three cloud metadata addresses before it reads the opt-out.
    """
    # Ray reads the matching variable when it is imported, which a caller may have done before us.
    _patch("ray._private.ray_constants:ENABLE_RAY_CLUSTER", False).start()
    with ExitStack() as stack:
        stack.enter_context(_patch("ray._private.node:Node.start_api_server", _skip))
        stack.enter_context(_patch("ray._private.node:Node.start_monitor", _skip))
        stack.enter_context(_patch("ray._private.node:Node.start_log_monitor", _skip))
        yield


def keep_serve_grpc_on_loopback() -> None:
    """Bind this replica's gRPC port to loopback. Serve opens it on every interface, whatever the settings."""
    name = "ray.serve._private.replica:add_port_to_grpc_server"
    add_port = private(name)
    _patch(name, lambda server, address: add_port(server, "127.0.0.1:0")).start()


def reuse_serve_address() -> None:
    """Make this replica listen with `SO_REUSEADDR`, or its closed connections hold the port for a minute.

    Serve sets that only together with `SO_REUSEPORT`, under which two servers would share a port.
    """
    name = "ray.serve._private.replica:start_asgi_http_server"
    start = private(name)

    def start_reusing(*arguments: Any, **named: Any) -> Any:
        return start(*arguments, **named | {"enable_so_reuseport": True})

    def reuse_address(listener: socket.socket) -> None:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)

    _patch(name, start_reusing).start()
    _patch("ray.serve._private.http_util:set_socket_reuse_port", reuse_address).start()


def started_ray() -> bool:
    """Whether this process started the cluster's head."""
    node = private("ray._private.worker:_global_node")
    return bool(node and private("ray._private.node:Node.is_head")(node))


def autoscaler_is_launching() -> bool:
    """Whether an autoscaler is starting a node, or trying to. Its two versions report in different places."""
    key = private("ray._private.ray_constants:DEBUG_AUTOSCALING_STATUS")
    status = private("ray.experimental.internal_kv:_internal_kv_get")(key)
    v1 = json.loads(status or "{}").get("autoscaler_report", {})
    attempts = (v1.get("node_availability_summary") or {}).get("node_availabilities", {})
    if v1.get("pending_nodes") or v1.get("pending_launches"):
        return True
    if not all(attempt["is_available"] for attempt in attempts.values()):
        return True
    v2 = private("ray.autoscaler.v2.sdk:get_cluster_status")(ray.get_runtime_context().gcs_address)
    return bool(v2.pending_nodes or v2.pending_launches or v2.failed_launches)


def scheduler_clock(scheduler: object) -> tuple[str | None, float]:
    """The `time_attr` and `max_t` of one of Tune's schedulers, where it has them."""
    known = getattr(scheduler, "__dict__", {})
    return known.get("_time_attr"), known.get("_max_t") or known.get("_max_t_attr") or math.inf


def tune_managed_by(manager: object) -> Any:
    """A context in which Tune gets its trials' resources from `manager`. A `Tuner` has no such option."""
    return _patch("ray.tune.execution.tune_controller:PlacementGroupResourceManager", lambda: manager)


def start_head(options: Sequence[str]) -> None:
    """Run `ray start --head` in this process, without usage statistics or Ray Client's server."""
    name = "ray._private.services:start_ray_process"
    start_process, dashboard = private(name), private("ray._private.ray_constants:PROCESS_TYPE_DASHBOARD")

    def with_fewer_modules(command: list[str], kind: str, *more: Any, **named: Any) -> Any:
        modules = [f"--modules-to-load={_DASHBOARD_MODULES}"] if kind == dashboard else []
        return start_process([*command, *modules], kind, *more, **named)

    with _patch(name, with_fewer_modules), _patch("ray._private.node:Node.start_ray_client_server", _skip):
        private("ray.scripts.scripts:start")(["--head", *options], standalone_mode=False)


def local_node_provider() -> type:
    """Ray's provider of nodes on one machine, changed to give each its own copy of a job's working folder.

    They would share one, which each new node deletes and unpacks again under the running driver.
    """
    name = "ray.autoscaler._private.fake_multi_node.node_provider:FakeMultiNodeProvider"
    method = "_create_node_with_resources_and_labels"
    create_node = private(f"{name}.{method}")

    def with_own_folder(self: Any, *arguments: Any) -> None:
        folder = f"runtime_resources_{uuid.uuid4().hex[:8]}"
        with self.lock, _patch("ray._private.ray_constants:DEFAULT_RUNTIME_ENV_DIR_NAME", folder):
            create_node(self, *arguments)

    return type("Nodes", (private(name),), {method: with_own_folder})
