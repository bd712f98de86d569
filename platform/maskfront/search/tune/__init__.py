"""The search as Ray Tune runs it: a trainable, a searcher, a scheduler, stoppers and callbacks."""

from maskfront.offline import stop_telemetry

stop_telemetry()  # Before any module here imports Ray.
