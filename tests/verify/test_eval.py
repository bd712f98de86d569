"""`eval` takes published names and a spec."""

import json

import pytest

import maskfront
from maskfront.config.spec import read_spec
from maskfront.records.folder import SweepFolder
from maskfront.sweeps.comparison import plan_comparison, plan_comparison_of
from maskfront.sweeps.planning.plan import make_plan
from tests.commands import assert_refused, run
from tests.released.stored import RELEASED, outputs
from tests.verify.sweeps import run_on

pytestmark = pytest.mark.slow


@pytest.fixture
def published(original, home):
    return maskfront.publish(original, "puzzles", allow_unconfirmed=True)


def test_published_recipes_bring_their_model_task_items_and_parts(published, original, tmp_path):
    recipes = ["--recipe", f"{published}:1", "--recipe", "puzzles@recommended:3"]
    result = run_on("tiny", "eval", *recipes, "--out", tmp_path / "out", "--set", "items.timing=1")
    assert result.returncode == 0, result.stderr
    assert [outputs(tmp_path / "out", trial, "holdout") for trial in (0, 1)] == [
        outputs(original, trial, "holdout") for trial in (1, 3)
    ]


def test_a_published_name_stands_for_its_model(published, tmp_path):
    plan = plan_comparison(
        "puzzles@best", "puzzles", ["quota", f"{published}:1"], items=5, out=tmp_path / "out"
    )
    assert (plan.model.info.name, plan.first[0].label, len(plan.items.holdout)) == ("tiny", "threshold", 5)
    assert_refused(run("eval", "--recipe", "puzzles@7"), "has no version 7")
    assert_refused(run("eval", "--recipe", "quota", "--task", "puzzles"), "give --model")


def test_a_spec_gives_the_baseline_and_the_holdout_of_its_sweep(tmp_path):
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(f"shuffle {n},A\n" for n in range(30)))
    task = {"name": "exact_match", "data": str(tmp_path / "items.csv")}
    spec = read_spec(
        {"model": "tiny", "task": task, "space": {"length": [16, 24]}, "seed": 4, "aim": "front"}
    )
    with pytest.warns(UserWarning, match="leaves out the spec's aim, space"):
        plan = plan_comparison_of(spec, ["eb"])
    sweep = make_plan(spec, None)
    assert [case.id for case in plan.items.holdout] == [case.id for case in sweep.items.holdout]
    assert (plan.baseline, plan.first[0].length, plan.margin) == (sweep.baseline, 24, sweep.margin)
    assert plan.folder.location != sweep.folder.location


def test_the_command_runs_a_spec_but_never_in_its_sweeps_folder(tmp_path):
    arguments = ["eval", RELEASED / "spec.yaml", "--recipe", "eb", "--task", "{name: puzzles, size: 16}"]
    result = run_on("tiny", *arguments, "--out", tmp_path / "out", "--json")
    assert result.returncode == 0, result.stderr
    assert {point["label"] for point in json.loads(result.stdout)["front"]} == {"quota", "eb"}
    assert SweepFolder(tmp_path / "out").manifest().spec["task"]["size"] == 16
    assert_refused(run(*arguments, "--out", RELEASED / "sweep"), "holds a sweep")
