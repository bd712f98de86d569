"""Search with a Tuner of your own on maskfront's workers, and confirm what it finds on held-out items.

python examples/own_tuner.py runs/own-tuner
"""

import sys

from ray import tune
from ray.tune.schedulers import ASHAScheduler

import maskfront

SPEC = {
    "model": "tiny",
    "task": "puzzles",
    "items": {"search": 48, "holdout": 100, "timing": 4},
    "baseline": {"length": 16},
    "margin": 0.1,
}

with maskfront.open_sweep(SPEC, sys.argv[1]) as sweep:
    grid = tune.Tuner(
        sweep.trainable,
        param_space={"rule": {"name": "threshold", "tau": tune.grid_search([0.99, 0.95, 0.8, 0.5])}},
        tune_config=tune.TuneConfig(
            metric="quality",
            mode="max",
            scheduler=ASHAScheduler(time_attr="items", grace_period=16, max_t=48, reduction_factor=2),
            max_concurrent_trials=2,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=sweep.tune_path, verbose=0),
    ).fit()
    front = sweep.confirm()

print(grid.get_dataframe()[["config/rule/tau", "items", "quality", "latency_est_s"]])
print(front.advice)
