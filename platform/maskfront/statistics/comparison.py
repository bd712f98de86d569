"""One recipe against the baseline, item by item."""

from dataclasses import dataclass

import numpy as np

from .intervals import Interval
from .paired import weigh
from .planning import items_to_settle
from .scores import Scores, check_alpha, check_margin, paired_differences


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
    check_alpha(alpha)
    differences = paired_differences(candidate, baseline)
    gain, loss = weigh(differences), weigh(-differences)
    p_value = gain.p_value(-margin)
    non_inferior = p_value < alpha
    worse = loss.p_value(margin) < alpha
    return Comparison(
        difference=float(differences.mean()),
        interval=Interval(gain.lower_limit(alpha), -loss.lower_limit(alpha)),
        p_value=p_value,
        non_inferior=non_inferior,
        worse=worse,
        better=gain.p_value(0.0) < alpha,
        wins=int(np.count_nonzero(differences > 0)),
        losses=int(np.count_nonzero(differences < 0)),
        items_to_settle=None if non_inferior or worse else items_to_settle(differences, margin, alpha),
    )
