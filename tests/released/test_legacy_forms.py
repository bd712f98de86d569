"""What was measured before FoCore, TRACELOCK and steering were corrected stays as it was."""

import json
import shutil
import warnings

import pyarrow.parquet as pq
import pytest

import maskfront
from maskfront.config.spec import read_spec
from maskfront.methods import Recipe
from maskfront.sweeps.cautions import cautions_before
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.resume import open_manifest
from tests.released.stored import RELEASED, outputs, trials

STORED, NOTE = RELEASED / "focore", r"release 0\.1\.0.*corrected form"
PROMPTS = {row["item"]: row["prompt"] for row in pq.read_table(STORED / "items.parquet").to_pylist()}


def decoded(model, items, recipe=None):
    return [one.ids for one in model.generate_many([model.request(PROMPTS[item], recipe) for item in items])]


@pytest.mark.parametrize("trial", trials(STORED), ids=lambda row: row["trial"])
def test_a_stored_recipe_keeps_its_key_and_its_outputs(trial):
    model, stored = (
        maskfront.load("tiny", device="cpu", dtype="float32"),
        outputs(STORED, trial["trial"], "search"),
    )
    recipe = json.loads(trial["recipe"])
    assert Recipe(**recipe).resolved(model.description.info).key == trial["recipe"]
    with pytest.warns(UserWarning, match=NOTE):
        assert decoded(model, stored, recipe) == list(stored.values())


def test_a_published_recipe_decodes_as_it_was_measured(home, tmp_path):
    version = maskfront.publish(shutil.copytree(STORED, tmp_path / "focore"))
    with pytest.warns(UserWarning, match=NOTE):
        model = maskfront.load(f"{version}:baseline", device="cpu")
    stored = outputs(STORED, 0, "holdout")
    assert decoded(model, stored) == list(stored.values())


def test_the_same_spec_finds_its_folder_finished_and_a_new_one_corrected(tmp_path):
    spec = read_spec(RELEASED / "focore.yaml")
    resumed = make_plan(spec, shutil.copytree(STORED, tmp_path / "old"))
    assert open_manifest(resumed).concluded
    assert all(resumed.admits(row["recipe"]) for row in trials(STORED))
    assert any("corrected form" in note for note in cautions_before(resumed))
    fresh = make_plan(spec, tmp_path / "new")
    assert not any(recipe.is_legacy for recipe in (fresh.baseline, *fresh.first))
    assert not any("corrected form" in note for note in cautions_before(fresh))


def test_an_earlier_folder_keeps_its_default_rules(tmp_path):
    spec = read_spec(RELEASED / "focore.yaml", ["space={}"])
    old, new = shutil.copytree(STORED, tmp_path / "old"), tmp_path / "new"
    rules = [set(make_plan(spec, folder).space.rules.by_name) for folder in (old, new)]
    assert rules[1] - rules[0] == {"credit", "hierarchy"}


@pytest.mark.parametrize(
    "given",
    [
        {"rule": {"name": "focore_a", "radius": 8}, "guidance": "focore"},
        {"rule": "focore_a", "guidance": {"name": "focore", "freeze": False}},
    ],
)
def test_a_legacy_parameter_selects_the_legacy_forms_with_their_defaults(given):
    recipe = Recipe(**given).as_dict()
    assert recipe["rule"] == {"name": "focore_a", "tau": 0.02, "extra": 4, "radius": 8, "c_min": 0.8}
    assert recipe["guidance"] == {
        "name": "focore",
        "omega": 0.3,
        "k": 8,
        "k_js": 64,
        "decay": 0.9,
        "freeze": False,
    }


def test_only_a_controller_of_the_raw_state_gets_a_note():
    model = maskfront.load("tiny")
    with warnings.catch_warnings(action="error"):
        model.preset({"rule": "tracelock"})
        model.preset({"rule": "focore_a", "guidance": "focore"})
    with pytest.warns(UserWarning, match=NOTE):
        model.preset(
            {"rule": {"name": "tracelock", "part": str(RELEASED / "parts" / "tracelock.safetensors")}}
        )


def test_only_an_adaptive_schedule_that_follows_growth_gets_a_note():
    model = maskfront.load("tiny")
    steering = {"attributes": {"half": "late"}, "part": str(RELEASED / "parts" / "steering.safetensors")}
    with warnings.catch_warnings(action="error"):
        model.preset({"steering": {**steering, "schedule": "uniform"}})
        model.preset({"steering": {**steering, "name": "probe"}})
    with pytest.warns(UserWarning, match=f"steering part.*{NOTE}"):
        model.preset({"steering": steering})
