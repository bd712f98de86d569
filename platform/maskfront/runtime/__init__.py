"""Ray: the cluster, the actors that hold a backbone or a scorer, and Tune's trials."""

from maskfront.offline import stop_telemetry

stop_telemetry()
