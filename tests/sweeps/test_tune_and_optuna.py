"""A user's own sampler, scheduler, callbacks and Tuner, and the study and table that a sweep leaves."""

import json
import logging
import runpy
import shutil
import sys
from logging.handlers import BufferingHandler
from pathlib import Path

import httpx
import optuna
import optuna_dashboard
import pandas as pd
import pytest
from ray import tune
from ray.tune.logger import CSVLoggerCallback
from ray.tune.search.optuna import OptunaSearch

import maskfront
from maskfront.callbacks import SweepCallback
from maskfront.records.folder import SweepFolder
from maskfront.search.tune.callbacks import MemoryCallback
from tests.commands import assert_refused, run
from tests.sweeps.hooks import CountingSampler

ITEMS, TRIALS = 48, 9
SPEC = {
    "name": "own",
    "model": "tiny",
    "task": {"name": "puzzles", "count": 200},
    "items": {"search": ITEMS, "holdout": 8, "timing": 1},
    "baseline": {"length": 16},
    "space": {"block": [8, 16], "cache": "none", "rule": ["threshold", "eb"]},
    "budget": {"trials": TRIALS},
    "finalists": 2,
    "workers": {"max": 1},
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory, ray_cluster):
    """The folder, and what `status` and `report` said once a trial had ended, with Tune's own trials."""
    folder, meanwhile = tmp_path_factory.mktemp("own"), {}

    class Watcher(SweepCallback):
        def on_search_progress(self, progress):
            if progress.done > 3 and not meanwhile:
                meanwhile.update(status=run("status", folder, "--json"), report=run("report", folder))

    class AtTheEnd(tune.Callback):
        def on_experiment_end(self, trials, **info):
            meanwhile["tune's trials"] = trials

    named = {"sampler": "tests.sweeps.hooks:CountingSampler", "scheduler": "tests.sweeps.hooks:asha"}
    maskfront.sweep(SPEC | named, out=folder, callbacks=[CSVLoggerCallback(), Watcher(), AtTheEnd()])
    return SweepFolder(folder), meanwhile


def test_asha_stops_trials_but_not_the_baseline_and_nothing_more_is_decoded(swept):
    folder = swept[0]
    baseline, *others = folder.trials()
    stopped = [trial for trial in others if trial.status == "stopped"]
    assert (baseline.status, CountingSampler.told) == ("complete", TRIALS - 1)
    assert stopped
    for trial in stopped:
        assert (trial.stopped_by, len(folder.outputs(trial.trial, "search"))) == (None, trial.stopped_at)
        assert trial.stopped_at < ITEMS


def test_a_tune_logger_gets_every_rung(swept):
    logs = [pd.read_csv(path) for path in swept[0].path.glob("tune/*/*/progress.csv")]
    last = {log["trial"].iloc[-1]: (log["items"].iloc[-1], log["quality"].iloc[-1]) for log in logs}
    assert last == {
        trial.trial: (trial.stopped_at or ITEMS, pytest.approx(trial.figures["quality"]))
        for trial in swept[0].trials()
    }
    assert max(list(log["items"]) for log in logs if log["trial"].iloc[0]) == [4, 8, 12, 18, 27, 40, 48]


def test_a_users_callback_finds_the_results_of_tunes_ended_trials(swept):
    assert sorted(one.last_result["trial"] for one in swept[1]["tune's trials"]) == list(range(TRIALS))


def test_the_study_and_the_table_hold_the_folders_trials(swept):
    folder = swept[0]
    trials, study, table = (
        folder.trials(),
        maskfront.load_study(folder.path),
        maskfront.load_trials(folder.path),
    )
    values = [[trial.figures["quality"], trial.figures["latency_est_s"]] for trial in trials]
    assert (
        [one.values for one in study.trials] == table[["quality", "latency_est_s"]].values.tolist() == values
    )
    taus = [json.loads(trial.recipe)["rule"].get("tau") for trial in trials]
    assert [one.params.get("rule.threshold.tau") for one in study.trials] == taus
    assert table["rule.tau"].dropna().tolist() == list(filter(None, taus)) != []
    assert {trials[one.number].status for one in study.best_trials} == {"complete"}
    plot = optuna.visualization.plot_pareto_front(study)
    assert sum(len(trace.x) for trace in plot.data) == TRIALS
    assert optuna.visualization.plot_slice(study, target=lambda one: one.values[0], target_name="q").data


def test_the_dashboard_opens_the_study_file(swept):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(swept[0].study)))
    client = httpx.Client(
        transport=httpx.WSGITransport(optuna_dashboard.wsgi(storage)), base_url="http://localhost"
    )
    (listed,) = client.get("/api/studies").json()["study_summaries"]
    shown = client.get(f"/api/studies/{listed['study_id']}").json()
    assert (shown["name"], len(shown["trials"])) == ("own", TRIALS)


