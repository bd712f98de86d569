"""Predicts how long a point will take on this server now, and picks one that fits a budget."""

import math
import time
from collections.abc import Sequence

from maskfront.records.front import Point
from maskfront.registry.packaging import merit
from maskfront.serving.api.errors import ApiError

_WEIGHT = 0.2
"""Of the latest decode, in the running means."""
_MAX_SLOWDOWN = 4
"""One decode that was held up must not turn every budget away."""
_TRUSTED_S = 60


class LatencyModel:
    """Expected time = the sweep's latency * `alone` * (1 + `crowding` * the other decodes of its actor).

    Both factors are learnt from finished decodes. They start at 1: the sweep's hardware, and no gain
    from batching.
    """

    def __init__(self) -> None:
        self.alone = self.crowding = 1.0
        self.learnt_at = -math.inf

    def expected_s(self, point: Point, others: float) -> float:
        return point.latency_s * self.alone * (1 + self.crowding * others)

    def observe(self, point: Point, passes: int, others: float, seconds: float) -> None:
        # A prompt that takes more passes than the sweep's did says nothing about the machine.
        usual = point.latency_s * passes / point.metrics.get("passes", passes) if passes else 0
        if not usual > 0:
            return
        slowdown = min(seconds / usual, _MAX_SLOWDOWN * self.alone * (1 + self.crowding * others))
        if others < 0.5:
            self.alone += _WEIGHT * (slowdown - self.alone)
            self.learnt_at = time.monotonic()
        else:
            self.crowding += _WEIGHT * (max(0, slowdown / self.alone - 1) / others - self.crowding)

    def best_within(self, budget_s: float, points: Sequence[Point], others: float, own: float = 0) -> Point:
        """Pick the best point that fits. Its worker has `others` decodes, and `own` more of this request."""
        fitting = [point for point in points if self.expected_s(point, others + own) <= budget_s]
        if fitting:
            return max(fitting, key=merit)
        fastest = min(points, key=lambda point: point.latency_s)
        idle_s, is_stale = self.expected_s(fastest, own), time.monotonic() - self.learnt_at > _TRUSTED_S
        if is_stale and not others and idle_s / self.alone <= budget_s:
            return fastest  # The sweep's figure fits. If none were let through, `alone` could never recover.
        message = (
            f"no recipe is expected to answer within {1000 * budget_s:g} ms: the fastest would take "
            f"{1000 * self.expected_s(fastest, others + own):.1f} ms."
        )
        if idle_s <= budget_s:
            wait_s = self.expected_s(fastest, others)
            raise ApiError(429, f"{message} Retry under less load.", "too_busy", "max_latency_ms", wait_s)
        raise ApiError(400, f"{message} Raise `max_latency_ms`.", "latency_too_low", "max_latency_ms")
