"""Ends a command cleanly on Ctrl-C, and on the SIGTERM of `ray job stop`, Kubernetes and Slurm."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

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


@contextmanager
def on_first_interrupt(*actions: Callable[[], object]) -> Iterator[None]:
    """Let the first Ctrl-C call `actions` and interrupt only after the block. A second interrupts at once."""
    usual, received = signal.default_int_handler, []
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) != usual:
        yield
        return

    def defer(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        received.append(True)
        for action in actions:
            action()

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if received:
        raise KeyboardInterrupt


@contextmanager
def handling_stop_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Give SIGINT, SIGTERM and SIGHUP to `handler`. A SIGHUP that is ignored, as under nohup, stays so."""
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, *hangup):
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _interrupt(*_: object) -> None:
    terminated.set()
    raise KeyboardInterrupt
