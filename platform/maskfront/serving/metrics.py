"""One replica's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150)


class Metrics:
    def __init__(self, replica: str) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"maskfront_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"maskfront_{name}", meaning, labels, registry=registry)

        gauge("replica_info", "The replica that these figures are of.", "replica").labels(replica).set(1)
        self.requests = counter("requests", "Requests; 499 is a client that left.", "route", "status")
        self.seconds = Histogram(
            "maskfront_request_seconds",
            "Of completions with status 200.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.choices = counter("choices", "Finished decodes.", "recipe", "confirmed")
        self.passes = counter("passes", "Passes of the backbone, in finished decodes.", "recipe")
        self.tokens = counter("tokens", "Tokens of prompts and of completions.", "kind")
        self.queue = gauge("queue", "Decodes that are admitted and not finished.")
        self.engine_decodes = gauge("engine_decodes", "Decodes that the workers hold.")
        self.workers = gauge("workers_ready", "Backbone actors with the model loaded.")
        self.deaths = gauge("worker_deaths", "Backbone actors that have died.")
        self.versions = gauge("alias_version", "The version that an alias is served from.", "alias")
        self.stale = gauge("aliases_stale", "1 if what is served may not be what the aliases name.")
