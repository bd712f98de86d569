"""Picks each method's best trial, and says what its search took, for `aim: methods`."""

from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.front import MethodSearch
from maskfront.records.rows import Trial


def best_trials(evaluator: Evaluator) -> dict[str, Trial]:
    """By the search items alone. A method whose trials all failed has none."""
    found = {}
    for name, screen in evaluator.method_screens.items():
        complete = [one for one in _trials_of(evaluator, name) if one.status == "complete"]
        eligible = [one for one in complete if evaluator.archive.is_eligible(one)]
        best = evaluator.trials.get(screen.best)
        if best and best.status == "complete":
            found[name] = best
        elif eligible:  # Each breaks a constraint, or the best has failed since.
            found[name] = max(eligible, key=lambda trial: trial.figures["quality"])
    return found


def method_searches(evaluator: Evaluator) -> list[MethodSearch]:
    best, searches = best_trials(evaluator), []
    for name in evaluator.plan.methods:
        own = [one for one in _trials_of(evaluator, name) if one is not evaluator.baseline]
        number = best[name].trial if name in best else None
        searches.append(
            MethodSearch(name=name, trials=len(own), decodes=evaluator.plan.decodes_of(own), best=number)
        )
    return searches


def _trials_of(evaluator: Evaluator, name: str) -> list[Trial]:
    return [trial for trial in evaluator.trials if trial.method == name]
