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
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from maskfront.runtime.calls import DEATHS, kill
from maskfront.runtime.cluster import on_this_node
from maskfront.runtime.signals import terminated

_BARRIER_S = 300
_ROUND = 1000
"""Tune keeps every trial that it has run, so a long search is several experiments of this many."""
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
        self.answered = self.lost = 0

    def set_search_properties(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        is_over = self.lost or len(self._numbers) == _ROUND
        if is_over or (config := self._proposer.propose()) is None:
            self._desk.excuse.remote(max(0, self._first_wave - len(self._numbers)))
            return self.FINISHED
        self._numbers[trial_id] = config["trial"]
        return config

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if error or not result or result.get("status") == "lost":
            self.lost += 1
        else:
            self.answered += 1
        self._proposer.conclude(self._numbers[trial_id])

    def save(self, checkpoint_path: str) -> None:
        """Nothing: a search resumes from the sweep folder, which unlike Tune's snapshots loses no trial."""

    def restore(self, checkpoint_path: str) -> None:
        """Nothing, as `save`."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher with the experiment's state.


class _Scheduler(FIFOScheduler):
    _controller: Any = None

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._controller = tune_controller._tune_controller

    def dismiss_workers(self) -> None:
        """After Ctrl-C Tune leaves them behind, which matters where Ray outlives the sweep."""
        if self._controller and not terminated.is_set():
            self._controller._actor_manager.cleanup()

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Tune's own goes through every trial there has been, twice, at each of its steps."""
        return next(
            (trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING), None
        )


class Trials:
    """One round of Tune. It ends early if a trial's worker or the desk dies, and the next starts afresh."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._scheduler = _Scheduler()
        self._desk: Any = ray.remote(Desk).options(num_cpus=0, resources=on_this_node()).remote(concurrency)

    async def serve(self, evaluate: Callable[[int], Awaitable[Mapping[str, Any]]]) -> None:
        """Answer trials until cancelled, or until the desk dies. `evaluate` must not raise."""

        async def answer(trial: int) -> None:
            await self._desk.answer.remote(trial, dict(await evaluate(trial)))

        try:
            async with asyncio.TaskGroup() as running:
                while True:
                    running.create_task(answer((await self._desk.next_submission.remote())["trial"]))
        except* DEATHS:
            pass  # The trials find the desk gone too, which ends the round.

    def run(self, proposer: Proposer) -> bool:
        """`serve` must be running on another thread. False if every trial of the round was lost."""
        os.environ.update(_TUNE_SETTINGS)
        desk = self._desk
        searcher = _Searcher(proposer, desk, self._concurrency)
        trainable = tune.with_resources(
            lambda config: _trial({**config, "desk": desk}), tune.PlacementGroupFactory([on_this_node()])
        )
        with tempfile.TemporaryDirectory(prefix="maskfront-tune-", ignore_cleanup_errors=True) as scratch:
            tune.Tuner(
                trainable,
                tune_config=tune.TuneConfig(
                    search_alg=searcher,
                    scheduler=self._scheduler,
                    num_samples=-1,
                    max_concurrent_trials=self._concurrency,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(name="trials", storage_path=scratch, verbose=0),
            ).fit()
        return bool(searcher.answered or not searcher.lost)

    def close(self) -> None:
        kill(self._desk)
        self._scheduler.dismiss_workers()
