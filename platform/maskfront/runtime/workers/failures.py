"""What goes wrong in an actor, as values that can be sent to the driver: failures and warnings."""

import logging
import queue
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

from maskfront.engine.request import Request

logger = logging.getLogger(__name__)

Kind = Literal["recipe", "out_of_memory", "device", "timeout"]
_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)
"""Warnings that say nothing about a result, and so do not belong in its record."""
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
_WARNINGS_PER_LINE = 5
"""A rule may put a number in its warning, and so give another at every step."""


@dataclass(frozen=True)
class Failure:
    """Why a decode failed. It stands in for the exception, which may not survive pickling."""

    kind: Kind
    """After `device` or `timeout`, the worker can run nothing else and must be replaced."""
    message: str
    traceback: str = ""
    recipe_key: str | None = None
    """Of the recipe that timed out, if the worker could tell."""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls(
            _kind(error), f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
        )

    def is_caused_by(self, requests: Iterable[Request]) -> bool:
        return any(request.recipe.key == self.recipe_key for request in requests)

    def log(self, where: object) -> None:
        logger.error("Failure of kind %s in %s: %s\n%s", self.kind, where, self.message, self.traceback)


def _kind(error: BaseException) -> Kind:
    torch = sys.modules.get("torch")
    if isinstance(error, MemoryError) or (torch and isinstance(error, torch.OutOfMemoryError)):
        return "out_of_memory"
    if torch and isinstance(error, torch.AcceleratorError):
        return "device"
    if type(error) is RuntimeError:  # torch has no types for the errors of cuBLAS, MPS and the CPU allocator.
        if any(words in str(error) for words in _OUT_OF_MEMORY):
            return "out_of_memory"
        if str(error).startswith("CUDA error"):
            return "device"
    return "recipe"


class WarningBuffer:
    """Collects this process's warnings from now on. Nobody reads an actor's stderr."""

    def __init__(self) -> None:
        self._texts = queue.SimpleQueue[str]()
        self._counts = Counter[tuple[str, int]]()
        warnings.showwarning = self._add

    def take(self, wait_s: float = 0) -> list[str]:
        """Return the new warnings, after waiting up to `wait_s` for the first."""
        texts: list[str] = []
        with suppress(queue.Empty):
            while True:
                texts.append(self._texts.get(timeout=0 if texts else wait_s))
        return texts

    def _add(self, message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any) -> None:
        if issubclass(category, _FOR_DEVELOPERS):
            return
        self._counts[filename, lineno] += 1
        if self._counts[filename, lineno] <= _WARNINGS_PER_LINE:
            self._texts.put(str(message))


def once_each(on_warning: Callable[[str], None]) -> Callable[[str], None]:
    """Wrap a callback so that it gets each text once, however many actors send it."""
    seen: set[str] = set()

    def warn(text: str) -> None:
        if text not in seen:
            seen.add(text)
            on_warning(text)

    return warn
