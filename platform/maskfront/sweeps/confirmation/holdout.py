"""Tests one recipe on the held-out items, and decodes no more of them once it is not going to pass."""

from maskfront.evaluation.evaluator import Evaluator
from maskfront.evaluation.metrics import item_qualities
from maskfront.records.rows import Output, Trial
from maskfront.statistics import Finding
from maskfront.statistics.sequential import finding_at, looks, untested


async def run_until_settled(
    evaluator: Evaluator, trial: Trial, finalists: int = 1, is_reached: bool = True
) -> tuple[list[Output], Finding]:
    """Its outputs and its verdict. A finalist that the tests do not reach gets only the first look."""
    plan, holdout = evaluator.plan, evaluator.plan.items.holdout
    baseline = item_qualities(await evaluator.outputs.get(evaluator.baseline, "holdout", holdout))
    for size in looks(len(holdout)):
        outputs = await evaluator.outputs.get(trial, "holdout", holdout[:size])
        scores = item_qualities(outputs), baseline[:size]
        if not is_reached:
            return outputs, untested(*scores, plan.margin)
        if finding := finding_at(*scores, plan.margin, len(holdout), finalists):
            return outputs, finding
    raise AssertionError("the last look always gives a verdict")