def test_status_tells_a_running_sweep_from_a_stopped_and_a_finished_one(swept, tmp_path):
    folder, meanwhile = swept
    running = json.loads(meanwhile["status"].stdout)
    assert (running["state"], running["budget"], running["baseline"]["trial"]) == ("running", TRIALS, 0)
    assert running["trials"]["complete"] + running["trials"]["stopped"] > 3
    assert_refused(meanwhile["report"], "still running")
    assert folder.front().advice in run("status", folder.path).stdout

    manifest, copy = folder.manifest(), SweepFolder(tmp_path)
    copy.write_manifest(manifest.model_copy(update={"concluded": None}))
    copy.write_trials(folder.trials())
    lines = dict(line.split(maxsplit=1) for line in run("status", tmp_path).stdout.splitlines()[:-1])
    assert lines["State"].startswith("not running")
    assert lines["Trials"].startswith(f"{TRIALS} of {TRIALS} done")
    assert lines["Best"].startswith(f"trial {manifest.best_trial}: quality")
    copy.write_manifest(manifest.model_copy(update={"concluded": None, "prices": {}}))
    copy.write_trials(folder.trials()[:1])  # As while the model loads.
    assert json.loads(run("status", tmp_path, "--json").stdout)["budget"] == TRIALS
    assert_refused(run("status", tmp_path / "nowhere"), "is not a sweep folder")


@pytest.mark.parametrize("lost", ["trials.parquet", "items.parquet", "replay.json", "outputs/search-00001-*"])
def test_a_finished_sweep_that_lost_a_file_keeps_its_report(swept, tmp_path, lost):
    folder = shutil.copytree(swept[0].path, tmp_path / "copy")
    next(folder.glob(lost)).unlink()
    assert_refused(run("report", folder), lost.partition("/")[0], "which repairs it")
    assert (folder / "report.html").read_bytes() == swept[0].report.read_bytes()
    if lost == "trials.parquet":
        assert_refused(run("status", folder), "trials.parquet is missing")
        for load in (maskfront.load_trials, maskfront.load_study):
            with pytest.raises(maskfront.UserError, match=r"trials\.parquet is missing"):
                load(folder)


def test_the_log_has_the_run_each_trial_and_the_verdict(swept):
    folder = swept[0]
    log = folder.log.read_text()
    assert all(f"Trial {trial.trial} {trial.status}" in log for trial in folder.trials())
    assert (log.count("A run of maskfront"), folder.front().advice in log) == (1, True)


def test_own_tuners_share_the_folder_and_a_sweep_on_the_callers_ray_is_silent(
    tmp_path, ray_cluster, monkeypatch
):
    def fit(param_space=None, **settings):
        config = tune.TuneConfig(max_concurrent_trials=1, reuse_actors=True, **settings)
        where = tune.RunConfig(storage_path=sweep.tune_path, verbose=0)
        return tune.Tuner(
            sweep.trainable, param_space=param_space, tune_config=config, run_config=where
        ).fit()

    heard, tunes = BufferingHandler(1000), []
    monkeypatch.setattr(MemoryCallback, "on_experiment_end", lambda _, trials, **info: tunes.extend(trials))
    heard.setLevel(logging.WARNING)
    with maskfront.open_sweep(SPEC | {"budget": {"trials": 6}}, tmp_path) as sweep:
        space = {"rule": {"name": "threshold", "tau": tune.uniform(0.5, 1)}}
        found = fit(space, search_alg=OptunaSearch(seed=0), metric="quality", mode="max", num_samples=2)
        (misspelt,) = fit({"rule": {"name": "threshold", "tua": 0.9}}).errors
        ours = fit(search_alg=sweep.searcher(), scheduler=sweep.scheduler(), num_samples=2)
        logging.getLogger("ray").addHandler(heard)
        sweep.search()
        logging.getLogger("ray").removeHandler(heard)
        front = sweep.confirm()
    table = maskfront.load_trials(tmp_path)
    given = table[table.origin == "given"]
    assert sorted(zip(given["rule.tau"], given.quality, strict=True)) == sorted(
        (result.config["rule"]["tau"], result.metrics["quality"]) for result in found
    )
    assert "Did you mean 'tau'" in str(misspelt)
    assert sorted(result.metrics["trial"] for result in ours) == [3, 4]
    assert front.trials == len(maskfront.load_study(tmp_path).trials) == 6
    assert [record.getMessage() for record in heard.buffer] == []
    assert {(len(one.metric_n_steps), "quality" in one.last_result) for one in tunes} == {(0, False)}


def test_the_example_runs(tmp_path, ray_cluster, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["own_tuner.py", str(tmp_path)])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_tuner.py"))
    table = maskfront.load_trials(tmp_path)
    assert sorted(table["rule.tau"].dropna()) == [0.5, 0.8, 0.95, 0.99]
    assert set(table.status) <= {"complete", "stopped"}
    assert names["front"].recommended.verdict == "confirmed"


@pytest.mark.parametrize(
    ("setting", "phrase"),
    [
        ("sampler=tpee", "Did you mean 'tpe'"),
        ("sampler=tests.sweeps.hooks:asha", "is a AsyncHyperBandScheduler"),
        ("scheduler=tests.sweeps.hooks:missing", "scheduler: cannot load"),
        ("callbacks=[json:JSONDecoder]", "callbacks: 'json:JSONDecoder'"),
    ],
)
def test_a_hook_that_cannot_serve_is_refused_before_anything_runs(setting, phrase):
    assert_refused(run("sweep", "--dry-run", "--set", setting), phrase)
