"""Joins the cluster that the user gave, or starts one that listens on loopback and calls nobody."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import ray

from maskfront.errors import UserError
from maskfront.offline import given_cluster
from maskfront.runtime.ray_compat import HEAD_RESOURCE, loopback_only, quiet_token

_OBJECT_STORE_BYTES = 256 << 20
"""Only prompts, outputs and fitted parts pass through it."""


@contextmanager
def cluster() -> Iterator[None]:
    """Connect to Ray for the length of the block. The caller's own connection is used and left open."""
    if ray.is_initialized():
        yield
        return
    try:
        address = given_cluster()
        if address:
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
    with loopback_only(), quiet_token():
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
    on_head = any(node["NodeID"] == here and HEAD_RESOURCE in node["Resources"] for node in ray.nodes())
    # The nodes of a rehearsal all have the same address.
    return {HEAD_RESOURCE if on_head else f"node:{ray.util.get_node_ip_address()}": 0.001}
