import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from maskfront.config.spec import read_spec
from maskfront.storage import locations
from maskfront.sweeps.planning.planner import make_plan
from tests.commands import assert_refused, run

ROOT = Path(__file__).parents[2]
MOUNTS = r"""1 0 0:1 / / rw - overlay overlay rw
2 1 0:2 / /dev/shm rw - tmpfs shm rw
3 1 8:1 /var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/scratch /scratch rw - ext4 /dev/sda1 rw
4 1 0:3 / /our\040results rw shared:1 - nfs4 server:/ rw
"""


@pytest.mark.parametrize("given", ["s3://b/a b", "S3://b//a b/", Path("s3://b/a b")])
def test_a_uri_has_one_spelling(given):
    assert locations.parse(given) == "s3://b/a b"


def test_a_path_may_look_like_a_uri():
    assert locations.parse("file:///a%20b") == Path("/a b")
    assert locations.parse("runs/12:30") == Path.cwd() / "runs" / "12:30"


@pytest.mark.parametrize(
    ("out", "complaint"),
    [
        ("ftp://host/folder", "not a kind of location"),
        ("s3://", "names no folder"),
        ("gs://bucket/../other", "names no folder"),
        ("s3://key:hunter2/x@bucket/folder", "in the environment"),
        ("s3://bucket/folder?secret_key=hunter2", "in the environment"),
    ],
)
def test_a_bad_uri_is_refused_and_no_secret_is_shown(out, complaint):
    result = run("sweep", "--out", out)
    assert_refused(result, complaint)
    assert "hunter2" not in result.stderr


@pytest.fixture
def in_a_job(tmp_path, monkeypatch):
    copy = tmp_path / "ray/session_2026-01-01_1/runtime_resources/working_dir_files/_ray_pkg_1"
    copy.mkdir(parents=True)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")


@pytest.mark.parametrize(
    ("name", "value", "mend"),
    [
        ("MASKFRONT_HOME", "home", "--out"),
        ("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db", "MLFLOW_TRACKING_URI"),
    ],
)
def test_state_that_would_go_with_the_job_is_refused(in_a_job, monkeypatch, name, value, mend):
    monkeypatch.setenv(name, value)
    assert_refused(run("sweep", "--dry-run"), "Ray deletes when the job ends", mend)


def test_a_job_that_is_submitted_again_asks_the_same_question(in_a_job, tmp_path, monkeypatch):
    Path("specs").mkdir()
    Path("specs/items.csv").write_text("prompt,answer\n" + "".join(f"sudoku {n},{n}\n" for n in range(40)))
    spec = "model: tiny\ntask: {name: exact_match, data: items.csv}\n"
    spec += "space: {length: 16}\nbaseline: {rule: quota, length: 16}"
    Path("specs/own.yaml").write_text(spec)
    first = make_plan(read_spec("specs/own.yaml"), tmp_path / "out")
    asked = (first.spec.as_dict(), first.scorer_fingerprint)
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("_ray_pkg_2")))
    second = make_plan(read_spec("specs/own.yaml"), tmp_path / "out")
    assert (second.spec.as_dict(), second.scorer_fingerprint) == asked


def test_defaults_that_may_not_last_are_warned_of(in_a_job, monkeypatch, tmp_path):
    monkeypatch.setenv("MASKFRONT_HOME", "home")
    assert "warning: MLflow's store" in run("sweep", "--dry-run", "--out", tmp_path / "out").stderr
    monkeypatch.delenv("MASKFRONT_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    result = run("sweep", "--dry-run")
    assert (result.returncode, "only as long as this node" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("path", "lasts"),
    [
        ("/home/ray/a", False),
        ("/dev/shm/a", False),
        ("/scratch/a", False),
        ("/our results/a", True),
        ("/our", False),
    ],
)
def test_under_kuberay_only_a_volume_lasts(path, lasts, tmp_path, monkeypatch):
    (mounts := tmp_path / "mountinfo").write_text(MOUNTS)
    monkeypatch.setattr(locations, "_MOUNTS", mounts)
    assert locations.why_it_vanishes(Path(path)) is None
    monkeypatch.setenv("RAY_USAGE_STATS_KUBERAY_IN_USE", "1")
    assert (locations.why_it_vanishes(Path(path)) is None) == lasts


def test_a_checkout_has_the_entry_points_of_its_own_pyproject(tmp_path):
    shutil.copytree(ROOT / "platform", tmp_path / "platform")
    project = (ROOT / "pyproject.toml").read_text().replace("\nwino = ", "\nrenamed = ")
    (tmp_path / "pyproject.toml").write_text(project)
    program = "import json; from maskfront import plugins; print(json.dumps(plugins.names('rules')))"
    # Without site-packages, so that no installed maskfront can answer in its place.
    found = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=tmp_path / "platform")
    assert {"renamed", "wino", "quota"}.intersection(json.loads(found)) == {"renamed", "quota"}
