"""A user's sampler, scheduler and callback, which a spec names as `module:attr`."""

import optuna
from ray.tune.schedulers import ASHAScheduler


class CountingSampler(optuna.samplers.NSGAIISampler):
    told = 0

    def __init__(self):
        super().__init__(seed=0)

    def after_trial(self, *arguments):
        CountingSampler.told += 1
        super().after_trial(*arguments)


def asha():
    """It prefers the worst, so it would stop the baseline if it could."""
    return ASHAScheduler("items", "quality", "min", max_t=49, grace_period=16, reduction_factor=4)
