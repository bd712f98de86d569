"""`eval` takes published names and a spec."""

import json
import re
import tempfile
from random import Random

import pytest

import maskfront
from maskfront.config.spec import read_spec
from maskfront.records.folder import SweepFolder
from maskfront.sweeps.comparison import plan_comparison, plan_comparison_of
from maskfront.sweeps.planning.planner import make_plan
from tests.commands import assert_refused, run
from tests.histories.fakes import without_ray
from tests.released.stored import RELEASED, outputs
from tests.sweeps.scripted import Scripted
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


@pytest.fixture
def table_spec(tmp_path):
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(f"shuffle {n},A\n" for n in range(90)))
    task = {"name": "exact_match", "data": str(tmp_path / "items.csv")}
    keys = {"baseline": {"length": 16}, "space": {"rule": "eb"}, "budget": {"trials": 2}, "margin": 0.2}
    return {"name": "table", "model": "tiny", "task": task, **keys}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_items_that_a_recipe_was_searched_on_confirm_it_only_as_exploratory(table_spec, tmp_path, home):
    (tmp_path / "spec.yaml").write_text(json.dumps(table_spec))
    both = ["--recipe", "table@1:baseline", "--recipe", "table@1"]

    def evaluated(*arguments):
        result = run("eval", *arguments, "--json", "--out", tempfile.mkdtemp(dir=tmp_path))
        return json.loads(result.stdout)["holdout"]["looks"], re.findall(r"searched (\d+) of", result.stderr)

    with without_ray(Scripted(lambda rule: (4, 0)), Random(0)):
        front = maskfront.sweep(table_spec, out=tmp_path / "sweep", progress=False)
        assert (front.search_items, front.holdout.items) == (30, 60)
        maskfront.publish(tmp_path / "sweep")
        assert evaluated(*both) == evaluated(tmp_path / "spec.yaml", "--recipe", "eb") == (1, [])
        assert evaluated(*both, "--items", 90) == (2, ["30"])
        assert evaluated(tmp_path / "spec.yaml", "--recipe", "eb", "--items", 70) == (2, ["10"])
        assert evaluated(tmp_path / "spec.yaml", *both[2:], "--items", 70) == (2, ["10"])
        assert evaluated(*both, "--set", "seed=1")[0] == 2


def test_search_keys_are_not_silently_ignored_without_a_spec():
    with pytest.warns(UserWarning, match="leaves out the spec's budget"):
        plan_comparison("tiny", "puzzles", ["quota", "eb"], items=5, overrides=["budget.hours=1"])


def test_a_folders_own_part_that_was_replaced_is_not_published(folder, home):
    path = folder / "parts" / "learn2pd.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    assert_refused(run("publish", folder, "--allow-unconfirmed"), "learn2pd.safetensors has changed")
