"""Which parameters mattered, by Optuna's PED-ANOVA (arXiv:2304.10255).

It asks how far a parameter's values among the best trials depart from its values among all. It fits no
model and draws nothing at random, and it weighs a method's parameter only by the trials that have it.
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from maskfront.records.report.objectives import Objective
from maskfront.records.report.recipes import parameters
from maskfront.records.rows import Trial

FEWEST_TRIALS, ROUGH_BELOW = 20, 60
FEWEST_USES = 15
"""A parameter that fewer trials have is left out. With a limit of 6, one of no effect often came first."""
_BEST_SHARE, _SHOWN, _MOST_CHOICES = 0.25, 8, 4


def importances(trials: Sequence[Trial], goals: Sequence[Objective]) -> dict[Objective, dict[str, float]]:
    """For each objective that varied, the leading parameters and their shares. Empty with few trials."""
    if len(trials) < FEWEST_TRIALS:
        return {}
    unused = {"guidance": "none", "steering": "none", "suffix": "none"}
    settings = [{**unused, **parameters(json.loads(trial.recipe))} for trial in trials]
    domains = _domains(settings)
    found = {}
    for goal in goals:
        losses = [goal.sign * goal.of_trial(trial) for trial in trials]
        if domains and len(set(losses)) > 1:
            found[goal] = dict(list(_shares(settings, domains, losses).items())[:_SHOWN])
    return found


def _domains(settings: Sequence[dict[str, Any]]) -> dict[str, BaseDistribution]:
    uses = defaultdict(list)
    for setting in settings:
        for name, value in setting.items():
            uses[name].append(value)
    domains: dict[str, BaseDistribution] = {}
    for name, values in uses.items():
        choices = sorted(set(map(repr, values)))
        if len(values) < FEWEST_USES or len(choices) == 1:
            continue
        numeric = all(type(value) in (int, float) and abs(value) < float("inf") for value in values)
        if numeric and len(choices) > _MOST_CHOICES:
            domains[name] = FloatDistribution(min(values), max(values))
        else:
            domains[name] = CategoricalDistribution(choices)
    return domains


def _shares(
    settings: Sequence[dict[str, Any]], domains: dict[str, BaseDistribution], losses: Sequence[float]
) -> dict[str, float]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        for setting, loss in zip(settings, losses, strict=True):
            own = {name: domain for name, domain in domains.items() if name in setting}
            params = {
                name: setting[name] if isinstance(domain, FloatDistribution) else repr(setting[name])
                for name, domain in own.items()
            }
            study.add_trial(optuna.trial.create_trial(params=params, distributions=own, value=loss))
        with warnings.catch_warnings(action="ignore"):  # Of small samples, which the page itself points out.
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
            return optuna.importance.get_param_importances(study, evaluator=evaluator, params=list(domains))
    finally:
        optuna.logging.set_verbosity(verbosity)
