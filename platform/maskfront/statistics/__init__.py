"""The statistics of the verdict: intervals, paired tests against the baseline, and holdout sizes.

Scores are per item and lie in 0..1. `docs/statistics.md` gives the guarantees and their limits.
"""

from .betting import log_wealth
from .comparison import Comparison, compare
from .confirmation import Finding, confirm, confirm_each, testing_order
from .intervals import Interval, latency_interval, mean_interval
from .pass_at_k import pass_at_k
from .planning import certifiable_margin, items_needed

__all__ = [
    "Comparison",
    "Finding",
    "Interval",
    "certifiable_margin",
    "compare",
    "confirm",
    "confirm_each",
    "items_needed",
    "latency_interval",
    "log_wealth",
    "mean_interval",
    "pass_at_k",
    "testing_order",
]
