"""Keeps the MLflow mirror up to date from a thread, so that a slow or absent server holds nothing up."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.records.tracking import Mirror, describe

_RETRY_S = 60


class Mirroring:
    def __init__(self, folder: SweepFolder, manifest: Manifest, warn: Callable[[str], None]) -> None:
        self._mirror, self._warn = Mirror(folder, manifest), warn
        self._thread = ThreadPoolExecutor(1, "mlflow")
        self._latest: Future[None] | None = None
        self._failed_at: float | None = None

    def update(self, trials: Sequence[Trial]) -> None:
        resting = self._failed_at is not None and time.monotonic() - self._failed_at < _RETRY_S
        if not resting and (self._latest is None or self._latest.done()):
            self._latest = self._thread.submit(self._sync, list(trials), None)

    def wait(self) -> None:
        if self._latest:
            wait([self._latest], _RETRY_S)

    def finish(self, trials: Sequence[Trial], front: Front) -> None:
        self._thread.submit(self._sync, trials, front).result()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _sync(self, trials: Sequence[Trial], front: Front | None) -> None:
        try:
            self._mirror.sync(trials, front)
        except Exception as error:
            if self._failed_at is None or front:
                mend = "Run the same command again to catch it up" if front else "The sweep goes on"
                self._warn(f"MLflow is not up to date ({describe(error)}). {mend}.")
            self._failed_at = time.monotonic()
