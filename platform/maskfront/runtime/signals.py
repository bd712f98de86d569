"""`ray job stop`, Kubernetes and Slurm send SIGTERM. It should end a sweep just as Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def terminable() -> Iterator[None]:
    before = signal.getsignal(signal.SIGTERM)
    try:
        interrupt_on_sigterm()
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def interrupt_on_sigterm() -> None:
    """Needed again once Ray has started, which installs a handler that exits without a word."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
