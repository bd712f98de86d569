"""One recipe against the baseline, item by item."""

from dataclasses import dataclass

import numpy as np

from . import paired
from .intervals import Interval
from .planning import items_to_reject
from .scores import Floats, Scores, check_between, check_margin, paired_differences


@dataclass(frozen=True)
class Comparison:
    """What the same items say about a candidate and the baseline. Each claim is a test at level alpha."""

    difference: float
    """The candidate's mean score minus the baseline's."""
    interval: Interval
    """The differences that neither one-sided test rejects: a 90% interval when alpha is 0.05."""
    p_value: float
    """Of the hypothesis that the candidate is worse by the margin or more."""
    non_inferior: bool
    """The interval lies above minus the margin."""
    worse: bool
    """The interval lies below minus the margin."""
    better: bool
    """The interval lies above zero."""
    wins: int
    losses: int
    items_to_settle: int | None
    """The size of a fresh holdout that gives a verdict with 80% power, if these items are typical.

    None if there is a verdict already, or if the difference sits on the margin, where no size gives one.
    """


def compare(candidate: Scores, baseline: Scores, margin: float, alpha: float = 0.05) -> Comparison:
    """Test whether `candidate` is at most `margin` worse than `baseline`, scored on the same items."""
    check_margin(margin)
    check_between("alpha", alpha, 0, 0.5)
    differences = paired_differences(candidate, baseline)
    p_value = paired.p_value(differences, -margin)
    non_inferior = p_value < alpha
    worse = paired.p_value(-differences, margin) < alpha
    return Comparison(
        difference=float(differences.mean()),
        interval=Interval(paired.lower_limit(differences, alpha), -paired.lower_limit(-differences, alpha)),
        p_value=p_value,
        non_inferior=non_inferior,
        worse=worse,
        better=paired.p_value(differences, 0.0) < alpha,
        wins=int(np.count_nonzero(differences > 0)),
        losses=int(np.count_nonzero(differences < 0)),
        items_to_settle=None if non_inferior or worse else items_to_settle(differences, margin, alpha),
    )


def items_to_settle(differences: Floats, margin: float, alpha: float) -> int | None:
    """The size at which more differences like these fall clear of the margin, on the side they lean to."""
    mean, spread = float(differences.mean()), float(differences.std())
    if abs(mean + margin) < 1e-6:
        return None
    side = 1 if mean > -margin else -1
    return items_to_reject(side * mean, spread, -side * margin, alpha)
