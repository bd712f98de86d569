"""Which part a sweep with steering takes, and what it refuses before any work."""

import pytest

from maskfront.callbacks import SweepCallback
from maskfront.config.spec import Spec
from maskfront.errors import UserError
from maskfront.fitting.store import stored_path
from maskfront.methods import Recipe
from maskfront.records.manifest import Manifest
from maskfront.sweeps.parts.fit import cases_for, fit_alone
from maskfront.sweeps.planning.planner import make_plan
from maskfront_workloads.steering.fitter import _digests
from tests.steering.parts import labelled, planted, random_part

WARM, COLD = "ABCDEFGH", "IJKLMNOP"


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKFRONT_HOME", str(tmp_path / "home"))
    (prompts := tmp_path / "prompts.txt").write_text("\n".join(planted(WARM + COLD, 12, 1)))

    def build(steering="sae", warm=WARM, cold=COLD, **more):
        texts = labelled(tmp_path / f"{warm}.csv", warm=warm, cold=cold)
        task = {"name": "attributes", "data": str(prompts), "attributes": {"tone": str(texts)}}
        keys = {
            "task": task | {"targets": {"tone": "warm"}},
            "space": {"rule": "quota", "steering": steering},
        }
        return Spec.model_validate({"model": "tiny", **keys, **more})

    return build


def store(plan, path):
    """A part as the fit of this plan would leave it."""
    part = random_part(plan.model.info)
    part.config = {**part.config, "texts": _digests(plan.texts["steering"]), "settings": {"layer": 1}}
    path.parent.mkdir(parents=True, exist_ok=True)
    part.save(path)
    return str(path)


def test_a_stored_part_serves_only_the_texts_that_it_was_fitted_on(spec):
    first = make_plan(spec(), None)
    assert first.parts_to_fit == ["steering"]
    store(first, stored_path("steering", first.model))
    assert make_plan(spec(seed=1), None).parts_to_fit == []
    assert make_plan(spec(warm=COLD, cold=WARM), None).parts_to_fit == ["steering"]


def test_a_folders_own_part_is_not_taken_for_another(spec, tmp_path):
    plan = make_plan(spec(), out := tmp_path / "sweep")
    plan.folder.path.mkdir(exist_ok=True)
    plan.folder.write_manifest(manifest_of(plan))
    store(plan, plan.folder.part_path("steering"))
    assert make_plan(spec(fit={"steering": {"layer": 1}}), out).parts_to_fit == []
    with pytest.raises(UserError, match=r"with layer 1, not 3.*--out"):
        make_plan(spec(fit={"steering": {"layer": 3}}), out)
    with pytest.raises(UserError, match="other texts or labels of 'tone'"):
        make_plan(spec(warm=COLD, cold=WARM), out)


def manifest_of(plan):
    facts = {"model": "tiny", "model_identity": plan.model.info.identity, "task": "attributes"}
    return Manifest(name="sweep", spec={}, search_fingerprint=plan.search_fingerprint, **facts)


def test_a_fit_that_would_drop_an_attribute_is_refused(spec):
    plan = make_plan(spec(), None)
    store(plan, stored_path("steering", plan.model))
    with pytest.raises(UserError, match="also steers topic"):
        fit_alone("steering", spec(), 8, 8, None, SweepCallback())


def test_a_comparison_fits_on_its_own_prompts_and_blocks(spec):
    plan = make_plan(spec(items={"search": 0}), None, [Recipe(steering="sae", length=8)])
    assert len(cases_for(plan.spec.fitter("steering"), plan.items, 8)) == 12
    assert plan.widest("steering") == 8


def test_every_listed_part_is_checked_and_fingerprinted(spec, tmp_path):
    plan = make_plan(spec(), None)
    one, other = store(plan, tmp_path / "one"), store(plan, tmp_path / "other")
    assert make_plan(spec({"part": [one, other]}), None).sources.keys() == {one, other}
    with pytest.raises(UserError, match="there is no file"):
        make_plan(spec({"part": [one, str(tmp_path / "missing")]}), None)


@pytest.mark.parametrize(
    ("attributes", "phrase"),
    [
        ({"tone": "wram"}, "'warm'"),
        ({"tnoe": "warm"}, "'tone'"),
        ([{"tone": "warm"}, {"tone": 1}], "has '1'"),
    ],
)
def test_a_target_without_texts_is_refused_before_the_fit(spec, attributes, phrase):
    with pytest.raises(UserError, match=phrase):
        make_plan(spec({"attributes": attributes}), None)


def test_steering_against_the_tasks_target_is_warned_of(spec):
    with pytest.warns(UserWarning, match="steered to 'cold', but scored against 'warm'"):
        make_plan(spec({"attributes": {"tone": "cold"}}), None)


@pytest.mark.parametrize("shape", [{"strength": 2}, [{"strength": 2}], {"sae": {"strength": 2}}])
def test_a_space_takes_steering_as_a_recipe_does(spec, shape):
    steering = make_plan(spec(shape), None).first[-1].steering
    assert (steering.name, steering.strength, steering.attributes) == ("sae", 2, {"tone": "warm"})


def test_a_class_that_yaml_reads_as_no_text_is_spelt_as_in_the_task():
    assert Recipe(steering={"attributes": {"a": True, "b": 1}}).steering.attributes == {"a": "true", "b": "1"}
