"""Chooses each finalist's `speculate` by timing. Guesses cannot change an output, so no trial has any."""

from itertools import pairwise

import numpy as np

from maskfront.evaluation.evaluator import Evaluator
from maskfront.methods import MASKING, Recipe
from maskfront.sweeps.planning.plan import Plan

_USUAL = (0, 1, 3, 7)
_FEWEST_ITEMS, _MOST_ITEMS = 4, 6
_LEAST_SAVING = 0.05
"""A smaller one is within the noise of a few timings."""


def guesses_to_try(plan: Plan) -> tuple[int, ...]:
    """In rising order. Empty where fixed recipes are compared, which run as they were given."""
    if not plan.space:
        return ()
    can_gain = plan.model.info.paradigm in MASKING and not plan.spec.target and plan.edition > 1
    return plan.space.guesses or (_USUAL if can_gain and len(plan.timed) >= _FEWEST_ITEMS else (0,))


async def choose_guesses(evaluator: Evaluator, recipe: Recipe) -> int:
    """Move on to more guesses for as long as they are clearly faster than the last."""
    tried = guesses_to_try(evaluator.plan)
    for fewer, more in pairwise(tried):
        seconds = []
        for case in evaluator.plan.timed[:_MOST_ITEMS]:
            requests = [evaluator.outputs.request(recipe.speculating(count), case) for count in (fewer, more)]
            timed = await evaluator.backend.measure(requests, warm_for=(recipe.key, more))
            seconds.append([taken for taken, _ in timed])
        before, after = np.transpose(seconds)
        # Both must agree, so that neither one pause nor one lucky item decides.
        if max(after.sum() / before.sum(), np.median(after / before)) > 1 - _LEAST_SAVING:
            return fewer
    return tried[-1]
