"""Ray Tune's side of a search. A trial is a light client: it waits for its figures, and reports them.

Its decoding starts as soon as it is proposed. So the pool never waits for one of Tune's workers to start or
to change trials, and can have more trials in its batches than Tune has workers, each of which costs seconds.
"""

import asyncio
import os
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any, ClassVar, Protocol

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from maskfront.runtime.calls import DEATHS, kill
from maskfront.runtime.cluster import on_this_node
from maskfront.runtime.signals import terminated
from maskfront.search.tune.queue import Desk as Desk
from maskfront.storage.scratch import scratch_folder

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


class TuneTrial(tune.Trainable):
    desk: ClassVar[Any]
    seat: ClassVar[tune.PlacementGroupFactory]

    @classmethod
    def default_resource_request(cls, config: Config) -> tune.PlacementGroupFactory:
        return cls.seat

    def step(self) -> Config:
        # A trial that raises loses its worker, and sets off the churn that the barrier prevents.
        try:
            figures = ray.get(self.desk.collect.remote(self.config["trial"]))
        except Exception as error:
            figures = {"status": "lost", "reason": str(error)}
        return {**figures, "done": True}

    def reset_config(self, new_config: Config) -> bool:
        return True


class Proposer(Protocol):
    def propose(self) -> Config | None:
        """The next trial's `trial` number and `recipe`, or None when the search is over."""

    def conclude(self, trial: int) -> None: ...


class _Searcher(tune.search.Searcher):
    def __init__(
        self, proposer: Proposer, start: Callable[[int], object], desk: Any, first_wave: int, at_once: int
    ) -> None:
        super().__init__()
        self._proposer, self._start, self._desk = proposer, start, desk
        self._first_wave, self._at_once = first_wave, at_once
        self._ahead: deque[Config] = deque()
        """Started, and not yet given to Tune."""
        self._numbers: dict[str, int] = {}
        self._proposals_left = _ROUND
        self.answered = self.lost = 0

    def set_search_properties(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        self._top_up()
        if self.lost or not self._ahead:
            self._desk.excuse.remote(max(0, self._first_wave - len(self._numbers)))
            return self.FINISHED
        config = self._ahead.popleft()
        self._numbers[trial_id] = config["trial"]
        return config

    def _top_up(self) -> None:
        room = self._at_once - len(self._ahead) - (len(self._numbers) - self.answered)
        for _ in range(0 if self.lost else min(room, self._proposals_left)):
            if (config := self._proposer.propose()) is None:
                self._proposals_left = 0
                return
            self._proposals_left -= 1
            self._ahead.append(config)
            self._start(config["trial"])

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

    def __init__(self, concurrency: int, at_once: int = 0) -> None:
        """`concurrency` is the number of Tune's workers. Up to `at_once` trials run, if that is more."""
        self._concurrency, self._at_once = concurrency, max(concurrency, at_once)
        self._scheduler = _Scheduler()
        self._start = Future[Callable[[int], object]]()
        self._desk: Any = ray.remote(Desk).options(num_cpus=0, resources=on_this_node()).remote(concurrency)

    async def serve(self, evaluate: Callable[[int], Awaitable[Mapping[str, Any]]]) -> None:
        """Run trials until cancelled, or until the desk dies. `evaluate` must not raise."""
        loop, proposed = asyncio.get_running_loop(), asyncio.Queue[int]()
        self._start.set_result(lambda trial: loop.call_soon_threadsafe(proposed.put_nowait, trial))

        async def answer(trial: int) -> None:
            await self._desk.answer.remote(trial, dict(await evaluate(trial)))

        try:
            async with asyncio.TaskGroup() as running:
                while True:
                    running.create_task(answer(await proposed.get()))
        except* DEATHS:
            pass  # The trials find the desk gone too, which ends the round.

    def run(self, proposer: Proposer) -> bool:
        """`serve` must be running on another thread. False if every trial of the round was lost."""
        os.environ.update(_TUNE_SETTINGS)
        searcher = _Searcher(proposer, self._start.result(), self._desk, self._concurrency, self._at_once)
        seat = tune.PlacementGroupFactory([on_this_node()])
        trainable = type(TuneTrial.__name__, (TuneTrial,), {"desk": self._desk, "seat": seat})
        with scratch_folder("tune") as scratch:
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
                run_config=tune.RunConfig(
                    name="trials",
                    storage_path=str(scratch),
                    verbose=0,
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
        return bool(searcher.answered or not searcher.lost)

    def close(self) -> None:
        kill(self._desk)
        self._scheduler.dismiss_workers()
