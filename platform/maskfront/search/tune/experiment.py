"""Runs a search as Tune experiments, with as many trials at once as keep the workers busy."""

import gc
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import psutil
from ray import tune
from ray.tune.schedulers import TrialScheduler
from ray.tune.stopper import CombinedStopper

from maskfront.runtime.ray_compat import tune_managed_by
from maskfront.runtime.signals import on_first_interrupt
from maskfront.search.tune.callbacks import BarrierCallback
from maskfront.search.tune.kept import KeepingManager, KeptTrialActors
from maskfront.search.tune.searcher import RecipeSearcher
from maskfront.search.tune.service import EvaluationService
from maskfront.search.tune.stoppers import BudgetStopper, FailureStopper

_TRIALS_PER_EXPERIMENT = 1000
"""Tune keeps every trial that it has run, so a long search is several experiments."""
_FRUITLESS_EXPERIMENTS = 3
_BATCH = 32
"""With fewer decodes, of which the memo serves many, a worker's matrix products are too small to be quick."""
_TRIALS_FOR_BATCHES = 8
"""The most that run just to fill batches (on GPUs, for each): nothing is learnt from a running trial."""
_TRIALS_PER_CORE = 16
"""A trial's process takes seconds of a core to start, and the workers wait for the last of the first wave."""
_TRIAL_BYTES = 150 << 20
"""The memory of a running trial's process."""
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # The sweep folder is the record.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # A failed trial reports none.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when told to be silent.
}


def concurrent_trials(workers: int, items: int, rung: int, has_gpus: bool) -> int:
    """One trial for each worker and a spare, or more where each has too few items out to fill a batch.

    `rung` is the items of a trial's first step. On GPUs, enough trials run for those to fill the batches.
    """
    wanted = max(workers + 1, min(_TRIALS_FOR_BATCHES, math.ceil(_BATCH * workers / items)))
    if has_gpus and rung < items:
        wanted = max(wanted, workers * min(_TRIALS_FOR_BATCHES, math.ceil(2 * _BATCH / rung)))
    wanted = min(wanted, max(workers + 1, _TRIALS_PER_CORE * (os.cpu_count() or 1)))
    return max(2, min(wanted, psutil.virtual_memory().available // 2 // _TRIAL_BYTES))


def run_search(
    start_service: Callable[[], EvaluationService],
    searcher: RecipeSearcher,
    scheduler: TrialScheduler,
    failures: FailureStopper,
    callbacks: Sequence[tune.Callback],
    concurrency: int,
    storage: Path,
    kept: KeptTrialActors | None = None,
) -> None:
    """Run experiments until the searcher has no more work. One that loses a trial is followed by another."""
    fruitless = 0
    while not failures.stop_all() and searcher.has_work:
        finished, searcher.has_lost_a_trial = searcher.finished, False
        with closing(start_service()) as service, _quiet_tune():
            tuner = tune.Tuner(
                service.trainable(),
                tune_config=tune.TuneConfig(
                    search_alg=searcher,
                    scheduler=scheduler,
                    num_samples=_TRIALS_PER_EXPERIMENT,
                    max_concurrent_trials=concurrency,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=str(storage),
                    stop=CombinedStopper(failures, BudgetStopper(searcher.budget)),
                    callbacks=[BarrierCallback(service.queue), *callbacks],
                    verbose=0,
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            )
            # Stopped in this way, Tune removes its actors, which matters where Ray outlives the sweep.
            with (
                on_first_interrupt(failures.interrupted.set, service.close),
                tune_managed_by(KeepingManager(kept, service.queue)) if kept else nullcontext(),
            ):
                tuner.fit()
        del tuner
        gc.collect()  # Tune's trials are in reference cycles, and would stay well into the next experiment.
        fruitless = fruitless + 1 if searcher.has_lost_a_trial and searcher.finished == finished else 0
        if fruitless == _FRUITLESS_EXPERIMENTS:
            raise RuntimeError(
                "Tune's actors on the driver's node keep dying. Check its memory, and Ray's logs."
            )


@contextmanager
def _quiet_tune() -> Iterator[None]:
    """Apply our settings. Without its loggers, Tune would warn that it finds no metrics for each trial."""
    analysis = logging.getLogger("ray.tune.analysis.experiment_analysis")
    with patch.dict(os.environ, _SETTINGS), patch.object(analysis, "disabled", True):
        yield
