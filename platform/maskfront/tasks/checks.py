"""A front is worth only as much as its scorer, so scorers are checked: once up front, and at every call."""

import math
from collections.abc import Awaitable, Callable, Sequence

from maskfront.errors import UserError
from maskfront.tasks.task import Item, Score, Scorer, Task

_SAMPLE = 32
_TOLERATED = 0.1
"""Public benchmarks hold a few wrong references. More than this share means that the setup is wrong."""


def checked_scores(task: Task, scorer: Scorer, items: Sequence[Item], outputs: Sequence[str]) -> list[Score]:
    scores = [{key: float(value) for key, value in one.items()} for one in scorer.score(items, outputs)]
    if len(scores) != len(items):
        raise UserError(f"the scorer of '{task.name}' gave {len(scores)} scores for {len(items)} outputs.")
    for score in scores:
        finite = all(math.isfinite(score.get(metric, math.nan)) for metric in (*task.metrics, *score))
        if not (finite and 0 <= score["quality"] <= 1):
            raise UserError(
                f"the scorer of '{task.name}' gave {score}. Make it give a finite value for each of "
                f"{', '.join(task.metrics)}, with quality between 0 and 1."
            )
    return list(scores)


async def check_scorer(
    task: Task,
    items: Sequence[Item],
    score: Callable[[Sequence[Item], Sequence[str]], Awaitable[list[Score]]],
) -> list[str]:
    """References must get full marks, and empty answers must not. Returns warnings about rare exceptions."""
    if task.compares_with_baseline:  # There are no references yet, and an empty one is allowed.
        return []
    sample = items[:_SAMPLE]
    ideal = [(item, output) for item in sample if (output := task.ideal_output(item)) is not None]
    of_ideal = await score([item for item, _ in ideal], [output for _, output in ideal]) if ideal else []
    of_empty = await score(sample, [""] * len(sample))
    faults = {
        "its own reference does not get full marks": [
            item for (item, _), marks in zip(ideal, of_ideal, strict=True) if marks["quality"] < 1 - 1e-9
        ],
        "an empty answer gets full marks": [
            item for item, marks in zip(sample, of_empty, strict=True) if marks["quality"] > 1 - 1e-9
        ],
    }
    notes = []
    for fault, faulty in faults.items():
        if faulty:
            first = faulty[0].place or repr(faulty[0].prompt)[:60]
            note = f"task '{task.name}': for {len(faulty)} of {len(sample)} items, {fault} (first: {first})."
            if len(faulty) > _TOLERATED * len(sample):
                raise UserError(f"{note} Fix the references, or the scorer's settings.")
            notes.append(note)
    return notes
