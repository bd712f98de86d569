import pytest

from maskfront.runtime.cluster import cluster


@pytest.fixture(scope="package")
def ray_cluster():
    """One cluster in the product's own local mode, since each start takes seconds."""
    with cluster():
        yield
