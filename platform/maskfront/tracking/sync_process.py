"""A `MlflowSync` in a process of its own.

On SQLite, MLflow's client is its whole store, and takes as much of an interpreter for a trial as all the rest
of the driver. The process ends when its input does, and so dies with the driver.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front
from maskfront.records.manifest import Manifest
from maskfront.records.rows import Trial
from maskfront.tracking.sync import MlflowSync, describe


class SyncProcess:
    """The calls of a `MlflowSync`, for one thread. `close` may come from another."""

    def __init__(self, folder: SweepFolder, manifest: Manifest) -> None:
        self._subject = folder.path, manifest
        self._process: subprocess.Popen[bytes] | None = None
        self._settled = self.progress = 0

    def warm_up(self) -> None:
        self._ask(None)

    def sync(self, trials: Sequence[Trial], front: Front | None = None) -> None:
        first, self._settled = 0 if front else self._settled, 0
        self._settled = self._ask((first, trials[first:], front))

    def close(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()

    def _ask(self, order: Any) -> int:
        process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            _send(process.stdin, (self._subject, dict(os.environ), order))
            while (answer := pickle.load(process.stdout)) is None:
                self.progress += 1
        except (OSError, EOFError, pickle.UnpicklingError):
            self._process = None
            with suppress(OSError), process:
                process.kill()
            raise Relayed("the process that writes to it has died") from None
        if isinstance(answer, str):
            raise Relayed(answer)
        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the driver.
        )


class Relayed(Exception):
    """A failure in the other process, as it was described there."""


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    """Answers each order with None for progress, and then with the settled trials' count or the failure."""
    answers, orders = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # What a library prints is no answer.

    def listen() -> None:
        try:
            while True:
                orders.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    mirror, trials = None, list[Trial]()
    while True:
        (path, manifest), variables, order = orders.get()
        os.environ.update(variables)  # MLflow reads them at every call, as it would in the driver.
        mirror = mirror or MlflowSync(SweepFolder(path), manifest, lambda: _send(answers, None))
        try:
            if order:
                first, newer, front = order
                trials[first:] = newer
                mirror.sync(trials, front)
            else:
                mirror.warm_up()
            _send(answers, mirror.settled)
        except Exception as error:
            _send(answers, describe(error))


if __name__ == "__main__":
    _serve()
