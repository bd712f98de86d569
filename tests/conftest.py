import os

import pytest
from hypothesis import settings

from maskfront.offline import stop_telemetry

# No test joins the developer's cluster or tracking server, or starts Ray or MLflow with their defaults.
for variable in ("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR", "MLFLOW_TRACKING_URI"):
    os.environ.pop(variable, None)
stop_telemetry()

# The test models are so small that more threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def maskfront_home(tmp_path_factory):
    os.environ["MASKFRONT_HOME"] = str(path := tmp_path_factory.mktemp("home"))
    return path


def pytest_collection_modifyitems(items):
    """The files that start clusters go first, so that no core is left waiting for one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("cluster", "runtime", "serving", "sweeps"))
