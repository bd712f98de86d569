"""The one-sided test on paired differences, from which every verdict follows."""

import numpy as np

from . import gaffke
from .scores import Floats


def p_value(differences: Floats, bound: float) -> float:
    """The p-value of "the mean difference is at most `bound`"."""
    return float(gaffke.p_value(*np.unique(differences, return_counts=True), bound, worst=-1.0))


def lower_limit(differences: Floats, alpha: float) -> float:
    """The highest bound on the mean difference that the test rejects at level `alpha`."""
    return gaffke.lower_limit(differences, alpha, worst=-1.0)
