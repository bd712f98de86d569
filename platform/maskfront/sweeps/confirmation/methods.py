"""Picks each method's best trial, and says what its search took, for `aim: methods`."""

from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.front import MethodSearch
from maskfront.records.rows import Trial


def best_trials(evaluator: Evaluator) -> dict[str, Trial]:
    """By the search items alone. A method whose trials all failed has none."""
    found = {}
    for name, screen in evaluator.method_screens.items():
        complete = [one for one in evaluator.trials if one.method == name and one.status == "complete"]
        eligible = [one for one in complete if evaluator.archive.is_eligible(one)]
        if best := evaluator.trials.get(screen.best):
            found[name] = best
        elif eligible:  # Each breaks a constraint.
            found[name] = max(eligible, key=lambda trial: trial.figures["quality"])
    return found


def method_searches(evaluator: Evaluator) -> list[MethodSearch]:
    plan, best = evaluator.plan, {name: trial.trial for name, trial in best_trials(evaluator).items()}
    return [
        MethodSearch(name=name, trials=len(own), decodes=plan.decodes_of(own), best=best.get(name))
        for name, own in plan.trials_by_method(evaluator.trials).items()
    ]
