"""Runs an `MlflowSync` in a child process.

On SQLite, MLflow's client is its whole store, and takes as much CPU for a trial as all the rest of the
driver. The child exits when its input closes, and so never outlives the driver.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.tracking.client import describe
from maskfront.tracking.sync import MlflowSync

_Request = tuple[int, Sequence[Trial], Front | None] | None
"""How many trials the child already has, those that follow, and the front. None asks it to warm up."""


class SyncError(Exception):
    """A failure in the child process, as it was described there."""


class SyncProcess:
    """Offers the calls of an `MlflowSync` to one thread. `close` may come from another."""

    def __init__(self, folder: SweepFolder, manifest: Manifest) -> None:
        self._sweep = folder.path, folder.location, manifest
        self._process: subprocess.Popen[bytes] | None = None
        self._synced: list[int] = []
        self.progress = 0

    def warm_up(self) -> None:
        self._call(None)

    def sync(self, trials: Sequence[Trial], front: Front | None = None) -> None:
        trials, synced, self._synced = list(trials), self._synced, []
        numbers = [trial.trial for trial in trials]
        known = len(synced) if front is None and numbers[: len(synced)] == synced else 0
        self._synced = numbers[: self._call((known, trials[known:], front))]

    def close(self) -> None:
        process = self._process
        if process:
            process.kill()
            process.wait()

    def _call(self, request: _Request) -> int:
        process = self._process = self._process or _start()
        assert process.stdin
        assert process.stdout
        try:
            _send(process.stdin, (self._sweep, dict(os.environ), request))
            while (reply := pickle.load(process.stdout)) is None:
                self.progress += 1
        except (OSError, EOFError, pickle.UnpicklingError):
            self._process = None
            with suppress(OSError), process:
                process.kill()
            raise SyncError("the process that writes to it has died") from None
        if isinstance(reply, str):
            raise SyncError(reply)
        return reply


def _start() -> subprocess.Popen[bytes]:
    """Start the child. Ctrl-C and SIGTERM are for the driver, though `ray job stop` signals every child."""
    with _sigterm_blocked():
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Block SIGTERM in this thread. A child inherits that, and so is safe before it could set a handler."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    """Answer each request with None for progress, and then with the count of synced trials or the failure."""
    replies, requests = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # What a library prints must not be read as a reply.

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    syncer, trials = None, list[Trial]()
    while True:
        (path, location, manifest), variables, request = requests.get()
        os.environ.update(variables)  # MLflow reads them at every call, as it would in the driver.
        syncer = syncer or MlflowSync(SweepFolder(path), manifest, lambda: _send(replies, None), location)
        try:
            if request:
                known, newer, front = request
                trials[known:] = newer
                syncer.sync(trials, front)
            else:
                syncer.warm_up()
            _send(replies, len(syncer.synced))
        except Exception as error:
            _send(replies, describe(error))


if __name__ == "__main__":
    _serve()
