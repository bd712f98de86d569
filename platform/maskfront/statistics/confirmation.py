"""A whole front against the baseline, with the error controlled over all of its points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from .comparison import Comparison, compare
from .paired import weigh
from .planning import items_to_settle
from .scores import Scores, check_margin, paired_differences


@dataclass(frozen=True)
class Finding:
    """The verdict on one point of a front."""

    verdict: Literal["confirmed", "worse", "inconclusive"]
    reached: bool
    """False once an earlier point has failed. Such a point is never confirmed, whatever its own test says."""
    better: bool
    """Confirmed, and better than the baseline with the error of such claims controlled over the front."""
    comparison: Comparison
    """The point's own test, which knows nothing of the others."""


def testing_order(candidates: Sequence[Scores], baseline: Scores, margin: float) -> list[int]:
    """Indices into `candidates`, the likeliest to be confirmed first. Give it search scores only."""
    check_margin(margin)
    differences = [paired_differences(scores, baseline) for scores in candidates]
    # Far from the margin p-values run into their limits, and the mean decides.
    doubts = [(round(weigh(each).p_value(-margin), 9), -each.mean()) for each in differences]
    return sorted(range(len(candidates)), key=doubts.__getitem__)


def confirm(
    candidates: Sequence[Scores], baseline: Scores, margin: float, alpha: float = 0.05
) -> list[Finding]:
    """Test held-out scores in the order given, and stop confirming at the first failure.

    To confirm any point that is beyond the margin, the sequence must pass the first such point. So each test
    spends the whole of `alpha` and the front still errs at most that often (Pareto Testing,
    arXiv:2210.07913), provided that the order was fixed without these scores.
    """
    differences = [paired_differences(scores, baseline) for scores in candidates]
    better = _holm([weigh(each).p_value(0.0) for each in differences], alpha)
    findings = []
    reached = True
    for index, scores in enumerate(candidates):
        comparison = compare(scores, baseline, margin, alpha)
        if reached and comparison.non_inferior:
            findings.append(Finding("confirmed", reached, index in better, comparison))
            continue
        if not reached:  # No number of items would confirm it while an earlier point fails.
            comparison = replace(comparison, items_to_settle=None)
        findings.append(Finding("worse" if comparison.worse else "inconclusive", reached, False, comparison))
        reached = False
    return findings


def confirm_each(
    candidates: Sequence[Scores], baseline: Scores, margin: float, alpha: float = 0.05
) -> list[Finding]:
    """Test every candidate, with Holm's correction, so that their order does not matter."""
    differences = [paired_differences(scores, baseline) for scores in candidates]
    comparisons = [compare(scores, baseline, margin, alpha) for scores in candidates]
    confirmed = _holm([comparison.p_value for comparison in comparisons], alpha)
    better = _holm([weigh(each).p_value(0.0) for each in differences], alpha)
    findings = []
    for index, comparison in enumerate(comparisons):
        if index in confirmed:
            findings.append(Finding("confirmed", True, index in better, comparison))
        elif comparison.worse:
            findings.append(Finding("worse", True, False, comparison))
        else:
            level = alpha / (len(candidates) - len(confirmed))
            needed = items_to_settle(differences[index], margin, level)
            findings.append(Finding("inconclusive", True, False, replace(comparison, items_to_settle=needed)))
    return findings


def _holm(p_values: Sequence[float], alpha: float) -> set[int]:
    """The hypotheses that Holm's step-down procedure rejects."""
    rejected: set[int] = set()
    for index in sorted(range(len(p_values)), key=p_values.__getitem__):
        if p_values[index] >= alpha / (len(p_values) - len(rejected)):
            break
        rejected.add(index)
    return rejected
