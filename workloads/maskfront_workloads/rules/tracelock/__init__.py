"""TRACELOCK (arXiv:2605.24697): a trained controller says which proposals already are their final token.

`rule` decodes, and `fitter` runs the three stages of a fit: `traces` are decoded, kept on disk as `examples`,
and used for `training`. Both compute `features` and feed them to the `network`.
"""

from maskfront_workloads.rules.tracelock.fitter import TraceLockFitter
from maskfront_workloads.rules.tracelock.rule import TraceLock

__all__ = ["TraceLock", "TraceLockFitter"]
