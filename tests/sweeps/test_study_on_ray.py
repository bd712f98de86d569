"""A study on the real Ray, Tune and MLflow. tests/studies has the rest, without a cluster."""

import os
import signal

import psutil
import pytest
import ray
from optuna.samplers import RandomSampler
from ray import tune

import maskfront
from maskfront.callbacks import SweepCallback
from maskfront.records.folder import SweepFolder
from maskfront.tracking.client import connect
from tests.services import wait_until


class KillsTheWorkerBeforeTheTransfer(SweepCallback):
    def __init__(self, out):
        self._first = SweepFolder(out / "tiny_sudoku_seed0")

    def on_stage(self, text):
        if text.startswith("Trying the winners"):
            os.kill(self._first.manifest().shifts[0].pid, signal.SIGKILL)


class NotesTheTrialsProcesses(tune.Callback):
    def __init__(self):
        self.by_search = {}

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.by_search.setdefault(trial.storage.storage_fs_path, set()).add(result["pid"])


@pytest.mark.usefixtures("ray_cluster")
def test_a_study_loads_its_model_once_and_nests_its_sweeps_under_one_run(tmp_path):
    spec = {
        "name": "on-ray",
        "model": "tiny",
        "task": [
            {"name": "puzzles", "kinds": [one], "count": 99, "as": one} for one in ("sudoku", "replace")
        ],
        "items": {"search": 4, "holdout": 16, "timing": 2},
        "baseline": {"length": 16},
        "space": {"rule": {"threshold": {"tau": 0.9}}},
        "margin": 0.5,
        "workers": {"gpus": 0},
        "max_concurrent_trials": 1,
    }
    noted = NotesTheTrialsProcesses()
    callbacks = [KillsTheWorkerBeforeTheTransfer(tmp_path), noted]
    study = maskfront.sweep(spec, out=tmp_path, sampler=RandomSampler(0), callbacks=callbacks, progress=False)

    assert not study.has_failures
    (transfer,) = study.transfers
    folders = [*(cell.folder for cell in study.cells), *transfer.folders.values()]
    workers = [worker for name in folders for worker in SweepFolder(tmp_path / name).front().shifts]
    assert [worker.loads for worker in workers] == [1, 0, 1, 0]
    assert workers[0].pid == workers[1].pid != workers[2].pid == workers[3].pid
    first, second = noted.by_search.values()
    assert first == second
    wait_until(lambda: not any(map(psutil.pid_exists, first)), 20)
    assert transfer.recommended.recipe["rule"]["name"] == "threshold"
    wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 20)

    client = connect()
    runs = client.search_runs([client.get_experiment_by_name("maskfront/on-ray").experiment_id])
    (root,) = [run.info for run in runs if "mlflow.parentRunId" not in run.data.tags]
    nested = {run.info.run_name for run in runs if run.data.tags.get("mlflow.parentRunId") == root.run_id}
    assert (root.status, nested) == ("FINISHED", {f"on-ray-{name}" for name in folders})
    assert {one.path for one in client.list_artifacts(root.run_id)} == {"report.html", "study.json"}
