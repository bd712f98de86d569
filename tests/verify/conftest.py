import shutil

import pytest

from tests.records.conftest import closed_port, empty_store, home  # noqa: F401
from tests.verify.sweeps import evaluated

FAST = "{rule: {name: threshold, tau: 0.9}, length: 16}"
SAMPLING = "{rule: {name: threshold, tau: 0.9}, length: 16, temperature: 1.5}"
FITTED = "{rule: learn2pd, length: 16}"


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Trial 0 is the baseline, 1 is confirmed and recommended, 2 samples, and 3 has a fitted part."""
    return evaluated(
        tmp_path_factory.mktemp("verified") / "sweep",
        "tiny",
        "{name: puzzles, kinds: [shuffle], size: 16}",
        ["{rule: {name: quota, per_step: 1}, length: 16}", FAST, SAMPLING, FITTED],
        items=20,
        margin=0.3,
        repeats=2,
        seed=3,
    )


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "sweep")
