"""The spec's `load`: the traffic under which finalists are measured."""

from typing import Self

import pydantic

from maskfront.config.settings import SettingError, Settings

MOST_UTILISATION = 0.9
"""A replica holds a rate up to this share of its throughput. Beyond it, the queue hardly drains."""


class Load(Settings):
    clients: int | None = pydantic.Field(None, ge=1, le=256)
    """Of one replica. Each sends its next request when the last is answered."""
    rate: float | None = pydantic.Field(None, gt=0)
    """Requests a second in all, as Poisson arrivals."""
    replicas: int = pydantic.Field(1, ge=1)
    """How many share the rate."""
    requests: int | None = pydantic.Field(None, ge=8, le=100_000)
    """How many are timed for each finalist. By default 4 for each client, and at least 100."""
    overhead_ms: float = pydantic.Field(5.0, ge=0)
    """What the server takes for each request, besides the decode."""

    @pydantic.model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.clients is None) == (self.rate is None):
            raise ValueError("give either `clients` or `rate`, as in {clients: 16} or {rate: 5}.")
        if self.clients and self.replicas > 1:
            raise SettingError("goes with `rate`. Give the `clients` of one replica instead.", "replicas")
        return self

    def __str__(self) -> str:
        if self.clients:
            return f"{self.clients} client{'s' * (self.clients > 1)}"
        return f"{self.rate:g} requests a second" + f" over {self.replicas} replicas" * (self.replicas > 1)

    @property
    def timed_requests(self) -> int:
        return self.requests or max(100, 4 * (self.clients or 0))
