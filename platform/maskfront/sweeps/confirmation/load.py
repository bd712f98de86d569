"""Measures a finalist under the spec's `load`, on one worker."""

import math
from collections.abc import Awaitable, Callable
from statistics import fmean

import numpy as np

from maskfront.config.load import MOST_UTILISATION, Load
from maskfront.engine.traffic import Latencies, Traffic
from maskfront.records.front import LoadLevel, UnderLoad

Measure = Callable[[Traffic], Awaitable[Latencies]]
_MOST_CLIENTS = 256


async def measure_under_load(measure: Measure, load: Load, concurrency: int) -> tuple[UnderLoad, float]:
    """The figures, and the requests a second of `concurrency` clients."""
    overhead_s, by_clients = load.overhead_ms / 1000, dict[int, Latencies]()
    for clients in sorted({1, max(1, concurrency // 4), concurrency, min(2 * concurrency, _MOST_CLIENTS)}):
        count = load.timed_requests if clients == load.clients else max(8, 2 * clients)
        by_clients[clients] = await measure(Traffic(count, clients, overhead_s=overhead_s))
    found, replicas = by_clients[concurrency], None
    if load.rate:
        most = max(one.requests_per_s for one in by_clients.values())
        replicas = math.ceil(load.rate / (MOST_UTILISATION * most))
        rate = load.rate / max(replicas, load.replicas)
        found = await measure(Traffic(load.timed_requests, rate=rate, overhead_s=overhead_s))
    p50_s, p95_s, p99_s = np.quantile(found.seconds, [0.5, 0.95, 0.99])
    figures = UnderLoad(
        requests=len(found.seconds),
        mean_s=fmean(found.seconds),
        p50_s=p50_s,
        p95_s=p95_s,
        p99_s=p99_s,
        first_token_p95_s=np.quantile(found.first_token_s, 0.95),
        requests_per_s=found.requests_per_s,
        tokens_per_s=found.requests_per_s * found.answer_tokens / len(found.seconds),
        replicas=replicas,
        held=(replicas or 1) <= load.replicas,
        curve=[_level(clients, one) for clients, one in by_clients.items()],
    )
    return figures, by_clients[concurrency].requests_per_s


def priced(figures: UnderLoad | None, price_per_hour: float | None) -> UnderLoad | None:
    """With the cost of a million answer tokens. The price is not stored with a timing, so it may change."""
    if not (figures and price_per_hour):
        return figures
    cost = 1e6 * price_per_hour / (3600 * figures.tokens_per_s) if figures.tokens_per_s else math.inf
    return figures.model_copy(update={"cost_per_million_tokens": cost})


def _level(clients: int, found: Latencies) -> LoadLevel:
    p50_s, p95_s = np.quantile(found.seconds, [0.5, 0.95])
    return LoadLevel(clients=clients, requests_per_s=found.requests_per_s, p50_s=p50_s, p95_s=p95_s)
