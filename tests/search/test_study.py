"""The Optuna study holds the sweep's real trials, whichever sampler proposes them."""

import json
import warnings

import optuna
import pytest

from maskfront.config.spec import read_spec
from maskfront.records.rows import Trial
from maskfront.search.study_file import journal_storage, rebuild_study, stored_trials
from maskfront.sweeps.planning.planner import make_plan
from tests.search.studies import Driver

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def plan_of(space):
    return make_plan(read_spec("demo", [f"space={space}"]), None)


@pytest.mark.parametrize(
    "sampler",
    [
        lambda: "tpe",
        lambda: optuna.samplers.TPESampler(seed=0, n_startup_trials=4),
        lambda: optuna.samplers.NSGAIISampler(seed=0, population_size=4),
        lambda: optuna.samplers.RandomSampler(seed=0),
    ],
    ids=["ours", "tpe", "nsga2", "random"],
)
def test_each_trial_has_the_names_and_values_of_its_recipe(sampler):
    driver = Driver(plan_of("{rule: [threshold, eb], block: [8, 16]}"), sampler())
    for number in range(16):
        driver.tell(driver.ask(), number % 3, number % 5)
    told = driver.study.study.trials
    assert [one.values for one in told] == [[number % 3, number % 5] for number in range(16)]
    for ours, theirs in zip(driver.trials, told, strict=True):
        recipe = json.loads(ours.recipe)
        name = recipe["rule"]["name"]
        knob = {"threshold": "tau", "eb": "gamma"}[name]
        wanted = {"rule": name, f"rule.{name}.{knob}": recipe["rule"][knob], "block": recipe["block"]}
        assert wanted.items() <= theirs.params.items()


def test_a_stopped_trial_is_none_of_the_best_and_a_failed_one_has_failed():
    driver = Driver(plan_of("{rule: threshold}"), "random")
    driver.tell(driver.ask(), 0.5, 2)
    driver.tell(driver.ask(), 1, 1, status="stopped", stopped_by=0)
    driver.tell(driver.ask(), 1, 1, status="failed")
    study = driver.study.study
    assert [one.number for one in study.best_trials] == [0]
    assert [one.state.name for one in study.trials] == ["COMPLETE", "COMPLETE", "FAIL"]


def test_a_small_space_is_exhausted():
    driver = Driver(plan_of("{rule: {threshold: {tau: [0.7, 0.8, 0.9]}}, block: 16, cache: none}"), "tpe")
    taus = {json.loads(driver.tell(driver.ask(), 1, 1).recipe)["rule"]["tau"] for _ in range(3)}
    assert (taus, driver.ask()) == ({0.7, 0.8, 0.9}, None)


@pytest.mark.parametrize("kept", [1, 0.5, 0], ids=["whole", "truncated", "empty"])
def test_the_folders_trials_win_over_the_study_file(tmp_path, kept):
    plan, path = plan_of("{rule: threshold}"), tmp_path / "study.log"
    with path.open("wb") as file:
        driver = Driver(plan, "random", journal_storage(file))
        for _ in range(4):
            driver.tell(driver.ask(), 0, 1)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    for trial in driver.trials:
        trial.figures["quality"] = trial.trial / 10  # As after a change of the scorer.
    study = rebuild_study(plan.spec, driver.trials, stored_trials(path))
    assert [(one.values[0], one.params["rule.threshold.tau"]) for one in study.trials] == [
        (trial.trial / 10, json.loads(trial.recipe)["rule"]["tau"]) for trial in driver.trials
    ]


def test_a_users_sampler_is_not_shown_the_baseline_that_lies_outside_the_space():
    plan = plan_of("{rule: {threshold: {tau: [0.7, 0.8, 0.9]}}, block: [8, 16], cache: none}")
    driver = Driver(plan, optuna.samplers.BruteForceSampler(seed=0))
    driver.study.add([Trial(99, plan.baseline.key, "baseline", "failed")], {})
    recipes = {driver.tell(driver.ask(), 1, 1).recipe for _ in range(6)}
    assert (len(recipes), len(driver.study.study.trials), driver.ask()) == (6, 6, None)


def test_a_value_outside_the_space_is_replaced_with_a_warning():
    sampler = optuna.samplers.PartialFixedSampler(
        {"rule.threshold.tau": 0.01}, optuna.samplers.RandomSampler(0)
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        Driver(plan_of("{rule: threshold, block: [8, 16]}"), sampler).ask()
    assert any("threshold.tau that the space does not hold" in str(one.message) for one in caught)
