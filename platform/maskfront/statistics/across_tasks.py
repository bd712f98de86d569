"""Confirms recipes on several tasks at once, with the error controlled over the choice among them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from .scores import check_alpha

K = TypeVar("K", bound=Hashable)


def confirm_across_tasks(
    sequences: Sequence[Sequence[K]], p_values: Mapping[K, Sequence[float]], alpha: float = 0.05
) -> set[K]:
    """The recipes that are within the margin on every task. Any is wrong at most `alpha` of the time.

    A recipe must pass on each task, so its evidence is its largest p-value. Each sequence has an equal share
    of `alpha`, which goes to its first unconfirmed recipe. A recipe that heads several gets all their shares,
    and a sequence that is used up leaves its share to the others (sequential rejection, Goeman and Solari).

    Args:
        sequences: Recipes from safe to bold, chosen and ordered without the held-out items.
        p_values: A recipe's on each task. One that is missing is never confirmed.
    """
    check_alpha(alpha)
    confirmed: set[K] = set()
    while True:
        open_sequences = filter(None, ([key for key in one if key not in confirmed] for one in sequences))
        shares = Counter(one[0] for one in open_sequences)
        passed = {
            key
            for key, share in shares.items()
            if max(p_values.get(key, [1])) < alpha * share / shares.total()
        }
        if not passed:
            return confirmed
        confirmed |= passed
