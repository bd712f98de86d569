"""Tracks what the workers cost over all runs of a folder, and keeps `sweep.json` up to date meanwhile."""

import asyncio
from contextlib import suppress
from itertools import count

from maskfront.callbacks import SweepCallback, Usage
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.front import WorkerUsage

_INTERVAL_S = 5
"""The most that a driver which is killed leaves uncounted."""


class UsageTracker:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._manifest = evaluator, evaluator.manifest
        self._earlier = [
            worker.model_copy(update={"ended": worker.ended or "lost"}) for worker in self._manifest.shifts
        ]

    def update(self) -> Usage:
        """Bring the manifest's workers and best trial up to date."""
        usage, best = self._evaluator.backend.usage(), self._evaluator.archive.best()
        workers = [WorkerUsage(**worker) for worker in usage.workers]
        self._manifest.shifts = self._earlier + workers
        self._manifest.best_trial = best.trial if best else None
        decodes = sum(worker.decodes for worker in workers)
        return Usage(usage.ready, usage.starting, decodes, self._manifest.gpu_hours)

    async def run(self, callback: SweepCallback) -> None:
        """Write the manifest at each interval, and within a second of a new stage or best trial."""
        written = None
        for second in count(1):
            await asyncio.sleep(1)
            usage, is_due = self.update(), second % _INTERVAL_S == 0
            if is_due:
                callback.on_usage(usage)
            if is_due or written != (self._manifest.stage, self._manifest.best_trial):
                written = self._manifest.stage, self._manifest.best_trial
                with suppress(OSError):  # The next chunk's write ends the sweep, if the trouble lasts.
                    self._evaluator.plan.folder.write_manifest(self._manifest)
