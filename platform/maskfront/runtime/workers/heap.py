"""Tunes the memory management of an actor that loads a model once and then runs it for good."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_MALLOC_OPTIONS = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}
"""M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD."""


@contextmanager
def frozen_heap() -> Iterator[None]:
    """Disable garbage collection while loading, then freeze the heap, so collections distort no timing."""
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
    """Stop glibc from returning freed memory to the system, or each pass would fault every page in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
