"""Follow a running sweep: subclass `SweepCallback`, and pass it in `maskfront.sweep(callbacks=[...])`."""

from collections.abc import Sequence
from dataclasses import dataclass

from maskfront.records.rows import Trial

__all__ = ["SweepCallback", "SweepProgress", "Usage"]


@dataclass(frozen=True)
class SweepProgress:
    done: int
    total: int
    seconds_left: float | None
    front: Sequence[Trial]
    """The finalists so far, by the search items."""
    objectives: Sequence[str] = ()
    stopped: int = 0
    """Of those done, how many were stopped early."""


@dataclass(frozen=True)
class Usage:
    workers: int
    starting: int
    """Workers that wait for a node, or are loading the model."""
    decodes: int
    """In this run."""
    gpu_hours: float


class SweepCallback:
    """Does nothing by default. Its methods may be called from any thread of the driver."""

    def on_stage(self, text: str) -> None:
        """The sweep has moved on to something else."""

    def on_progress(self, text: str, done: int, total: int) -> None:
        """The present stage has got this far."""

    def on_search_progress(self, progress: SweepProgress) -> None:
        """The search has begun, or one of its trials has ended."""

    def on_usage(self, usage: Usage) -> None:
        """Called every few seconds."""

    def on_warning(self, text: str) -> None:
        """Something needs the user's attention."""
