"""The choice of test for paired differences."""

import numpy as np

from .discordant import MAX_ITEMS, PassFailSample
from .evidence import Evidence
from .gaffke import BoundedSample
from .scores import Floats


def weigh(differences: Floats) -> Evidence:
    """The evidence that the mean difference is high. Negate the differences to ask whether it is low."""
    wins, losses = int(np.sum(differences == 1)), int(np.sum(differences == -1))
    if wins + losses == np.count_nonzero(differences) and differences.size <= MAX_ITEMS:
        return PassFailSample.of(differences.size, wins, losses)
    return BoundedSample.of(differences, worst=-1.0)
