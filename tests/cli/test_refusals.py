"""Input that the user can mend gives exit status 2 and one message, before Ray starts."""

import json
import os
import subprocess

import pytest

from maskfront.records.folder import SweepFolder
from tests.commands import MASKFRONT, assert_refused, run, sets
from tests.models import GOLDEN

HEAD = "model: tiny\ntask: puzzles\n"


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr("maskfront.sweeps.run.cluster", lambda: pytest.fail("Ray was about to start"))


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        (HEAD + "budgte: {trials: 4}", ["line 3", "Did you mean 'budget'?"]),
        (HEAD + "budget:\n  trails: 4", ["line 4", "budget.trails", "Did you mean 'trials'?"]),
        (HEAD + "budget: {trials: many}", ["line 3", "budget.trials", "'many'"]),
        (
            HEAD + "space:\n  rule:\n    treshold: {}",
            ["line 5", "unknown rule 'treshold'. Did you mean 'threshold'?"],
        ),
        (HEAD + "space:\n  rule:\n    threshold: {tua: 1}", ["line 5", "Did you mean 'tau'?"]),
        (
            HEAD + "space:\n  rule:\n    threshold:\n      tau: {low: 0.9, high: 0.5}",
            ["line 6", "range is empty"],
        ),
        (
            HEAD + "space: {rule: {threshold: {tau: {low: -1, high: 1}}}}",
            ["threshold.tau", "greater than or equal to 0"],
        ),
        (HEAD + "space: {rule: {eb: {gamma: {low: 0, high: 1, log: true}}}}", ["must start above 0"]),
        (HEAD + "space: {rule: {axon: {base: {dwan: {}}}}}", ["axon.base.dwan", "Did you mean 'dawn'?"]),
        (HEAD + "space: {block: []}", ["space.block", "is empty"]),
        (HEAD + "space: {block: {low: 1.2, high: 1.8}}", ["space.block", "integer"]),
        (HEAD + "space: {cache: [dual, triple]}", ["space.cache", "'triple'"]),
        (HEAD + "space: {rule: saber, cache: dual, block: 8}", ["saber works on positions", "frozen"]),
        (HEAD + "space: {rule: focore_a}", ["focore_a reads the instability"]),
        (HEAD + "baseline: {rule: {name: quota, per_step: 0}}", ["line 3", "baseline.rule.per_step"]),
        (HEAD + "baseline: {rule: dawn, cache: dual}", ["line 3", "baseline", "frozen"]),
        (HEAD + "objectives: [quality, latncy]", ["line 3", "Did you mean 'latency'?"]),
        (HEAD + "objectives: [pass@4, latency]", ["Set `repeats`"]),
        (HEAD + "constraints: {quality: {}}", ["constraints.quality", "`min`"]),
        (HEAD + "workers: {min: 3, max: 2}", ["workers.max"]),
        (HEAD + "fit: {tracelock: {promts: 3}}", ["fit.tracelock.promts", "Did you mean 'prompts'?"]),
        (HEAD + "name: ../elsewhere", ["line 3", "name"]),
        (HEAD + "items: {search: 99999}", ["items.search", "Lower it"]),
        (HEAD + "space: {length: [16, 120]}", ["do not fit the 128 positions"]),
        ("task: puzzles", ["model", "required"]),
        ("model: tiny\ntask: puzles", ["line 2", "Did you mean 'puzzles'?"]),
        ("model: ./nowhere\ntask: puzzles", ["'./nowhere' is not a folder"]),
        ("model: tiny\ntask: {name: exact_match, data: ./none.csv}", ["none.csv"]),
        ("model: tiny\ntask: humaneval", ["allow_code_execution"]),
        (f"model: {GOLDEN / 'llada'}\ntask: puzzles", ["ships no tokenizer"]),
        ("- a list", ["a spec is a mapping"]),
    ],
)
def test_a_bad_spec(tmp_path, text, phrases):
    (spec := tmp_path / "spec.yaml").write_text(text)
    assert_refused(run("sweep", spec, "--out", tmp_path / "out"), *phrases)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["sweep", "dmeo"], "Did you mean 'demo'?"),
        (["sweep", "--set", "budget.trails=3"], "--set budget.trails=3: budget.trails"),
        (["sweep", "--set", "budget"], "KEY=VALUE"),
        (["generate", "--model", "tiny"], "either a PROMPT or --input"),
        (
            ["generate", "--model", "tiny", "--recipe", "{rule: treshold}", "shuffle AB"],
            "Did you mean 'threshold'?",
        ),
        (["generate", "--model", "tiny", "--recipe", "gone.yaml", "shuffle AB"], "cannot read gone.yaml"),
        (["generate", "--model", "tiny", "--dtype", "int3", "shuffle AB"], "unknown dtype"),
        (["generate", "--model", "tiny", "shuffle " + "A" * 200], "do not fit"),
        (["generate", "--model", GOLDEN / "dream", "--input", "gone.jsonl"], "cannot read gone.jsonl"),
        (
            ["eval", "--model", "tiny", "--task", "puzzles", "--recipe", "quota", "--recipe", "focore_a"],
            "guidance",
        ),
        (["check", "tiny"], "no published score"),
        (["score", "gsm9k", "outputs.jsonl"], "Did you mean 'gsm8k'?"),
        (["fit", "tracelock", "--model", "tiny", "--task", "puzzles", "--set", "lr=-1"], "lr"),
        (["report", "nowhere"], "not a sweep folder"),
    ],
)
def test_bad_arguments(arguments, phrase):
    assert_refused(run(*arguments), phrase)


def test_a_prompt_that_does_not_fit_is_named_by_its_line(tmp_path):
    (data := tmp_path / "items.csv").write_text(f"prompt,answer\nshuffle AB,BA\nshuffle {'A' * 150},A\n")
    task = json.dumps({"name": "exact_match", "data": str(data)})
    assert_refused(run("sweep", *sets(task=task, items="{}")), "items.csv, line 3", "do not fit")


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert_refused(run("sweep", "--out", tmp_path / "file" / "out"), "cannot write to the folder")


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert_refused(run("sweep", "--out", tmp_path), "holds files but no sweep")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_a_folder_that_another_sweep_is_writing(tmp_path):
    with SweepFolder(tmp_path).locked():
        assert_refused(run("sweep", "--out", tmp_path), "another sweep is writing")


def test_a_model_that_the_hub_does_not_give():
    command = [*MASKFRONT, "sweep", "--set", "model=nobody/no-such-model"]
    result = subprocess.run(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True)
    assert_refused(result, "nobody/no-such-model", "Check the spelling")
    assert len(result.stderr.splitlines()) == 1
