"""Keeps the garbage collector off what an actor loads once and holds for good."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def settling_in() -> Iterator[None]:
    """Otherwise it walks all of torch, again and again during the import, and later within a timing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.collect()  # A cycle left by the loading may hold weights.
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()
