"""Early looks at the held-out items, which stop the test of a recipe that is not going to pass.

Only the last look can confirm, and it is the usual test of all the items. So however often a recipe is
looked at, stopping can only lower the chance of a false confirmation.
"""

import math
from dataclasses import replace

from scipy.special import ndtri

from .comparison import compare
from .confirmation import Finding, confirm
from .paired import weigh
from .scores import Scores, paired_differences

_SHARES = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4)
_LEAST_ITEMS = 24
_ALPHA = 0.05
_EARLY_ALPHA = 0.01 / len(_SHARES)
"""So all early looks together call a recipe on the margin worse at most 1% of the time."""
_LEAST_HOPE = 0.02


def looks(items: int) -> list[int]:
    """The numbers of items after which a recipe is looked at. The last is all of them."""
    return [*(int(share * items) for share in _SHARES if share * items >= _LEAST_ITEMS), items]


def finding_at(
    candidate: Scores, baseline: Scores, margin: float, items: int, finalists: int = 1
) -> Finding | None:
    """The verdict on the scores so far, or None if a test that was planned for `items` should go on.

    It ends early when the predictive chance that the last look confirms is under 2%.
    """
    differences = paired_differences(candidate, baseline)
    taken = differences.size
    if taken == items:
        (finding,) = confirm([candidate], baseline, margin)
        return replace(finding, better=finding.better and weigh(differences).p_value(0) < _ALPHA / finalists)
    spread = math.sqrt(differences.var() + 1 / taken)  # With one more disagreement than was seen.
    lead = differences.mean() + margin + ndtri(_ALPHA) * spread / math.sqrt(items)
    if lead > ndtri(_LEAST_HOPE) * spread * math.sqrt(1 / taken - 1 / items):
        return None
    return replace(untested(candidate, baseline, margin), reached=True)


def untested(candidate: Scores, baseline: Scores, margin: float) -> Finding:
    """The verdict on a recipe whose test was not run to its end, which is never `confirmed`."""
    comparison = replace(compare(candidate, baseline, margin), items_to_settle=None)
    is_worse = comparison.worse and compare(candidate, baseline, margin, _EARLY_ALPHA).worse
    return Finding("worse" if is_worse else "inconclusive", False, False, comparison)
