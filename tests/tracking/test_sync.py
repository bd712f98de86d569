"""Against real MLflow, on SQLite."""

import json
import math
import shutil
import socket
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.report import write_report
from maskfront.tracking.client import connect
from maskfront.tracking.params import flatten
from maskfront.tracking.server import comparison_page
from maskfront.tracking.sync import MlflowSync, comparison_path
from maskfront.tracking.sync_process import SyncError, SyncProcess, _start
from maskfront.tracking.sync_thread import SyncThread
from tests.records.sweeps import failed_trial, finished, recipe, searched_trials, under_load

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def folder(tmp_path):
    return finished(tmp_path / "sweep", [*searched_trials(4), failed_trial(4)])


def mirror(folder):
    MlflowSync(folder, folder.manifest()).sync(folder.trials(), folder.front())


def runs():
    """The only parent, and its children in the order of their trials."""
    client = connect()
    found = client.search_runs([client.get_experiment_by_name("maskfront/sums").experiment_id])
    (parent,) = [run for run in found if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in found if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert len(found) == 1 + len(children)
    return parent, sorted(children, key=lambda run: int(run.data.tags["maskfront.trial"]))


def view_of(path):
    """The experiment of a link, and the saved view that it names."""
    experiment, key = path.split("/")[3], parse_qs(path.partition("?")[2])["viewStateShareKey"][0]
    return experiment, json.loads(connect().get_experiment(experiment).tags[f"mlflow.sharedViewState.{key}"])


def compared(path):
    experiment, view = view_of(path)
    found = connect().search_runs([experiment], view["searchFilter"], order_by=[view["orderByKey"]])
    return [run.info.run_id for run in found]


def test_each_trial_has_one_run_however_often_it_is_mirrored(folder):
    trials, first = folder.trials(), MlflowSync(folder, folder.manifest())
    first.sync([*trials[:2], replace(trials[2], status="running")])
    first.sync(trials[:2])
    assert len(runs()[1]) == 2
    MlflowSync(folder, folder.manifest()).sync(trials)
    mirror(folder)
    mirror(folder)
    parent, children = runs()
    assert [run.data.tags["maskfront.trial"] for run in children] == ["0", "1", "2", "3", "4"]
    assert parent.info.status == "FINISHED"
    assert len(connect().get_metric_history(children[3].info.run_id, "quality")) == 1


@pytest.mark.parametrize("step", ["log_batch", "set_terminated"])
def test_a_run_that_was_left_half_written_is_completed(folder, monkeypatch, step):
    client = type(connect())
    whole = getattr(client, step)

    def interrupted(self, run_id, *arguments, **more):
        if "maskfront.trial" in self.get_run(run_id).data.tags:
            raise ConnectionError
        whole(self, run_id, *arguments, **more)

    with monkeypatch.context() as patch:
        patch.setattr(client, step, interrupted)
        with pytest.raises(ConnectionError):
            MlflowSync(folder, folder.manifest()).sync(folder.trials()[:1])
    MlflowSync(folder, folder.manifest()).sync(folder.trials()[:1])
    (run,) = runs()[1]
    assert (run.info.status, run.data.metrics["quality"]) == (
        "FINISHED",
        folder.trials()[0].figures["quality"],
    )


def test_a_run_has_flat_parameters_and_keeps_estimates_apart_from_measurements(folder):
    mirror(folder)
    _, (_, winner, _, beaten, failed) = runs()
    assert winner.data.params.items() >= {"rule": "threshold", "rule.tau": "0.9", "guidance": "none"}.items()
    figures = {"quality": 0.88, "pass_at_4": 0.93, "final_quality": 0.91, "latency_s": 0.25}
    assert {name: winner.data.metrics[name] for name in figures} == pytest.approx(figures)
    assert winner.data.tags["verdict"] == "confirmed"
    assert {"latency_est_s", "latency_s"} & beaten.data.metrics.keys() == {"latency_est_s"}
    assert (failed.info.status, failed.data.tags["reason"]) == ("FAILED", "the model gave NaN")


def test_the_report_and_the_parts_are_attached_under_the_home_folder(folder, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_report(folder)
    folder.part_path("filter").parent.mkdir()
    folder.part_path("filter").write_bytes(b"weights")
    mirror(folder)
    client, parent = connect(), runs()[0].info
    names = {artifact.path for artifact in client.list_artifacts(parent.run_id)}
    assert names == {"report.html", "front.json", "trials.parquet", "sweep.json", "parts"}
    assert (
        Path(client.download_artifacts(parent.run_id, "parts/filter.safetensors")).read_bytes() == b"weights"
    )
    assert parent.artifact_uri.startswith(home.as_uri())


def test_the_comparison_is_of_the_front_and_a_folder_from_elsewhere_is_mirrored_for_it(folder, tmp_path):
    assert comparison_page(None) is None
    path = comparison_page(folder)
    assert compared(path) == [run.info.run_id for run in runs()[1][2::-1]]
    later = finished(tmp_path / "later", searched_trials(2), name="later")
    mirror(later)
    assert len(compared(comparison_page(None))) == 2
    assert comparison_path(folder.manifest().id) == path


def test_a_run_that_leaves_the_front_loses_its_measurements_and_its_role(tmp_path):
    folder = under_load(tmp_path / "sweep", 3)
    chart = view_of(comparison_page(folder))[1]["compareRunCharts"][0]
    assert (chart["xaxis"]["key"], chart["yaxis"]["key"]) == ("under_load_mean_s", "final_quality")
    before = runs()[1][1]
    assert (before.info.run_name, before.data.tags["role"]) == ("1 threshold (recommended)", "recommended")
    connect().log_metric(before.info.run_id, "mine", 1)

    baseline, _, other = (one.model_copy(update={"under_load": None}) for one in folder.front().front)
    changes = {"front": [other, baseline], "baseline": baseline, "recommended": other, "load": None}
    with folder.locked():
        folder.write_front(folder.front().model_copy(update=changes))
    path = comparison_page(folder)  # The store is behind the folder.
    parent, (first, left, chosen, *_) = runs()
    assert compared(path) == [chosen.info.run_id, first.info.run_id]
    assert view_of(path)[1]["compareRunCharts"][0]["xaxis"]["key"] == "latency_s"
    assert (left.info.run_id, left.info.run_name, left.data.tags["role"]) == (
        before.info.run_id,
        "1 threshold",
        "",
    )
    current = {name for name, value in left.data.metrics.items() if not math.isnan(value)}
    assert current >= {"quality", "latency_est_s", "mine"}
    assert current.isdisjoint({"final_quality", "latency_s", "speedup", "under_load_p95_s"})
    assert parent.data.tags["mlflow.note.content"] == folder.front().advice


def taus_by_parent():
    """For each parent, oldest first, the `rule.tau` of its children from trial 5 on."""
    client = connect()
    experiment = client.get_experiment_by_name("maskfront/sums").experiment_id
    taus = {}
    for run in client.search_runs([experiment], order_by=["start_time ASC"]):
        found = taus.setdefault(run.data.tags.get("mlflow.parentRunId", run.info.run_id), [])
        if int(run.data.tags.get("maskfront.trial", 0)) >= 5:
            found.append(run.data.params["rule.tau"])
    return list(taus.values())


def extend(folder, tau):
    trial = replace(folder.trials()[3], trial=5, recipe=recipe({"name": "threshold", "tau": tau}))
    with folder.locked():
        folder.write_trials([*folder.trials()[:5], trial])
        folder.write_front(folder.front().model_copy(update={"trials": 6, "warnings": [str(tau)]}))
    mirror(folder)


def test_two_copies_that_are_both_extended_have_their_own_runs(folder, tmp_path):
    mirror(folder)
    copy = SweepFolder(shutil.copytree(folder.path, tmp_path / "copy"))
    mirror(copy)
    assert taus_by_parent() == [[]]
    extend(copy, 0.11)
    extend(folder, 0.22)
    mirror(copy)
    assert taus_by_parent() == [["0.22"], ["0.11"]]
    assert set(compared(comparison_page(folder))).isdisjoint(compared(comparison_page(copy)))


def test_a_folder_that_was_moved_keeps_its_runs(folder, tmp_path):
    mirror(folder)
    extend(SweepFolder(folder.path.rename(tmp_path / "moved")), 0.11)
    assert taus_by_parent() == [["0.11"]]


def test_a_run_is_replaced_when_its_number_goes_to_another_recipe(folder):
    extend(folder, 0.11)
    extend(folder, 0.22)
    assert taus_by_parent() == [["0.22"]]


def test_mirroring_follows_a_sweep_from_its_thread(folder):
    warnings = []
    with closing(SyncThread(folder, folder.manifest(), warnings.append)) as mlflow_sync:
        mlflow_sync.update(folder.trials()[:2])
        mlflow_sync.wait()
        assert len(runs()[1]) == 2
        mlflow_sync.finish(folder.trials(), folder.front())
    assert (len(runs()[1]), warnings) == (5, [])


@pytest.mark.slow
def test_the_child_process_survives_sigterm_follows_changes_and_is_replaced_when_it_dies(folder):
    trials = folder.trials()
    with closing(SyncProcess(folder, folder.manifest())) as process:
        process._process = _start()
        process._process.terminate()  # As `ray job stop` does to every child, even one that is starting.
        process.warm_up()
        process._process.kill()
        with pytest.raises(SyncError, match="has died"):
            process.sync(trials[:1])
        process.sync([trials[0], replace(trials[1], status="running"), trials[2]])
        assert len(runs()[1]) == 2
        process.sync(trials[:4])
        assert len(runs()[1]) == 4
        with pytest.raises(SyncError, match="JSONDecodeError"):
            process.sync([*trials[:4], replace(trials[4], recipe="")])
        process.sync(trials, folder.front())
    parent, children = runs()
    assert (parent.info.status, len(children), children[1].data.tags["verdict"]) == (
        "FINISHED",
        5,
        "confirmed",
    )
    assert process.progress > 5


def test_a_server_that_is_down_costs_a_warning_and_shows_no_password(folder, closed_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed_port}")
    warnings = []
    with closing(SyncThread(folder, folder.manifest(), warnings.append)) as mlflow_sync:
        for _ in range(3):
            mlflow_sync.update(folder.trials())
            mlflow_sync.wait()
        mlflow_sync.finish(folder.trials(), folder.front())
    during, after = warnings
    assert during.endswith("The sweep goes on.")
    assert after.endswith("Run the same command again to catch it up.")
    with pytest.raises(UserError, match="Check MLFLOW_TRACKING_URI") as refusal:
        comparison_page(folder)
    assert "hunter2" not in f"{during}{after}{refusal.value}"


def test_a_server_that_hangs_is_not_waited_for(folder, monkeypatch):
    monkeypatch.setattr("maskfront.tracking.sync_thread._TIMEOUT_S", 0.2)
    warnings = []
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        closing(SyncThread(folder, folder.manifest(), warnings.append)) as mlflow_sync,
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        mlflow_sync.update(folder.trials())
        with silent.accept()[0]:
            mlflow_sync.wait()
            mlflow_sync.finish(folder.trials(), folder.front())
            (warning,) = warnings
    assert "it does not answer" in warning


def test_a_nested_rule_is_flattened():
    rule = {"name": "axon", "base": {"name": "dawn", "tau": 0.5}}
    assert flatten({"rule": rule}) == {"rule": "axon", "rule.base": "dawn", "rule.base.tau": 0.5}
