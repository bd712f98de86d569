"""Keeps the MLflow mirror up to date from a thread, so that a slow or absent server holds nothing up."""

import contextlib
import sys
import threading
from collections.abc import Callable, Sequence

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.tracking.sync import MlflowSync, describe
from maskfront.tracking.sync_process import Relayed, SyncProcess

_FIRST_RETRY_S, _LAST_RETRY_S = 2.0, 60.0
_SILENCE_S = 60.0
"""Nobody waits longer than this for MLflow's next answer."""


class SyncThread:
    def __init__(self, folder: SweepFolder, manifest: Manifest, warn: Callable[[str], None]) -> None:
        # A caller that uses MLflow itself has paid for the import, and may have set it up in this process.
        self._mirror = (MlflowSync if "mlflow" in sys.modules else SyncProcess)(folder, manifest)
        self._warn = warn
        self._changed = threading.Condition()
        self._wanted: tuple[Sequence[Trial], Front | None] | None = None
        self._busy = self._retrying = self._closed = False
        self._failure: str | None = None
        """Of the latest attempt."""
        self._failed_at = -1
        """The mirror's progress then. While it stands there, MLflow is down."""
        self._warm = threading.Event()
        # A daemon, since a call to a server that hangs must not keep the process from ending.
        threading.Thread(target=self._follow, name="mlflow", daemon=True).start()

    def wait_until_warm(self) -> None:
        """The thread first loads MLflow, while the sweep waits for Ray. A timing must come after that."""
        self._warm.wait(_SILENCE_S)

    def update(self, trials: Sequence[Trial]) -> None:
        """Returns at once. If MLflow is down, it is tried again until it has caught up."""
        self._want(trials, None)

    def wait(self) -> None:
        """Until MLflow has caught up, unless it is down. No attempt then starts until the next call."""
        self._wait_for(lambda: self._idle() or self._failed_at == self._mirror.progress)
        with self._changed:
            self._wanted, self._retrying = None, False

    def finish(self, trials: Sequence[Trial], front: Front) -> None:
        self._want(trials, front)
        if failure := self._failure if self._wait_for(self._idle) else "it does not answer":
            self._warn(f"MLflow is not up to date ({failure}). Run the same command again to catch it up.")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self.wait_until_warm()  # Or a store that the user chose might be left half migrated.
        if isinstance(self._mirror, SyncProcess):
            self._mirror.close()

    def _want(self, trials: Sequence[Trial], front: Front | None) -> None:
        with self._changed:
            self._wanted, self._retrying = (trials, front), front is None
            self._changed.notify_all()

    def _idle(self) -> bool:
        return not (self._wanted or self._busy)

    def _wait_for(self, condition: Callable[[], bool]) -> bool:
        with self._changed:
            progress = None
            while progress != (progress := self._mirror.progress):
                if self._changed.wait_for(condition, _SILENCE_S):
                    return True
        return False

    def _follow(self) -> None:
        with contextlib.suppress(Exception):  # The first sync meets it again, and reports it.
            self._mirror.warm_up()
        self._warm.set()
        rest = 0.0
        while wanted := self._next(rest):
            failure = None
            try:
                self._mirror.sync(*wanted)
            except Exception as error:
                failure = str(error) if isinstance(error, Relayed) else describe(error)
            if failure and not (self._failure or wanted[1] or self._closed):
                self._warn(f"MLflow is not up to date ({failure}). The sweep goes on.")
            rest = min(max(2 * rest, _FIRST_RETRY_S), _LAST_RETRY_S) if failure else 0.0
            with self._changed:
                self._busy, self._failure = False, failure
                self._failed_at = self._mirror.progress if failure else -1
                self._wanted = self._wanted or (wanted if failure and self._retrying else None)
                self._changed.notify_all()

    def _next(self, rest: float) -> tuple[Sequence[Trial], Front | None] | None:
        """After a rest, which the end of the sweep cuts short. None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._wanted and self._wanted[1]), rest)
            self._changed.wait_for(lambda: self._closed or self._wanted)
            wanted, self._wanted, self._busy = self._wanted, None, not self._closed
            return None if self._closed else wanted
