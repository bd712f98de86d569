"""What running a recipe again gives, wherever it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from maskfront.verify.protocol import Texts


class RunFailed(Exception):
    """The model or the server failed, so nothing is confirmed. No input was wrong, so the status is 1."""


@dataclass(frozen=True)
class Run:
    texts: Texts
    passes: float | None
    """The mean for a decode. Other servers than maskfront's do not report it."""


Prepared = Callable[[], Run]
"""A run whose inputs have been checked."""
