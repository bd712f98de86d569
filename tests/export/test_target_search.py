"""A spec's `target` keeps all that a sweep runs to what that engine can express."""

import json
from random import Random

import pytest

from maskfront.config.spec import read_spec
from maskfront.errors import UserError
from maskfront.export.target import load_target
from maskfront.methods import Recipe
from maskfront.search.space import ExcludedRecipe, InvalidRecipe
from maskfront.sweeps.planning.planner import make_plan
from tests.commands import run
from tests.models import GOLDEN


@pytest.fixture
def plan(tmp_path):
    rows = [f"Question {number}?,{number}\n" for number in range(12)]
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(rows))

    def build(model, recipes=None, **keys):
        task = {"name": "exact_match", "data": str(tmp_path / "items.csv")}
        spec = {"model": str(GOLDEN / model), "task": task, "baseline": {"length": 64}, **keys}
        return make_plan(read_spec(spec), tmp_path / "out", recipes)

    return build


def draws(plan, count=200):
    """Fails if a draw is wasted on a recipe that the target refuses."""
    rng = Random(0)
    for _ in range(count):
        try:
            yield plan.space.draw(lambda one: one.at(rng.random()), plan.model.info)
        except ExcludedRecipe:
            raise
        except InvalidRecipe:
            continue


@pytest.mark.parametrize(
    ("family", "target", "rules"),
    [
        ("sdar", "sglang", {"threshold", "quota", "edit"}),
        ("llada2", "sglang", {"threshold", "quota", "edit"}),
        ("nemotron", "sglang", {"threshold", "quota"}),
        ("nemotron", "vllm", {"threshold", "quota"}),
        ("diffusion_gemma", "sglang", {"renoise"}),
        ("diffusion_gemma", "vllm", {"renoise"}),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_every_draw_and_default_exports_and_no_draw_is_wasted(family, target, rules, plan):
    planned = plan(family, target=target)
    recipes = [planned.baseline, *planned.first, *draws(planned)]
    assert {recipe.rule.name for recipe in recipes} == rules
    assert len({recipe.key for recipe in recipes}) > 50
    for recipe in recipes:
        assert load_target(target).objection(recipe.as_dict(), planned.model.info) is None


def test_what_the_space_names_is_left_out_with_a_warning(plan):
    space = {
        "rule": {"quota": {"per_step": [1, 2]}, "eb": {}},
        "guidance": ["none", "cfg"],
        "temperature": {"low": 0, "high": 1},
        "defer_eos": [False, True],
    }
    with pytest.warns(UserWarning, match="left out of the search") as caught:
        planned = plan("sdar", target="sglang", space=space)
    places = {str(one.message).partition(":")[0] for one in caught}
    assert places == {
        f"space.{key}"
        for key in ("rule.eb", "rule.quota.per_step", "guidance.cfg", "temperature", "defer_eos")
    }
    assert {recipe.label for recipe in draws(planned, 20)} == {"quota, block 4"}


def test_start_from_keeps_only_what_exports(plan):
    start_from = [
        "eb",
        {"rule": {"name": "threshold", "tau": 0.7}},
        {"rule": "threshold", "forbid_eos": True},
    ]
    with pytest.warns(UserWarning, match="start_from.[02]: SGLang 1.0.1 cannot run") as caught:
        planned = plan("sdar", target="sglang", start_from=start_from)
    assert len(caught) == 2
    assert [recipe.label for recipe in planned.start.recipes] == ["threshold(tau=0.7), block 4"]


def test_neither_an_earlier_trial_nor_a_tuners_recipe_gets_past_the_target(plan):
    free, aimed = plan("sdar"), plan("sdar", target="sglang")
    recipe = free.space.near({"rule": {"name": "quota", "per_step": 2}}, free.model.info)
    assert (free.admits(recipe.key), free.tracks(recipe.key), free.conflict(recipe)) == (True, True, None)
    assert (aimed.admits(recipe.key), aimed.tracks(recipe.key)) == (False, False)
    assert "`rule.per_step` is always 1, not 2" in aimed.conflict(recipe)


@pytest.mark.parametrize(
    ("family", "keys", "words"),
    [
        ("sdar", {"target": "vllm"}, "target: vLLM 0.35.0 does not run"),
        ("llada", {"target": "sglang"}, "target: SGLang 1.0.1 does not run"),
        ("sdar", {"target": "sglnag"}, "sglang"),
        ("sdar", {"target": "sglang", "baseline": {"rule": "eb", "length": 64}}, "baseline: SGLang.*'eb'"),
        ("sdar", {"target": "sglang", "space": {"temperature": 0.5}}, "`temperature` is always 0"),
        ("sdar", {"target": "sglang", "recipes": [Recipe(rule="eb", length=64)]}, "eb: SGLang"),
    ],
)
def test_what_can_never_export_is_refused(family, keys, words, plan):
    with pytest.raises(UserError, match=words):
        plan(family, **keys)


def test_it_is_stored_only_where_it_is_set():
    assert "target" not in read_spec("demo-block").as_dict()
    assert read_spec("demo-block", ["target=sglang"]).as_dict()["target"] == "sglang"


def test_a_dry_run_names_the_target_and_its_rules(tmp_path):
    arguments = ("--set", "target=sglang", "--set", "space=null", "--out", tmp_path, "--dry-run", "--json")
    result = run("sweep", "demo-block", *arguments)
    ahead = json.loads(result.stdout)
    assert (result.returncode, ahead["target"], set(ahead["rules"])) == (
        0,
        "sglang",
        {"threshold", "quota", "edit"},
    )
