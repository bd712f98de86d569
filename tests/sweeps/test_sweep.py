"""Sweeps on `tiny`, through the real Ray, Tune, Optuna and MLflow."""

import importlib
import json
import shutil

import pyarrow.parquet as pq
import pytest
import ray

import maskfront
from maskfront.records.folder import SweepFolder
from maskfront.tracking.client import connect
from maskfront_workloads.tasks.puzzles import Puzzles
from maskfront_workloads.tiny import CHECKPOINT
from tests.commands import assert_refused, run, sets

pytestmark = pytest.mark.usefixtures("ray_cluster")

SMALL = {
    "aim": "front",
    "dtype": "float32",
    "items": "{search: 24, holdout: 60, timing: 3}",
    "margin": 0.15,
    "space": "{block: [8, 16]}",
    "space__rule": "{threshold: {tau: [0.6, 0.95, 0.97]}, quota: {per_step: [1, 8], order: confidence}}",
    "budget__trials": 7,
}


def sweep(out, *flags, **overrides):
    return run("sweep", "--out", out, *flags, *sets(**SMALL | overrides))


def front_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def files_of(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "outputs").iterdir()}


def trials_of(folder):
    return pq.read_table(folder / "trials.parquet").to_pylist()


@pytest.fixture(scope="module")
def finished(tmp_path_factory, ray_cluster):
    folder = tmp_path_factory.mktemp("sweep")
    return folder, front_of(sweep(folder, "--json"))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def test_the_search_starts_from_the_baseline_and_repeats_nothing(finished):
    trials = trials_of(finished[0])
    assert [trial["trial"] for trial in trials] == list(range(7))
    assert {trial["status"] for trial in trials} == {"complete"}
    assert len({trial["recipe"] for trial in trials}) == 7
    assert (trials[0]["origin"], trials[0]["passes"]) == ("baseline", 16)
    assert all(trial["latency_est_s"] > 0 and "latency_s" not in trial for trial in trials)


def test_the_front_is_printed_stored_measured_and_judged(finished):
    folder, front = finished
    assert front == json.loads((folder / "front.json").read_text())
    assert (front["format"], front["environment"]["dtype"], front["environment"]["workers"]) == (
        1,
        "float32",
        2,
    )
    assert front["holdout"] == {"items": 60, "margin": 0.15, "looks": 1, "exploratory": False}
    assert front["noise_floor"] == {"items": 15, "outputs_changed": 0, "quality_difference": 0}
    assert front["baseline"]["trial"] == 0
    confirmed = [point for point in (front["baseline"], *front["front"]) if point["verdict"] == "confirmed"]
    assert front["recommended"] == min(confirmed, key=lambda point: point["latency_s"])
    assert any(point["recipe"]["rule"]["name"] == "threshold" for point in confirmed)
    assert all(point["verdict"] == "worse" for point in front["front"] if point["quality"] < 0.4)


