import pytest

from maskfront.runtime.cluster import cluster
from tests.backbones.hubs import hub  # noqa: F401


@pytest.fixture(scope="package")
def ray_cluster():
    """One cluster in the product's own local mode, since each start takes seconds."""
    with cluster():
        yield
