"""How a running sweep tells whoever is watching."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from maskfront.records.rows import Trial


@dataclass(frozen=True)
class SweepProgress:
    done: int
    total: int
    seconds_left: float | None
    front: Sequence[Trial]
    objectives: Sequence[str] = ()
    stopped: int = 0
    """Of those done, how many lost a race."""


@dataclass(frozen=True)
class Usage:
    workers: int
    coming: int
    """Waiting for a node, or loading the model."""
    decodes: int
    """In this run."""
    gpu_hours: float


class SweepCallback:
    """Silent but for warnings. Its methods may be called from any thread."""

    def stage(self, text: str) -> None:
        """The sweep has moved on to something else."""

    def progress(self, text: str, done: int, total: int) -> None:
        """How far the present stage has got."""

    def standing(self, standing: SweepProgress) -> None:
        """A trial has finished."""

    def usage(self, usage: Usage) -> None:
        """Called every few seconds."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)
