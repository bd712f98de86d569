import gc
import os

import pytest
from hypothesis import settings

from maskfront.offline import stop_telemetry

CLUSTER_FIXTURES = {"ray_cluster", "cluster"}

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


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Import the tests without garbage collection, then freeze the heap so that collections skip it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    """Mark tests by their fixtures. Run the files that start clusters first, since they take longest."""
    for item in items:
        if CLUSTER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.cluster)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.parent.name not in ("cluster", "runtime", "serving", "sweeps"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Keep an unmarked test and its subprocesses from starting Ray, which cannot create this folder."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("cluster"):
            patch.setenv("RAY_TMPDIR", f"{os.devnull}/a test that starts Ray needs pytest.mark.cluster")
        return (yield)


pytest_runtest_setup = pytest_runtest_call
