"""The command in its own process: killed and resumed, watched for outbound requests, and on a cluster."""

import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
import ray

from maskfront.records.folder import SweepFolder
from maskfront.records.tracking import connect
from tests.commands import MASKFRONT, sets

SMALL = {"items": "{search: 40, holdout: 8, timing: 1}", "finalists": 2, "workers__max": 1}


def command(out, **overrides):
    return [*MASKFRONT, "sweep", "--out", str(out), *sets(**SMALL | overrides)]


def wait_until(condition, process, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "the sweep ended too early"
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_after_kill_9_the_same_command_loses_and_repeats_nothing(tmp_path):
    folder, sweep = SweepFolder(tmp_path), command(tmp_path, name="killed", budget__trials=14)
    with subprocess.Popen(sweep, stderr=subprocess.DEVNULL) as driver:
        try:
            wait_until(lambda: sum(trial.status == "complete" for trial in folder.trials()) >= 5, driver)
            children = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    before = folder.trials()
    chunks = {path: path.stat().st_mtime_ns for path in tmp_path.glob("outputs/*.parquet")}
    assert len(before) < 14

    subprocess.run(sweep, check=True, capture_output=True)
    after = folder.trials()
    assert [trial.status for trial in after] == ["complete"] * 14
    assert len({trial.recipe for trial in after}) == 14
    assert [trial.recipe for trial in after[: len(before)]] == [trial.recipe for trial in before]
    assert all(old == new for old, new in zip(before, after, strict=False) if old.status == "complete")
    assert all(path.stat().st_mtime_ns == written for path, written in chunks.items())
    rows = pq.read_table(tmp_path / "outputs", filters=[("split", "=", "search")]).to_pylist()
    assert len(rows) == len({(row["trial"], row["item"]) for row in rows}) == 14 * 40

    client = connect()
    assert (
        len(client.search_runs([client.get_experiment_by_name("maskfront/killed").experiment_id])) == 1 + 14
    )
    survivors = psutil.wait_procs(children, timeout=60)[1]
    assert [process.cmdline() for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []


def test_local_mode_uses_no_address_but_loopback(tmp_path):
    # A network namespace of its own, so that a regression is seen here and reaches nobody.
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if (
        not all(map(shutil.which, ("strace", "unshare", "ip")))
        or subprocess.run([*isolated, "true"]).returncode
    ):
        pytest.skip("needs strace, ip and network namespaces")
    log = tmp_path / "calls"
    traced = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        str(log),
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    # Without the tests' own guards, and without the variables that make MLflow keep quiet under CI.
    bare = {key: os.environ[key] for key in ("PATH", "MASKFRONT_HOME")} | {"HOME": str(tmp_path)}
    subprocess.run(
        [*isolated, *traced, *command(tmp_path / "out", budget__trials=2)],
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
    sweep = command(tmp_path / "out", space="{rule: {spaced: {}}}", budget__trials=4)
    result = subprocess.run(sweep, env=joined, cwd=site, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(ray._private.state.jobs()) == jobs + 1
    trials = SweepFolder(tmp_path / "out").trials()[1:]
    assert [(json.loads(trial.recipe)["rule"]["name"], trial.status) for trial in trials] == [
        ("spaced", "complete")
    ] * 3
    assert trials[0].mechanisms["put_off"] > 0
