"""How a running sweep tells whoever is watching."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from maskfront.records.rows import Trial


@dataclass(frozen=True)
class Standing:
    done: int
    total: int
    seconds_left: float | None
    front: Sequence[Trial]


class Observer:
    """Silent but for warnings. Its methods may be called from any thread."""

    def stage(self, text: str) -> None:
        """The sweep has moved on to something else."""

    def progress(self, text: str, done: int, total: int) -> None:
        """How far the present stage has got."""

    def standing(self, standing: Standing) -> None:
        """A trial has finished."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)
