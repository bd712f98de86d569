"""A sweep from its spec to its confirmed front: plan, prepare, search, time and confirm."""

from maskfront.offline import stop_telemetry

stop_telemetry()  # Before any module here imports Ray.
