"""Chooses the finalists of `aim: ship`: a ladder from a safe recipe to a bold one.

They are tested in that order, up to the first failure. So a bold rung risks nothing, a safe one is worth
what it secures, and a doubtful one in the middle puts all above it at risk.
"""

from collections.abc import Iterable
from functools import cache
from itertools import islice

from maskfront.evaluation.screen import Screen

_RUNG_PRICE = 0.003
"""The expected gain in log speed that pays for a finalist's held-out items."""
_BEST_FEW = 3
_SURE, _CLEARLY_SLOWER = 0.99, 0.1


def ladder(screen: Screen, trials: Iterable[int], most: int) -> list[int]:
    """Up to `most` of these contenders, which must not hold the baseline, in the order of their tests."""
    seen = screen.estimates
    if screen.seeks_quality:
        return sorted(trials, key=lambda trial: (seen[trial].loss, trial))[: min(most, _BEST_FEW)]
    trials = sorted(trials, key=lambda trial: (seen[trial].log_cost, trial))
    rungs: list[tuple[int, float, float]] = []
    for trial in trials:
        if not rungs or screen.chance(trial) > rungs[0][2]:  # Else another is both cheaper and safer.
            rungs.insert(0, (trial, -seen[trial].log_cost, screen.chance(trial)))
    # A baseline that breaks a constraint secures nothing, so that any rung is a gain.
    floor = 0.0 if screen.baseline in screen.contenders else min((r[1] for r in rungs), default=0) - 1

    @cache
    def best_above(below: int, room: int) -> tuple[float, tuple[int, ...]]:
        """The expected gain of the best ladder on a rung that has passed, and its trials."""
        secured, options = rungs[below][1] if below >= 0 else floor, [(0.0, tuple[int, ...]())]
        for at in range(below + 1, len(rungs)) if room else ():
            (trial, speed, chance), (gain, rest) = rungs[at], best_above(at, room - 1)
            if speed > secured:
                options.append((chance * (speed - secured + gain) - _RUNG_PRICE, (trial, *rest)))
        return max(options)

    chosen = list(best_above(-1, most)[1]) or [trial for trial, speed, _ in rungs[:1] if speed > floor]
    if len(chosen) == 1 < most:  # However sure it seems, a lone rung gets a slower one to fall back on.
        slowest, fastest = -floor, seen[chosen[0]].log_cost + _CLEARLY_SLOWER
        slower = (trial for trial in trials if fastest < seen[trial].log_cost < slowest)
        chosen[:0] = islice((trial for trial in slower if screen.chance(trial) >= _SURE), 1)
    return chosen
