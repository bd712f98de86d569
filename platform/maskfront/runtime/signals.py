"""`ray job stop`, Kubernetes and Slurm send SIGTERM. It should end a sweep just as Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

terminated = threading.Event()
"""SIGTERM may have ended Ray's processes too, and a call to them would hang. Actors die with the driver."""


@contextmanager
def terminable() -> Iterator[None]:
    before = signal.getsignal(signal.SIGTERM)
    terminated.clear()
    try:
        interrupt_on_sigterm()
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def interrupt_on_sigterm() -> None:
    """Needed again once Ray has started, which installs a handler that exits without a word."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _interrupt)


def _interrupt(*_: object) -> None:
    terminated.set()
    raise KeyboardInterrupt
