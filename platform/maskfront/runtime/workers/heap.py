"""The memory of an actor that loads a model once and then runs it for good."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_MALLOC_OPTIONS = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}
"""M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD."""


@contextmanager
def settling_in() -> Iterator[None]:
    """Or the collector would walk all of torch, again and again in its import, and later within a timing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.collect()  # A cycle left by the loading may hold weights.
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()


def keep_freed_memory() -> None:
    """glibc gives a pass's activations back to the system, and the next pass faults every page in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
