"""Drives a `RecipeStudy` as the searcher does, with results that a test makes up."""

from maskfront.records.rows import Trial
from maskfront.search.samplers import SpaceSampler
from maskfront.search.study import RecipeStudy


class Driver:
    def __init__(self, plan, sampler, storage=None):
        if isinstance(sampler, str):
            sampler = SpaceSampler(sampler, plan.space, plan.model.info, seed=0)
        self.study = RecipeStudy(plan.spec, plan.space, plan.model.info, sampler, storage)
        self.trials = []

    def ask(self):
        return self.study.ask(lambda recipe: all(recipe.key != trial.recipe for trial in self.trials))

    def tell(self, recipe, quality, latency, status="complete", **outcome):
        figures = {"quality": quality, "latency_est_s": latency}
        trial = Trial(len(self.trials), recipe.key, "search", status, figures=figures, **outcome)
        self.trials.append(trial)
        self.study.start(trial)
        self.study.tell(trial)
        return trial
