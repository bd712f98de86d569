"""Runs models and scorers on Ray: the cluster, the actors, and the scheduling of decodes."""

import logging

from maskfront.offline import stop_telemetry

stop_telemetry()
logging.getLogger("maskfront").addHandler(logging.NullHandler())
