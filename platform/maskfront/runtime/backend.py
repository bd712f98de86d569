"""What a sweep needs from the models and the scorer. `Pool` and `ScorerPool` provide it on Ray."""

from collections.abc import AsyncGenerator, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from maskfront.engine.request import Decoded, Request, Work
from maskfront.engine.traffic import Latencies, Traffic
from maskfront.fitting import Fitter
from maskfront.methods import Part
from maskfront.tasks import Item, Score

CHUNK = 64
"""The most decodes in one call to a worker."""
Finished = list[tuple[int, Decoded]]
"""Results that arrived together, each with the index of its request."""


class HardwareChanged(Exception):
    """No worker is left of the kind that took the timings so far, so they must all be taken again."""


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker reports once it has loaded the model."""

    identity: str
    hardware: str
    device: str
    dtype: str


@dataclass(frozen=True)
class BackendUsage:
    ready: int
    starting: int
    """Workers that wait for a node, or are loading the model."""
    peak: int
    """The most that were ready at one time."""
    gpu_s_per_decode: float
    gpus_per_worker: float
    workers: Sequence[Mapping[str, Any]]
    """The fields of `WorkerUsage`, for every worker that has had a node."""


class Backend(Protocol):
    """Runs requests on a loaded model. A failure of the recipe raises `DecodeError`; lost workers do not."""

    @property
    def max_workers(self) -> int: ...

    @property
    def summary(self) -> str:
        """The workers in a few words, such as "up to 4 workers with 1 GPU"."""

    async def describe(self) -> WorkerInfo:
        """Wait for a worker, and describe the one that will take the timings."""

    def decode(self, requests: Sequence[Request], chunk: int = CHUNK) -> AsyncGenerator[Finished, None]:
        """Yield each request's result exactly once, as they finish. Closing it withdraws the rest."""

    async def measure(
        self, requests: Sequence[Request], warm_for: Hashable = None
    ) -> list[tuple[float, int]]:
        """The seconds and answer tokens of each request, run alone.

        A worker that has not seen this `warm_for` runs them twice, and the second run counts.
        """

    async def measure_under_load(
        self, requests: Sequence[Request], traffic: Traffic, warm_for: Hashable = None
    ) -> Latencies:
        """The latencies of traffic that takes these requests in turn, on one worker."""

    async def calibrate(
        self, prompts: Sequence[Sequence[int]], length: int, concurrency: int
    ) -> list[tuple[Work, float]]:
        """Samples of counted work with their seconds, for the cost model."""

    async def replay(self, request: Request) -> list[list[int]]:
        """The generated positions after each step."""

    async def fit(
        self,
        fitter: Fitter,
        setting: Mapping[str, Any],
        on_progress: Callable[[str, int, int], None],
        key: str | None = None,
    ) -> Part:
        """Fit a part. The same `key` resumes an interrupted fit."""

    def usage(self) -> BackendUsage: ...

    def close(self) -> None: ...


class Scorers(Protocol):
    """Runs a task's scorer."""

    async def score(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]: ...

    async def score_once(self, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
        """As `score`, but it may reuse the score of an equal output."""

    async def rank(self, item: Item, outputs: Sequence[str]) -> Sequence[float] | None: ...

    async def notes(self) -> list[str]: ...
