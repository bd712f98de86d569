"""Keeps loaded workers between sweeps, so that a model is loaded once for all of them."""

from collections.abc import Hashable
from typing import Any

from maskfront.engine.request import Work
from maskfront.runtime.calls import kill


class KeptWorkers:
    """A `WorkerGroup` takes these actors before it asks Ray for new ones, and hands its own back."""

    def __init__(self) -> None:
        self.actors: list[Any] = []
        self.dtype: str | None = None
        self.calibrations: dict[Hashable, list[tuple[Work, float]]] = {}
        self._key: object = None

    def keep_only(self, key: object, dtype: str | None) -> None:
        """Stop the workers unless they were loaded under this key, and in `dtype` if one is given."""
        if key != self._key or dtype not in (None, self.dtype):
            self.close()
        self._key = key

    def close(self) -> None:
        while self.actors:
            kill(self.actors.pop())
        self.calibrations.clear()