def test_shipping_from_that_sweep_screens_recipes_within_its_decodes(finished, tmp_path):
    settings = {"space__rule": "{threshold: {}, quota: {per_step: 16}}", "budget": "{decodes: 200}"}
    front = front_of(
        sweep(tmp_path, "--json", aim="ship", start_from=finished[0], workers__max=1, **settings)
    )
    trials, folder = trials_of(tmp_path), SweepFolder(tmp_path)
    assert json.loads(trials[1]["recipe"]) in [point["recipe"] for point in finished[1]["front"]]
    assert sum(len(folder.outputs(trial["trial"], "search")) for trial in trials) <= 200
    assert len(maskfront.load_study(tmp_path).trials) == len(trials)
    assert (front["aim"], front["holdout"]["exploratory"]) == ("ship", False)
    client = connect()
    experiment = [client.get_experiment_by_name("maskfront/demo").experiment_id]
    (parent,) = client.search_runs(experiment, f"tags.`maskfront.sweep` = '{folder.manifest().id}'")
    runs = client.search_runs(experiment, f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'")
    stopped = sum(trial["status"] == "stopped" for trial in trials)
    assert (len(runs), sum(run.info.status == "KILLED" for run in runs)) == (len(trials), stopped)
    assert stopped


def test_stored_outputs_are_what_generate_gives_and_what_the_figures_count(finished):
    folder, front = finished
    record, model, point = (
        SweepFolder(folder),
        maskfront.load("tiny", device="cpu", dtype="float32"),
        front["front"][0],
    )
    items, held_out = record.items(), record.outputs(point["trial"], "holdout")
    again = model.generate_many(
        model.request(items[output.item]["prompt"], point["recipe"]) for output in held_out
    )
    assert [decoded.ids for decoded in again] == [output.ids for output in held_out]
    assert point["quality"] == pytest.approx(sum(output.scores["quality"] for output in held_out) / 60)
    assert not {output.item for output in held_out} & {output.item for output in record.outputs(0, "search")}
    assert pq.read_table(folder / "outputs").num_rows >= 7 * 24 + 60


def test_mlflow_has_a_child_run_for_each_trial(finished):
    client, sweep_id = connect(), SweepFolder(finished[0]).manifest().id
    experiment = [client.get_experiment_by_name("maskfront/demo").experiment_id]
    (parent,) = client.search_runs(experiment, f"tags.`maskfront.sweep` = '{sweep_id}'")
    children = client.search_runs(experiment, f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'")
    assert sorted(run.data.metrics["quality"] for run in children) == sorted(
        t["quality"] for t in trials_of(finished[0])
    )
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(parent.info.run_id)]


def test_the_same_command_again_does_no_work(finished, copy):
    result = sweep(copy)
    assert "Starting Ray" not in result.stderr
    assert json.dumps(finished[1]["recommended"]["recipe"]) in result.stdout
    assert files_of(copy) == files_of(finished[0])


def test_a_wider_space_and_budget_extend_it_and_a_faulty_rule_fails_alone(finished, copy):
    SweepFolder(copy).write_manifest(SweepFolder(copy).manifest().model_copy(update={"id": "extended"}))
    wider = "{eb: {}, 'tests.sweeps.faulty:Explosive': {fuse: 0.5}}"
    constraints = "{passes: {max: 15}}"
    result = sweep(
        copy,
        "--json",
        space__rule=wider,
        budget__trials=10,
        margin=0.2,
        constraints=constraints,
        objectives="[quality, latency, throughput]",
        concurrency=4,
    )
    front, trials = front_of(result), trials_of(copy)
    assert files_of(finished[0]).items() <= files_of(copy).items()
    assert [trial["recipe"] for trial in trials[:7]] == [trial["recipe"] for trial in trials_of(finished[0])]
    assert [(trial["status"], trial["origin"]) for trial in trials[7:9]] == [
        ("complete", "default"),
        ("failed", "default"),
    ]
    assert trials[8]["reason"] == "ZeroDivisionError: boom"
    assert front["holdout"]["exploratory"]
    assert {point["recipe"]["rule"]["name"] for point in front["front"]} == {"eb"}
    assert front["baseline"]["broken_constraints"] == ["passes"]
    assert front["recommended"]["metrics"]["passes"] <= 15
    assert all(point["throughput_rps"] > 0 for point in front["front"])


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"seed": 1}, "other search items"),
        ({"task__kinds": "[sudoku]"}, "other search items"),
        ({"dtype": "bfloat16"}, "the dtype float32"),
    ],
)
def test_a_folder_of_another_sweep_is_refused(copy, change, phrase):
    assert_refused(sweep(copy, **change), "holds a sweep of", phrase)


def test_a_folder_of_another_model_or_a_later_format_is_refused(copy, tmp_path):
    other = shutil.copytree(CHECKPOINT, tmp_path / "other")
    (other / "config.json").write_text((other / "config.json").read_text().replace("200.0", "300.0"))
    assert_refused(sweep(copy, model=other), "holds a sweep of the model tiny")
    (copy / "sweep.json").write_text((copy / "sweep.json").read_text().replace('"format": 1', '"format": 2'))
    assert_refused(sweep(copy), "from a later maskfront")


def test_a_changed_scorer_rescores_a_users_file_without_decoding(tmp_path):
    items = Puzzles(kinds=["sudoku"]).load(chat=True, seed=0).test[:30]
    (tmp_path / "items.csv").write_text(
        "prompt,answer\n" + "".join(f"{i.prompt},{i.reference}\n" for i in items)
    )
    (tmp_path / "mark.py").write_text(
        "def mark(output, reference):\n    return len(output) == len(reference)\n"
    )
    spec = {
        "model": "tiny",
        "task": {"name": "exact_match", "data": str(tmp_path / "items.csv")},
        "items": {"holdout": 0, "timing": 1},
        "baseline": {"length": 16},
        "space": {"rule": {"threshold": {"tau": 0.9}}},
        "workers": {"gpus": 0},
    }
    before = maskfront.sweep(spec, out=tmp_path / "out")
    work = pq.read_table(tmp_path / "out" / "outputs", columns=["ids", "rule_s"])
    spec["task"] |= {"name": "function", "function": f"{tmp_path / 'mark.py'}:mark"}
    after = maskfront.sweep(spec, out=tmp_path / "out")
    assert (before.trials, before.baseline.verdict) == (2, "inconclusive")
    assert 0 < before.baseline.quality < after.baseline.quality == 1
    # A decode that ran again would have taken another time.
    assert pq.read_table(tmp_path / "out" / "outputs", columns=["ids", "rule_s"]) == work


