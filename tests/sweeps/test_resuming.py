"""Folders that must open and go on: one that the last release wrote, and one whose disk filled up."""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from maskfront.backbones.description import describe
from maskfront.methods import Part
from maskfront.records.folder import SweepFolder, finished_sweep
from tests.commands import run, sets

RELEASED = Path(__file__).parents[1] / "released"


def within(old, new):
    """Whether `new` holds all that `old` does. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def extend(folder, trials):
    return run("sweep", RELEASED / "spec.yaml", "--out", folder, *sets(budget__trials=trials))


def chunks(folder):
    return {path.name: path.read_bytes() for path in folder.glob("outputs/[!.]*")}


def test_a_released_folder_opens_whole(tmp_path):
    folder = finished_sweep(shutil.copytree(RELEASED / "sweep", tmp_path / "sweep"))
    for name, record in {
        "front": folder.front(),
        "sweep": folder.manifest(),
        "replay": folder.replay(),
    }.items():
        written = json.loads((folder.path / f"{name}.json").read_text())
        written.pop("folder", None)
        assert within(written, json.loads(record.model_dump_json())), name
    trials = [trial.as_row() for trial in folder.trials()]
    assert within(pq.read_table(folder.path / "trials.parquet").to_pylist(), trials)
    for path in folder.path.glob("outputs/*"):
        rows = pq.read_table(path).to_pylist()
        assert within(rows, [one.as_row() for one in folder.chunks(rows[0]["trial"], rows[0]["split"])[path]])
    assert (len(trials), len(folder.items())) == (2, 12)
    assert (
        Part.load(folder.part_path("learn2pd"), "learn2pd", describe("tiny").info).digest
        == "7ce523ebffcb5031"
    )
    assert run("report", folder.path).returncode == 0


def test_a_released_folder_goes_on(tmp_path, ray_cluster):
    folder = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    assert extend(folder, 2).returncode == 0
    assert SweepFolder(folder).front().holdout == SweepFolder(RELEASED / "sweep").front().holdout
    result = extend(folder, 3)
    assert result.returncode == 0, result.stderr
    *old, new = SweepFolder(folder).trials()
    assert (old, new.status) == (SweepFolder(RELEASED / "sweep").trials(), "complete")
    assert chunks(RELEASED / "sweep").items() < chunks(folder).items()
    assert pq.read_table(folder / "outputs", filters=[("split", "=", "search")]).num_rows == 3 * 6


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "small", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs leave to mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_is_named_and_leaves_a_folder_that_resumes(small_disk, ray_cluster):
    folder, ballast = shutil.copytree(RELEASED / "sweep", small_disk / "sweep"), small_disk / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - (64 << 10)))
    result = extend(folder, 7)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"error: the disk is full, so {folder}/")
    assert result.stderr.endswith("the same command resumes.\n")
    assert "Traceback" not in result.stderr
    kept = chunks(folder)
    assert len(kept) > len(chunks(RELEASED / "sweep"))

    ballast.unlink()
    result = extend(folder, 7)
    assert result.returncode == 0, result.stderr
    assert [trial.status for trial in SweepFolder(folder).trials()] == ["complete"] * 7
    assert kept.items() < chunks(folder).items()
    assert pq.read_table(folder / "outputs", filters=[("split", "=", "search")]).num_rows == 7 * 6
