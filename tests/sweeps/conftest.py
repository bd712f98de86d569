import json
from random import Random

import pytest

from maskfront.runtime.cluster import cluster
from tests.backbones.hubs import hub  # noqa: F401
from tests.commands import run
from tests.histories.fakes import without_ray
from tests.sweeps.scripted import Scripted


@pytest.fixture(scope="package")
def ray_cluster():
    """One cluster in the product's own local mode, since each start takes seconds."""
    with cluster():
        yield


@pytest.fixture
def scripted_spec(tmp_path):
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(f"shuffle {n},A\n" for n in range(200)))
    return {
        "model": "tiny",
        "task": {"name": "exact_match", "data": str(tmp_path / "items.csv")},
        "items": {"search": 48, "holdout": 100, "timing": 2},
        "baseline": {"length": 16},
        "space": {"rule": {"threshold": {"tau": [0.5, 0.8, 0.9]}, "eb": {"gamma": 0.1, "order": "entropy"}}},
        "margin": 0.1,
    }


@pytest.fixture
def command(spec, tmp_path):
    """Runs the module's `spec` on a scripted backend."""

    def swept(behave, *arguments, out="out"):
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        with without_ray(Scripted(behave), Random(0)):
            return run("sweep", tmp_path / "spec.yaml", "--out", tmp_path / out, *arguments)

    return swept