def test_eval_compares_fixed_recipes_over_seeds(tmp_path):
    recipes = [
        "quota",
        "{rule: {name: threshold, tau: 0.97}, temperature: 0.5}",
        "{rule: {name: quota, per_step: 16}}",
    ]
    arguments = [word for recipe in recipes for word in ("--recipe", recipe)]
    settings = sets(repeats=3, margin=0.25, items__timing=2, workers__gpus=0)
    front = front_of(
        run(
            "eval",
            "--model",
            "tiny",
            "--task",
            "puzzles",
            *arguments,
            "--items",
            40,
            "--out",
            tmp_path,
            "--json",
            *settings,
        )
    )
    points = sorted(front["front"], key=lambda point: point["trial"])
    assert [point["verdict"] for point in points] == ["confirmed", "confirmed", "worse"]
    assert [len(SweepFolder(tmp_path).outputs(trial, "holdout")) for trial in range(3)] == [40, 120, 40]
    assert (
        points[1]["metrics"]["pass@3"]
        >= points[1]["metrics"]["pass@1"]
        == pytest.approx(points[1]["quality"])
    )
    assert points[2]["comparison"]["losses"] > 20
    assert SweepFolder(tmp_path).trials()[1].mechanisms["fallbacks"] > 0


def test_an_interrupted_confirmation_resumes_with_the_same_front_and_look(finished, copy):
    record = SweepFolder(copy)
    record.write_manifest(record.manifest().model_copy(update={"concluded": None, "id": "interrupted"}))
    for path in (copy / "front.json", *copy.glob("outputs/holdout-*")):
        path.unlink()
    front = front_of(sweep(copy, "--json"))
    assert (front["front"], front["holdout"]) == (finished[1]["front"], finished[1]["holdout"])


def test_a_baseline_that_failed_is_tried_again_and_an_edited_rule_is_refused(tmp_path, monkeypatch):
    rule = tmp_path / "moody.py"
    rule.write_text(
        "import os\nfrom maskfront.methods import Move, Rule\n"
        "class Moody(Rule):\n    def step(self, canvas, seen):\n"
        f"        os.stat({str(tmp_path / 'ready')!r})\n        return Move(canvas.masked)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    ray.cloudpickle.register_pickle_by_value(importlib.import_module("moody"))  # The cluster is already up.
    small = {"baseline__rule": "moody:Moody", "budget__trials": 1, "items__holdout": 0, "workers__max": 1}
    assert_refused(sweep(tmp_path / "out", **small), "the baseline failed", "FileNotFoundError")
    (tmp_path / "ready").touch()
    assert front_of(sweep(tmp_path / "out", "--json", **small))["baseline"]["metrics"]["steps"] == 1
    rule.write_text(rule.read_text().replace("masked", "masked[:1]"))
    assert_refused(sweep(tmp_path / "out", **small), "an earlier version of moody:Moody")


def test_fit_stores_a_part_that_recipes_then_find(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKFRONT_HOME", str(tmp_path))
    result = run(
        "fit",
        "learn2pd",
        "--model",
        "tiny",
        "--task",
        "puzzles",
        "--allow-worse",
        *sets(prompts=20, epochs=50, workers="{max: 2, gpus: 0}"),
    )
    assert result.returncode == 0, result.stderr
    assert "0.1347 for the one that ships with the model" in result.stderr
    assert len(maskfront.load("tiny").request("shuffle AB", "learn2pd").part.items) == 20
    client = connect()
    (logged,) = client.search_runs([client.get_experiment_by_name("maskfront/parts").experiment_id])
    assert [artifact.path for artifact in client.list_artifacts(logged.info.run_id, "parts")] == [
        "parts/learn2pd.safetensors"
    ]
