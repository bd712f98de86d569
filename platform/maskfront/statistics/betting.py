"""Evidence that may be looked at after every item: the wealth of a gambler who bets against the hypothesis.

The hypothesis is that the gains of a finite set of items sum to at most 0. The items come in a random order,
and each bet is fair or worse if the hypothesis holds. So by Ville's inequality the wealth ever reaches 1/a
with a chance of at most a. The approach, with its gain from sampling without replacement, is that of
Waudby-Smith and Ramdas (arXiv:2010.09686).
"""

import numpy as np

from .scores import Floats

_STAKES = np.array([0.3, 0.6, 0.9])
"""The share of its wealth that each of three equal purses loses on the worst possible item."""


def log_wealth(gains: Floats, worst: Floats, population: int) -> Floats:
    """After the items along the last axis of `gains`. No item of the population gains less than `worst`."""
    before = np.cumsum(gains, -1) - gains
    expected = -before / (population - np.arange(gains.shape[-1]))
    # With no room left the hypothesis is refuted outright, whatever the other items hold.
    room = np.maximum(expected - worst[..., None], 1e-9)
    returns = np.maximum((gains - expected) / room, -1)
    purses = np.log1p(np.multiply.outer(_STAKES, returns)).sum(-1)
    return np.logaddexp.reduce(purses) - np.log(len(_STAKES))
