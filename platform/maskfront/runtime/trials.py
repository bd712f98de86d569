"""Ray Tune's side of a search. A trial is a light client: it hands in its recipe and waits for the figures.

The coordinator lives in the driver, where an actor cannot call it, so trials reach it through a `Desk`.
"""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

import ray
from ray import tune

from maskfront.runtime.cluster import on_this_node

_BARRIER_S = 60
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # The sweep folder is the record.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when told to be silent.
}
Config = dict[str, Any]


class Desk:
    """Also the barrier that Tune needs at the start.

    If a trial ends while another's worker is still starting, Tune discards that worker and starts a new one,
    over and over. So no trial gets its reply until all of the first wave have arrived.
    """

    def __init__(self, first_wave: int) -> None:
        self._absent = first_wave
        self._all_here = asyncio.Event()
        self._submissions: asyncio.Queue[Config] = asyncio.Queue()
        self._replies: dict[int, asyncio.Future[Config]] = {}

    async def submit(self, config: Config) -> Config:
        self._replies[config["trial"]] = asyncio.get_running_loop().create_future()
        self._submissions.put_nowait(config)
        await self.excuse(1)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._all_here.wait(), _BARRIER_S)
        self._all_here.set()
        figures = await self._replies[config["trial"]]
        del self._replies[config["trial"]]
        return figures

    async def excuse(self, trials: int) -> None:
        self._absent -= trials
        if self._absent <= 0:
            self._all_here.set()

    async def next_submission(self) -> Config:
        return await self._submissions.get()

    async def answer(self, trial: int, figures: Config) -> None:
        self._replies[trial].set_result(figures)


def _trial(config: Config) -> None:
    # A trial that raises loses its worker, and sets off the churn that the barrier prevents.
    try:
        figures = ray.get(config.pop("desk").submit.remote(config))
    except Exception as error:
        figures = {"status": "lost", "reason": str(error)}
    tune.report(figures)


class Proposer(Protocol):
    def propose(self) -> Config | None:
        """The next trial's `trial` number and `recipe`, or None when the search is over."""

    def conclude(self, trial: int) -> None: ...


class _Searcher(tune.search.Searcher):
    def __init__(self, proposer: Proposer, desk: Any, first_wave: int) -> None:
        super().__init__()
        self._proposer, self._desk, self._first_wave = proposer, desk, first_wave
        self._numbers: dict[str, int] = {}

    def set_search_properties(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        if (config := self._proposer.propose()) is None:
            self._desk.excuse.remote(max(0, self._first_wave - len(self._numbers)))
            return self.FINISHED
        self._numbers[trial_id] = config["trial"]
        return config

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._proposer.conclude(self._numbers[trial_id])

    def save(self, checkpoint_path: str) -> None:
        """Nothing: a search resumes from the sweep folder, which unlike Tune's snapshots loses no trial."""

    def restore(self, checkpoint_path: str) -> None:
        """Nothing, as `save`."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher with the experiment's state.


class Trials:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._desk: Any = ray.remote(Desk).options(num_cpus=0, resources=on_this_node()).remote(concurrency)

    async def serve(self, evaluate: Callable[[int], Awaitable[Mapping[str, Any]]]) -> None:
        """Answer trials until cancelled. `evaluate` must not raise."""

        async def answer(trial: int) -> None:
            await self._desk.answer.remote(trial, dict(await evaluate(trial)))

        async with asyncio.TaskGroup() as running:
            while True:
                running.create_task(answer((await self._desk.next_submission.remote())["trial"]))

    def run(self, proposer: Proposer) -> None:
        """Run Tune until the proposer has no more. `serve` must be running on another thread."""
        os.environ.update(_TUNE_SETTINGS)
        desk = self._desk
        trainable = tune.with_resources(
            lambda config: _trial({**config, "desk": desk}), tune.PlacementGroupFactory([on_this_node()])
        )
        with tempfile.TemporaryDirectory(prefix="maskfront-tune-", ignore_cleanup_errors=True) as scratch:
            tune.Tuner(
                trainable,
                tune_config=tune.TuneConfig(
                    search_alg=_Searcher(proposer, desk, self._concurrency),
                    num_samples=-1,
                    max_concurrent_trials=self._concurrency,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(name="trials", storage_path=scratch, verbose=0),
            ).fit()

    def close(self) -> None:
        ray.kill(self._desk)
