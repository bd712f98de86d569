"""Reports a long wait for a node, and gives up on it rather than hang."""

import asyncio
import time
from collections.abc import Callable

from maskfront.config.workers import Workers
from maskfront.errors import UserError
from maskfront.runtime.ray_compat import autoscaler_is_launching
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.placement import WorkerResources

_POLL_S, _REPORT_S = 2, 20
_SHORT_WAIT_S, _LONG_WAIT_S = 30, 30 * 60
"""How long to go without a worker: if no node fits and none is being started, and otherwise."""


class CapacityMonitor:
    def __init__(self, resources: WorkerResources, workers: Workers, notify: Callable[[str], None]) -> None:
        self._resources, self._workers, self._notify = resources, workers, notify
        self._began = self._reported_at = self._polled_at = time.monotonic()
        self._placed = 0
        self._expects_node = self._has_warned = False
        """Whether a node that fits has been seen, or an autoscaler at work."""

    async def check(self, placed: int, pending: int) -> None:
        """Take the numbers of workers with and without a node. Raise once none has had one for too long."""
        now, least = time.monotonic(), max(1, self._workers.min)
        self._expects_node |= placed > 0
        if not pending or placed >= least or placed != self._placed:
            self._began = self._reported_at = now
            self._placed = placed
            return
        waited = now - self._began
        if placed:
            if waited > _SHORT_WAIT_S and not self._has_warned:
                self._has_warned = True
                self._notify(
                    f"Going on with {placed} of the {least} workers of `workers.min`; the others may yet come"
                )
            return
        if not self._expects_node and now - self._polled_at > _POLL_S:
            self._polled_at = now
            self._expects_node = await asyncio.to_thread(
                lambda: self._resources.capacity() > 0 or autoscaler_is_launching()
            )
        default_s = _LONG_WAIT_S if self._expects_node else _SHORT_WAIT_S
        if waited > (60 * (self._workers.wait_minutes or 0) or default_s):
            raise UserError(self._error_message(waited))
        if now - self._reported_at > _REPORT_S:
            self._reported_at = now
            self._notify(f"Waiting for a node with {self._resources} free ({waited:.0f} s so far)")

    def _error_message(self, waited: float) -> str:
        if self._expects_node:
            return (
                f"workers: no node had {self._resources} free for {waited:.0f} s. See `ray status`, and "
                "raise `workers.wait_minutes` or try later; the same command resumes."
            )
        return (
            f"workers: no node of the cluster has {self._resources} (in all it has "
            f"{placement.inventory()}), and in {waited:.0f} s no autoscaler began to start one. Change "
            "`workers.gpus` or `workers.accelerator`, or set `workers.wait_minutes` if such a node is coming."
        )
