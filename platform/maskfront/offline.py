"""Ray and MLflow call home by default. These settings stop that, and must come before either is imported."""

import os

from maskfront.storage.locations import in_a_job

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name this works on Linux too. It makes Ray take 127.0.0.1 as its address, where it would
otherwise open a socket towards 8.8.8.8 to find one, and listen there."""


def stop_telemetry() -> None:
    os.environ.update(NO_TELEMETRY)
    if not given_cluster():
        os.environ.update(LOOPBACK_ONLY)


def given_cluster() -> str | None:
    """The address of the cluster to join: `RAY_ADDRESS`, or the one that runs this process as a job."""
    address = os.environ.get("RAY_ADDRESS") or ("auto" if in_a_job() else None)
    return None if address == "local" else address
