"""While Ray has no seat for a worker: say so now and then, and give up rather than hang."""

import asyncio
import time
from collections.abc import Callable

from maskfront.config.workers import Workers
from maskfront.errors import UserError
from maskfront.runtime.workers import placement
from maskfront.runtime.workers.placement import WorkerResources

_LOOK_S, _NOTE_S = 2, 20
_HOPELESS_S, _PATIENCE_S = 30, 30 * 60
"""How long to go without a worker: if no node fits and none is being started, and otherwise."""


class Wait:
    def __init__(self, seat: WorkerResources, workers: Workers) -> None:
        self._seat, self._workers = seat, workers
        self._began = self._noted_at = self._looked_at = time.monotonic()
        self._seated = 0
        self._has_hope = self._has_warned = False
        """Whether a node that fits has been seen, or an autoscaler at work."""

    async def mind(self, seated: int, asked: int, tell: Callable[[str], None]) -> None:
        """`asked` are the requests that Ray has not yet granted. Raises once there has been none too long."""
        now, least = time.monotonic(), max(1, self._workers.min)
        self._has_hope |= seated > 0
        if not asked or seated >= least or seated != self._seated:
            self._began = self._noted_at = now
            self._seated = seated
            return
        waited = now - self._began
        if seated:
            if waited > _HOPELESS_S and not self._has_warned:
                self._has_warned = True
                tell(
                    f"Going on with {seated} of the {least} workers of `workers.min`; the others may yet come"
                )
            return
        if not self._has_hope and now - self._looked_at > _LOOK_S:
            self._looked_at = now
            self._has_hope = await asyncio.to_thread(
                lambda: self._seat.room() > 0 or placement.is_launching()
            )
        usual = _PATIENCE_S if self._has_hope else _HOPELESS_S
        if waited > (60 * (self._workers.wait_minutes or 0) or usual):
            raise UserError(self._refusal(waited))
        if now - self._noted_at > _NOTE_S:
            self._noted_at = now
            tell(f"Waiting for a node with {self._seat} free ({waited:.0f} s so far)")

    def _refusal(self, waited: float) -> str:
        if self._has_hope:
            return (
                f"workers: no node had {self._seat} free for {waited:.0f} s. See `ray status`, and raise "
                "`workers.wait_minutes` or try later; the same command resumes."
            )
        return (
            f"workers: no node of the cluster has {self._seat} (in all it has {placement.inventory()}), and "
            f"in {waited:.0f} s no autoscaler began to start one. Change `workers.gpus` or "
            "`workers.accelerator`, or set `workers.wait_minutes` if such a node is on its way."
        )
