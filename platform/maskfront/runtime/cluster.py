"""Joins the cluster that the user gave, or starts one that listens on loopback and calls nobody."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
import ray._private.node
import ray._private.ray_constants

from maskfront.errors import UserError
from maskfront.offline import given_cluster

_OBJECT_STORE_BYTES = 256 << 20
"""Only prompts, outputs and fitted parts pass through it."""
_HEAD = "node:__internal_head__"
_NOT_STARTED = ("start_api_server", "start_monitor", "start_log_monitor")
"""Besides the API server: the autoscaler, which has no node to add, and what forwards logs to the driver."""


@contextmanager
def cluster() -> Iterator[None]:
    """A Ray connection for the length of the block. One that the caller made is used and left open."""
    if ray.is_initialized():
        yield
        return
    try:
        if address := given_cluster():
            _join(address)
        else:
            _start_local()
        yield
    finally:
        ray.shutdown()


def _join(address: str) -> None:
    if address.startswith(("http://", "https://", "ray://")):
        raise UserError(
            f"RAY_ADDRESS={address} is for submitting from outside the cluster. Use `ray job submit -- "
            "maskfront ...`, or run on a node with RAY_ADDRESS=auto or the head's HOST:PORT."
        )
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise UserError(
            f"no Ray cluster answers at '{address}'. Start it, or unset RAY_ADDRESS to run on this machine."
        ) from error


def _start_local() -> None:
    os.environ.setdefault("RAY_enable_worker_prestart", "0")  # Idle workers cost seconds and are never used.
    # Even without a dashboard, Ray's API server asks three cloud metadata addresses where it runs, before it
    # reads the opt-out. Nothing here needs that process. The constant is read when Ray is imported, which a
    # caller may have done before us.
    skipped: dict[str, Any] = dict.fromkeys(_NOT_STARTED, lambda *args, **kwargs: None)
    with patch.multiple(ray._private.node.Node, **skipped):
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def on_this_node() -> dict[str, float]:
    """A resource request that only the driver's node can meet, and that takes nothing from real work."""
    here = ray.get_runtime_context().get_node_id()
    on_head = any(node["NodeID"] == here and _HEAD in node["Resources"] for node in ray.nodes())
    # The nodes of a rehearsal all have the same address.
    return {_HEAD if on_head else f"node:{ray.util.get_node_ip_address()}": 0.001}
