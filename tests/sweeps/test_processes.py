"""The command in its own process: killed and resumed, watched for outbound requests, and on a cluster."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
import ray

from maskfront.records.folder import SweepFolder
from maskfront.tracking.client import connect
from maskfront_workloads.tiny import CHECKPOINT
from tests.commands import MASKFRONT, sets
from tests.tracing import traced

SMALL = {"items": "{search: 40, holdout: 8, timing: 1}", "finalists": 2, "workers__max": 1}


def command(out, **overrides):
    return [*MASKFRONT, "sweep", "--out", str(out), *sets(**SMALL | overrides)]


def wait_until(condition, process, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "the sweep ended too early"
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.cluster
def test_after_kill_9_the_same_command_loses_and_repeats_nothing(tmp_path):
    folder, sweep = SweepFolder(tmp_path), command(tmp_path, name="killed", budget__trials=14)
    with subprocess.Popen(sweep, stderr=subprocess.DEVNULL) as driver:
        try:
            wait_until(lambda: sum(trial.status != "running" for trial in folder.trials()) >= 5, driver)
            children = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    before = folder.trials()
    chunks = {path: path.stat().st_mtime_ns for path in tmp_path.glob("outputs/*.parquet")}
    assert len(before) < 14

    subprocess.run(sweep, check=True, capture_output=True)
    after = folder.trials()
    assert {trial.status for trial in after} <= {"complete", "stopped"}
    assert len({trial.recipe for trial in after}) == len(after) == 14
    assert [trial.recipe for trial in after[: len(before)]] == [trial.recipe for trial in before]
    for old, new in zip(before, after, strict=False):  # A stopped trial may have had a second chance.
        assert old == new if old.status == "complete" else (old.stopped_at or 0) <= (new.stopped_at or 40)
    assert all(path.stat().st_mtime_ns == written for path, written in chunks.items())
    rows = pq.read_table(tmp_path / "outputs", filters=[("split", "=", "search")]).to_pylist()
    assert len(rows) == len({(row["trial"], row["item"]) for row in rows})
    stored = Counter(row["trial"] for row in rows)
    assert all(stored[one.trial] >= (one.stopped_at or 40) for one in after)

    client = connect()
    assert (
        len(client.search_runs([client.get_experiment_by_name("maskfront/killed").experiment_id])) == 1 + 14
    )
    survivors = psutil.wait_procs(children, timeout=60)[1]
    assert [process.cmdline() for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []


ON_STAND_INS = """
import functools, signal
from benchmarks.waiting import waiting
from maskfront.cli import main
from maskfront.sweeps import run as sweep
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it as ignored.
sweep.run_sweep = functools.partial(sweep.run_sweep, worker=waiting(0.002))
main()
"""


@pytest.mark.cluster
def test_ctrl_c_and_sigterm_end_it_cleanly_and_the_gpu_hours_add_up_to_their_cap(tmp_path):
    folder, root = SweepFolder(tmp_path), Path(__file__).parents[2]
    settings = {"workers": "{max: 1, gpus: 0.5}", "space": "{rule: threshold}", "budget__trials": 10_000}
    settings["racing"] = "false"
    program = [sys.executable, "-c", ON_STAND_INS, *command(tmp_path, **settings)[len(MASKFRONT) :]]
    how = {"cwd": root, "env": os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}, "text": True}
    spent = [0]
    for ending in (signal.SIGINT, signal.SIGTERM):
        enough = len(folder.trials()) + 4
        with subprocess.Popen(program, stderr=subprocess.PIPE, start_new_session=True, **how) as driver:
            try:
                wait_until(lambda enough=enough: len(folder.trials()) >= enough, driver)
                children = psutil.Process(driver.pid).children(recursive=True)
                os.killpg(driver.pid, ending)  # As a terminal or Slurm does, so Ray's processes get it too.
                *progress, last = driver.communicate(timeout=120)[1].splitlines()
            finally:
                driver.kill()
        assert (driver.returncode, last.partition(".")[0]) == (1, "Interrupted")
        assert [line for line in progress if not re.match(r"\[0:\d\d:\d\d\] ", line)] == []
        assert not [one for one in psutil.wait_procs(children, 60)[1] if one.status() != psutil.STATUS_ZOMBIE]
        assert pq.read_table(tmp_path / "trials.parquet").num_rows >= enough
        spent.append(folder.manifest().gpu_hours)
    assert spent[0] < spent[1] < spent[2]

    capped = [*program, "--json", *sets(budget__gpu_hours=spent[2] * 1.1)]
    result = subprocess.run(capped, capture_output=True, check=True, **how)
    front = json.loads(result.stdout)
    assert "to keep within" in result.stderr
    assert [(shift["gpus"], shift["visible_devices"]) for shift in front["shifts"]] == [(0.5, "0")] * 3
    assert front["gpu_hours"] == pytest.approx(spent[2] + front["shifts"][2]["seconds"] / 7200)
    assert {trial.status for trial in folder.trials()} == {"complete"}


def test_workers_get_a_rule_a_scorer_a_part_and_a_model_that_only_the_driver_can_see(tmp_path, ray_cluster):
    staged, private = tmp_path / "staged", tmp_path / "private"
    private.mkdir()
    # The driver alone gets a disk with the files, mounted over an empty folder.
    script = 'mount -t tmpfs none "$1" && cp -r "$2"/. "$1" && cd "$1" && shift 2 && exec "$@"'
    on_own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", private, staged]
    shutil.copytree(CHECKPOINT, staged / "model")
    if not shutil.which("unshare") or subprocess.run([*on_own_disk, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    (staged / "scoring").mkdir()
    files = {
        "items.csv": "prompt,answer\n"
        + "".join(f"shuffle {word},{word}\n" for word in ("ABC", "DEF", "GHI")),
        "pace.py": "AT_ONCE = 8\n",
        "hasty.py": "from maskfront.methods import Move, Rule\nclass Hasty(Rule):\n"
        "    def step(self, canvas, seen):\n        import pace\n"
        "        return Move(canvas.masked[:pace.AT_ONCE])\n",
        "scoring/worth.py": "SOME = 0.25\n",
        "scoring/mark.py": "import worth\ndef mark(output, answer):\n    return worth.SOME * bool(output)\n",
    }
    for name, text in files.items():
        (staged / name).write_text(text)
    task = "{name: function, data: items.csv, function: 'scoring/mark.py:mark'}"
    recipes = [f"--recipe={{rule: '{rule}', length: 16}}" for rule in ("hasty:Hasty", "learn2pd")]
    settings = ["--json", "--out", tmp_path / "out", *sets(items__timing=1, workers__gpus=0)]
    result = subprocess.run(
        [*on_own_disk, *MASKFRONT, "eval", "--model", "./model", "--task", task, *recipes, *settings],
        env=os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    front = json.loads(result.stdout)
    assert not list(private.iterdir())
    assert [point["quality"] for point in front["front"]] == [0.25, 0.25]
    assert front["baseline"]["metrics"]["steps"] <= 2


@pytest.mark.cluster
def test_local_mode_uses_no_address_but_loopback(tmp_path):
    log = tmp_path / "calls"
    # Without the tests' own guards, and without the variables that make MLflow keep quiet under CI.
    bare = {key: os.environ[key] for key in ("PATH", "MASKFRONT_HOME")} | {"HOME": str(tmp_path)}
    subprocess.run(
        [*traced(log), *command(tmp_path / "out", budget__trials=2)],
        env=bare,
        check=True,
        capture_output=True,
    )

    calls = re.findall(
        r'(\w+)\(.*?port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text()
    )
    assert {"bind", "connect"} <= {call for call, _, _ in calls}

    def is_loopback(text):
        address = ipaddress.ip_address(text)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback

    assert {call for call in calls if call[1] == "53" or not is_loopback(call[2])} == set()


def test_a_users_package_is_installed_and_swept_on_a_given_cluster(tmp_path, ray_cluster):
    site, example = tmp_path / "site", Path(__file__).parents[2] / "examples" / "own_rule"
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
    ]
    subprocess.run([*install, example], check=True, capture_output=True)
    # Ray hands the driver's working folder to its workers, which here stands in for installing on each node.
    joined = os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}
    jobs = len(ray._private.state.jobs())
    sweep = command(tmp_path / "out", space="{rule: {spaced: {}}}", budget__trials=4, racing="false")
    result = subprocess.run(sweep, env=joined, cwd=site, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(ray._private.state.jobs()) == jobs + 1
    trials = SweepFolder(tmp_path / "out").trials()[1:]
    assert [(json.loads(trial.recipe)["rule"]["name"], trial.status) for trial in trials] == [
        ("spaced", "complete")
    ] * 3
    assert trials[0].mechanisms["put_off"] > 0
