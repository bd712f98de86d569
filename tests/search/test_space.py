"""The conditional space and the searcher over it."""

import json
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.trial import TrialState

from maskfront.backbones.description import describe
from maskfront.config.spec import read_spec
from maskfront.methods import Range, Recipe
from maskfront.records.rows import Trial
from maskfront.search.parameters import Parameter
from maskfront.search.space import InvalidRecipe, Space
from maskfront.sweeps.planning.planner import make_plan
from tests.models import GOLDEN, MASKED_RULES
from tests.search.studies import Driver

TINY, DREAM = describe("tiny").info, describe(str(GOLDEN / "dream")).info
EVERYTHING = {
    "rule": "all",
    "guidance": "all",
    "block": [8, 32],
    "cache": ["none", "prefix", "dual"],
    "length": [16, 64],
}


def space(**given):
    return Space(given, Recipe(length=32, block=16))


def draws(space, count, backbone=TINY):
    rng = Random(0)
    for _ in range(count):
        try:
            yield space.draw(lambda parameter: parameter.at(rng.random()), backbone)
        except InvalidRecipe:
            continue


def driver_of(given):
    return Driver(replace(make_plan(read_spec("demo"), None), space=given), "tpe")


def search(given, loss, trials):
    driver, seen = driver_of(given), []
    while len(seen) < trials and (recipe := driver.ask()):
        seen.append(recipe)
        driver.tell(recipe, -loss(recipe)[0], loss(recipe)[1])
    return seen


@pytest.mark.parametrize("backbone", [TINY, DREAM], ids=["llada", "dream"])
def test_every_drawn_recipe_can_run_and_survives_its_record(backbone):
    everything = space(**EVERYTHING | {"cache": ["none", "dual"]})
    recipes = list(draws(everything, 500, backbone))
    assert {recipe.rule.name for recipe in recipes} >= set(MASKED_RULES) - {"wino"}
    for recipe in recipes:
        assert recipe.conflict(backbone) is None
        assert everything.admits(json.loads(recipe.key), backbone)
        assert Recipe.model_validate(json.loads(recipe.key)).resolved(backbone).key == recipe.key


def test_a_parameter_without_effect_is_neither_asked_nor_recorded():
    asked = []
    recipe = space(rule={"axon": {"gate": "coverage", "base": "threshold"}}).draw(
        lambda parameter: (asked.append(parameter.name), parameter.at(0.5))[1], TINY
    )
    assert "rule.axon.base.threshold.tau" in asked
    assert not {"rule.axon.alpha", "rule.axon.target_steps"} & set(asked)
    assert "alpha" not in recipe.as_dict()["rule"]
    assert {recipe.block for recipe in draws(space(rule="dream", block=[4, 8]), 20)} == {32}


def test_giving_alpha_implies_the_blend_gate():
    assert {
        recipe.rule.gate for recipe in draws(space(rule={"axon": {"alpha": {"low": 0, "high": 1}}}), 20)
    } == {"blend"}


def test_fixed_listed_ranged_and_omitted_parameters():
    rules = [recipe.rule for recipe in draws(space(rule={"localleap": {"tau": 0.97, "radius": [1, 3]}}), 60)]
    assert {rule.tau for rule in rules} == {0.97}
    assert {rule.radius for rule in rules} == {1, 3}
    assert len({rule.tau_relaxed for rule in rules}) > 20
    assert {recipe.block for recipe in draws(space(rule="threshold", block={"low": 2, "high": 4}), 60)} == {
        2,
        3,
        4,
    }


def test_each_method_starts_at_its_default_or_as_near_as_the_space_allows():
    given = space(
        rule={"threshold": {"tau": {"low": 0.1, "high": 0.5}}, "factor": {}},
        guidance=["none", "focore", "cfg"],
        block=[8, 16],
    )
    assert [recipe.label for recipe in given.starting_points(TINY)] == [
        "threshold(tau=0.5), block 16",
        "factor, block 16",
        "threshold(tau=0.5) + focore, block 16",
        "threshold(tau=0.5) + cfg(omega=1.0), block 16",
    ]
    assert space(rule="localleap").near({}, DREAM).rule.tau_relaxed == 0.8


def test_spellings_of_one_decoding_have_one_key():
    def key(**recipe):
        return Recipe.model_validate({"rule": "threshold", "length": 16, **recipe}).resolved(TINY).key

    assert (
        key()
        == key(block=16)
        == key(block=99)
        == key(guidance={"name": "cfg", "omega": 0})
        == key(guidance="none")
    )
    assert key(cache="dual") == key(cache="prefix") != key()


@given(
    ends=st.lists(st.floats(1e-4, 0.9999), min_size=2, max_size=2, unique=True).map(sorted),
    scale=st.sampled_from(["linear", "log", "logit"]),
    fraction=st.floats(0, 1),
)
def test_a_fraction_maps_into_its_range_and_back(ends, scale, fraction):
    parameter = Parameter("x", (), Range(*ends, scale), None)
    value = parameter.at(fraction)
    assert ends[0] <= value <= ends[1]
    assert parameter.at(parameter.fraction_of(value, parameter.domain)) == pytest.approx(value, rel=0.02)


def test_a_small_space_is_exhausted_without_a_repeat():
    small = space(rule={"quota": {"order": "margin"}, "threshold": {"tau": [0.5, 0.9]}}, block=[8, 16])
    assert len(search(small, lambda recipe: [0, 0], 100)) == (4 + 2) * 2


def test_tpe_homes_in_on_the_good_branch_and_value():
    def loss(recipe):
        miss = abs(recipe.rule.tau - 0.8) if recipe.rule.name == "threshold" else 1
        return [miss, miss + 0.01 * recipe.block]

    given = space(rule=["threshold", "factor", "eb", "quota"], block=[8, 16])
    late = search(given, loss, 60)[30:]
    # At random, one trial in twenty would be this close.
    assert sum(loss(recipe)[0] < 0.05 for recipe in late) >= 10


def test_a_wider_space_learns_from_the_trials_of_a_narrower_one():
    wider = driver_of(space(rule=["threshold", "eb"], block=[8, 16])).study
    earlier = list(draws(space(rule=["threshold", "factor"]), 20))
    figures = {"quality": 0, "latency_est_s": 0}
    wider.add(
        [Trial(at, one.key, "search", "complete", figures=figures) for at, one in enumerate(earlier)], {}
    )
    wider.ask(lambda _: True)
    learnt = wider.study.sampler._history.get_trials(states=[TrialState.COMPLETE])
    assert [trial.params["rule.threshold.tau"] for trial in learnt] == pytest.approx(
        [(recipe.rule.tau - 0.5) / 0.49 for recipe in earlier if recipe.rule.name == "threshold"]
    )


def test_a_suffix_is_searched_on_long_canvases_under_the_rules_that_allow_it():
    info, rng = describe("tiny").info, Random(0)
    drawn = {64: [], 128: []}
    for length, recipes in drawn.items():
        space = Space(None, Recipe(length=length))
        while len(recipes) < 60:
            with suppress(InvalidRecipe):
                recipes.append(space.draw(lambda one: one.at(rng.random()), info))
    assert not any(recipe.suffix for recipe in drawn[64])
    thinned = [recipe for recipe in drawn[128] if recipe.suffix]
    assert len({recipe.suffix.window for recipe in thinned}) > 5
    assert not any(recipe.conflict(info) for recipe in thinned)
