"""Keeps MLflow up to date from a thread, so that a slow or absent server holds nothing up."""

import contextlib
import sys
import threading
from collections.abc import Callable, Sequence

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.tracking.client import describe
from maskfront.tracking.sync import MlflowSync
from maskfront.tracking.sync_process import SyncError, SyncProcess

_FIRST_RETRY_S, _LAST_RETRY_S = 2.0, 60.0
_TIMEOUT_S = 60.0
"""The longest wait for MLflow's next answer."""


class SyncThread:
    """Syncs a folder in the background, and retries with backoff. Failures go to `warn`."""

    def __init__(self, folder: SweepFolder, manifest: Manifest, warn: Callable[[str], None]) -> None:
        # A caller that uses MLflow itself has paid for the import, and may have set it up in this process.
        self._syncer = (MlflowSync if "mlflow" in sys.modules else SyncProcess)(folder, manifest)
        self._warn = warn
        self._changed = threading.Condition()
        self._request: tuple[Sequence[Trial], Front | None] | None = None
        self._busy = self._retrying = self._closed = False
        self._failure: str | None = None
        """Why the latest attempt failed, if it did."""
        self._failed_at = -1
        """The syncer's progress at that failure. Until it grows, MLflow is down."""
        self._warm = threading.Event()
        # A daemon, since a call to a server that hangs must not keep the process from ending.
        threading.Thread(target=self._run, name="mlflow", daemon=True).start()

    def wait_until_warm(self) -> None:
        """Wait until MLflow is loaded, which happens while Ray starts and would distort a timing."""
        self._warm.wait(_TIMEOUT_S)

    def update(self, trials: Sequence[Trial]) -> None:
        """Request a sync, and return at once. It is retried until it succeeds."""
        self._submit(trials, None)

    def wait(self) -> None:
        """Wait until MLflow has caught up, unless it is down. Retries then pause until the next request."""
        self._wait_for(lambda: self._idle() or self._failed_at == self._syncer.progress)
        with self._changed:
            self._request, self._retrying = None, False

    def finish(self, trials: Sequence[Trial], front: Front) -> None:
        """Sync the finished sweep, and wait for that."""
        self._submit(trials, front)
        failure = self._failure if self._wait_for(self._idle) else "it does not answer"
        if failure:
            self._warn(f"MLflow is not up to date ({failure}). Run the same command again to catch it up.")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self.wait_until_warm()  # Or a store that the user chose might be left half migrated.
        if isinstance(self._syncer, SyncProcess):
            self._syncer.close()

    def _submit(self, trials: Sequence[Trial], front: Front | None) -> None:
        with self._changed:
            self._request, self._retrying = (trials, front), front is None
            self._changed.notify_all()

    def _idle(self) -> bool:
        return not (self._request or self._busy)

    def _wait_for(self, condition: Callable[[], bool]) -> bool:
        """Wait for a condition. False if MLflow makes no progress for a whole timeout."""
        with self._changed:
            while True:
                progress = self._syncer.progress
                if self._changed.wait_for(condition, _TIMEOUT_S):
                    return True
                if progress == self._syncer.progress:
                    return False

    def _run(self) -> None:
        with contextlib.suppress(Exception):  # The first sync meets it again, and reports it.
            self._syncer.warm_up()
        self._warm.set()
        delay = 0.0
        while request := self._next(delay):
            failure = None
            try:
                self._syncer.sync(*request)
            except Exception as error:
                failure = str(error) if isinstance(error, SyncError) else describe(error)
            if failure and not (self._failure or request[1] or self._closed):
                self._warn(f"MLflow is not up to date ({failure}). The sweep goes on.")
            delay = min(max(2 * delay, _FIRST_RETRY_S), _LAST_RETRY_S) if failure else 0.0
            with self._changed:
                self._busy, self._failure = False, failure
                self._failed_at = self._syncer.progress if failure else -1
                self._request = self._request or (request if failure and self._retrying else None)
                self._changed.notify_all()

    def _next(self, delay: float) -> tuple[Sequence[Trial], Front | None] | None:
        """Take the next request after a delay, which the end of the sweep cuts short. None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._request and self._request[1]), delay)
            self._changed.wait_for(lambda: self._closed or self._request)
            request, self._request, self._busy = self._request, None, not self._closed
            return None if self._closed else request
