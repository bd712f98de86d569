"""Folders that must go on: those that earlier releases wrote, and one whose disk filled up."""

import json
import shutil
import subprocess

import pyarrow.parquet as pq
import pytest

from tests.commands import run, sets
from tests.released.stored import RELEASED, outputs, trials, within


def extend(folder, budget, spec="spec.yaml"):
    return run(
        "sweep", RELEASED / spec, "--out", folder, *sets(budget__trials=budget, max_concurrent_trials=2)
    )


def chunks(folder):
    return {path.name: path.read_bytes() for path in folder.glob("outputs/[!.]*")}


def holdout(folder):
    return json.loads((folder / "front.json").read_text())["holdout"]


def unpriced(row):
    """Without the estimates of latency, which are taken again on other hardware."""
    return {name: value for name, value in row.items() if not name.startswith("latency")}


def columns(rows, *names):
    return [[row[name] for name in names] for row in rows]


def test_a_released_folder_goes_on(tmp_path, ray_cluster):
    stored = RELEASED / "sweep"
    folder = shutil.copytree(stored, tmp_path / "sweep")
    assert extend(folder, 2).returncode == 0
    assert within(holdout(stored), holdout(folder))
    result = extend(folder, 3)
    assert result.returncode == 0, result.stderr
    *old, new = trials(folder)
    assert within([*map(unpriced, trials(stored))], old)
    assert new["status"] == "complete"
    assert chunks(stored).items() < chunks(folder).items()
    assert pq.read_table(folder / "outputs", filters=[("split", "=", "search")]).num_rows == 3 * 6


def test_a_released_race_keeps_its_trials_and_its_verdict(tmp_path, ray_cluster):
    stored = RELEASED / "raced"
    folder = shutil.copytree(stored, tmp_path / "raced")
    result = extend(folder, 6, "raced.yaml")
    assert result.returncode == 0, result.stderr
    old, new = trials(stored), trials(folder)
    assert columns(new, "trial", "recipe") == columns(old, "trial", "recipe")
    # Other hardware may let a narrow loser run on. Trial 3 lost by far.
    for number in (0, 1, 3, 5):
        assert within(unpriced(old[number]), new[number])
    assert chunks(stored).items() <= chunks(folder).items()
    assert json.loads((folder / "front.json").read_text())["recommended"]["trial"] == 1


def test_a_released_folder_that_was_killed_ends_with_the_outputs_of_a_whole_run(tmp_path, ray_cluster):
    folder = shutil.copytree(RELEASED / "killed", tmp_path / "killed")
    result = extend(folder, 4, "raced.yaml")
    assert result.returncode == 0, result.stderr
    resumed, whole = trials(folder), trials(RELEASED / "raced")[:4]
    assert columns(resumed, "trial", "recipe") == columns(whole, "trial", "recipe")
    assert {row["status"] for row in resumed} <= {"complete", "stopped"}
    assert chunks(RELEASED / "killed").items() < chunks(folder).items()
    for number in range(4):
        expected = outputs(RELEASED / "raced", number, "search")
        assert expected.items() <= outputs(folder, number, "search").items()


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
    assert [row["status"] for row in trials(folder)] == ["complete"] * 7
    assert kept.items() < chunks(folder).items()
    assert pq.read_table(folder / "outputs", filters=[("split", "=", "search")]).num_rows == 7 * 6
