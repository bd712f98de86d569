"""The pass@k of sampled programs."""

from math import comb


def pass_at_k(passes: int, samples: int, k: int) -> float:
    """The unbiased estimate of the chance that one of `k` samples passes, when `passes` of `samples` did."""
    if not (0 <= passes <= samples and 1 <= k <= samples):
        raise ValueError(f"pass@{k} cannot be estimated from {passes} passes in {samples} samples.")
    draws = comb(samples, k)
    return (draws - comb(samples - passes, k)) / draws
