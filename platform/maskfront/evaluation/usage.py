"""Counts what the workers cost, over all runs of a folder, and keeps that on record as the sweep goes."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from maskfront.callbacks import SweepCallback, Usage
from maskfront.records.front import WorkerUsage
from maskfront.records.manifest import Manifest
from maskfront.runtime.pool import Pool

if TYPE_CHECKING:
    from maskfront.sweeps.plan import Plan

_INTERVAL_S = 5
"""The most that a driver which is killed leaves uncounted."""


class UsageTracker:
    def __init__(self, plan: "Plan", manifest: Manifest, pool: Pool) -> None:
        self._plan, self._manifest, self._pool = plan, manifest, pool
        self._earlier = [one.model_copy(update={"ended": one.ended or "lost"}) for one in manifest.shifts]

    def read(self) -> Usage:
        """It brings the manifest up to date too."""
        shifts, group = [WorkerUsage(**shift) for shift in self._pool.usage().workers], self._pool.group
        self._manifest.shifts = self._earlier + shifts
        return Usage(
            workers=len(group.ready),
            coming=len(group.members) - len(group.ready),
            decodes=sum(shift.decodes for shift in shifts),
            gpu_hours=self._manifest.gpu_hours,
        )

    async def run(self, callback: SweepCallback) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_S)
            callback.usage(self.read())
            with suppress(OSError):  # The next chunk's write ends the sweep, if the trouble lasts.
                self._plan.folder.write_manifest(self._manifest)

    def close(self) -> None:
        self._pool.close()
        self.read()
        self._plan.folder.write_manifest(self._manifest)
