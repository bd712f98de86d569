"""`ray job submit` to a real head with the real autoscaler, which asks for a token."""

import json
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

import maskfront
from maskfront.records.folder import SweepFolder
from maskfront.runtime.rehearsal.cluster import rehearsal
from tests.commands import sets
from tests.services import wait_until

ROOT = Path(__file__).parents[2]
SPEC = {
    "name": "job",
    "dtype": "float32",
    "items": "{search: 48, holdout: 8, timing: 1}",
    "space": "{block: [8, 16], cache: [none, dual], rule: [threshold, eb]}",
    "finalists": 2,
}


@pytest.fixture(scope="module")
def cluster():
    with rehearsal(2, idle_s=3) as started:
        yield started
        processes = started.processes()
    assert not [one for one in psutil.wait_procs(processes, 10)[1] if one.status() != psutil.STATUS_ZOMBIE]
    assert not started.folder.exists()


def job(cluster, *arguments):
    command = ["ray", "job", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, env=cluster.environment(), cwd=ROOT, timeout=600, **pipes)


def from_the_checkout(cluster, *arguments):
    return job(
        cluster,
        "submit",
        "--runtime-env=cluster/checkout.yaml",
        "--",
        "python",
        "-m",
        "maskfront",
        *arguments,
    )


def test_the_head_asks_for_a_token_and_listens_on_loopback(cluster):
    assert httpx.get(f"{cluster.dashboard}/api/jobs/", trust_env=False).status_code == 401
    sockets = (one for process in cluster.processes() for one in process.net_connections())
    hosts = {one.laddr.ip.removeprefix("::ffff:") for one in sockets if one.status == psutil.CONN_LISTEN}
    assert hosts == {"127.0.0.1"}


def test_a_folder_that_would_go_with_the_job_is_refused(cluster):
    result = from_the_checkout(cluster, "sweep", "--out", "results")
    assert result.returncode == 1
    assert "results is in the job's copy of its working folder" in result.stdout


def test_a_sweep_scales_from_zero_to_two_and_back_and_decodes_as_this_process_does(cluster, tmp_path):
    folder = SweepFolder(tmp_path)

    def sweep(trials, workers):
        pool = f"{{min: 0, max: {workers}, gpus: 1}}"
        return ["sweep", "--out", tmp_path, *sets(**SPEC, workers=pool, budget__trials=trials)]

    def both_have_decoded():
        manifest = folder.manifest()
        return (
            manifest and sum(shift.decodes > 0 for shift in manifest.shifts) == 2 and len(folder.trials()) > 3
        )

    assert cluster.workers() == []
    job(
        cluster, "submit", "--submission-id=first", "--no-wait", "--", "maskfront", *sweep(500, 2)
    ).check_returncode()
    wait_until(both_have_decoded)
    assert len(cluster.workers()) == 2
    job(cluster, "stop", "first").check_returncode()
    wait_until(lambda: not cluster.workers())
    wait_until(
        lambda: (
            not any(
                str(tmp_path) in " ".join(one.info["cmdline"] or ())
                for one in psutil.process_iter(["cmdline"])
            )
        )
    )
    assert "MLflow" not in job(cluster, "logs", "first").stdout
    shifts = folder.manifest().shifts
    assert len({(shift.node, shift.visible_devices) for shift in shifts}) == len(shifts) == 2
    assert [(shift.visible_devices, shift.loads) for shift in shifts] == [("0", 1)] * 2

    kept = {path: path.read_bytes() for path in tmp_path.glob("outputs/[!.]*")}
    resumed = from_the_checkout(cluster, *sweep(len(folder.trials()), 1))
    assert resumed.returncode == 0, resumed.stdout
    log = resumed.stdout.partition("Running entrypoint")[2].partition("Report:")[0]
    assert folder.front().advice in log
    assert "\x1b" not in log
    assert folder.front().gpu_hours > 0
    assert all(path.read_bytes() == data for path, data in kept.items())
    wait_until(lambda: not cluster.workers())

    folder, model = SweepFolder(tmp_path), maskfront.load("tiny", device="cpu", dtype="float32")
    prompts = {item: row["prompt"] for item, row in folder.items().items()}
    for trial in folder.trials():
        outputs = folder.outputs(trial.trial, "search")
        assert len({output.item for output in outputs}) == len(outputs) >= (trial.stopped_at or 48)
        recipe = json.loads(trial.recipe)
        local = model.generate_many(model.request(prompts[output.item], recipe) for output in outputs)
        assert [output.ids for output in outputs] == [decoded.ids for decoded in local]
