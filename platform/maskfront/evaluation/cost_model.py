"""Latency in the search is estimated: counted work, priced by a short calibration on a worker.

Wall time in a shared batch would measure the neighbours, and a memo hit would look free.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from maskfront.engine.request import Work

Prices = Mapping[str, float]
"""Seconds for each unit of each kind of work."""
_PRICED = ("reads", "passes", "rows", "pairs", "watched_pairs", "head_rows", "signal_rows")


def fit_prices(samples: Sequence[tuple[Work, float]]) -> dict[str, float]:
    """The non-negative prices with the least relative error on timed work."""
    from scipy.optimize import nnls

    seconds = np.array([taken for _, taken in samples])
    amounts = np.array([[getattr(work, kind) for kind in _PRICED] for work, _ in samples]) / seconds[:, None]
    share = 1 - np.array([work.rule_s for work, _ in samples]) / seconds
    scale = np.maximum(amounts.max(0), 1)
    return dict(zip(_PRICED, (nnls(amounts / scale, share)[0] / scale).tolist(), strict=True))


def estimate(works: Sequence[Work], prices: Prices) -> np.ndarray:
    """Seconds for each of one recipe's decodes. The rule's own time is taken at its median rate a step."""
    steps = np.array([max(work.steps, 1) for work in works])
    rule_s = steps * np.median([work.rule_s for work in works] / steps)
    return rule_s + [sum(price * getattr(work, kind) for kind, price in prices.items()) for work in works]
