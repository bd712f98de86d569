"""What keeps a late trial as cheap as an early one must not change what the search finds."""

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.spec import EDGE, GRID, SAMPLERS, read_spec
from maskfront.evaluation import pareto
from maskfront.evaluation.archive import ParetoArchive
from maskfront.evaluation.screen import Screen
from maskfront.records.rows import Trial
from maskfront.search.edge import EdgeSampler
from maskfront.search.tpe import BranchSampler
from maskfront.sweeps.planning.planner import make_plan
from tests.search.studies import Driver

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plan():
    settings = ["space={rule: {threshold: {}}}", "constraints={quality: {min: 3}}", "finalists=99"]
    return make_plan(read_spec("demo", settings), None)


def recipe(plan, tau):
    return plan.space.near({"rule": {"name": "threshold", "tau": tau}}, plan.model.info)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.booleans()), max_size=20), st.randoms())
def test_the_front_kept_trial_by_trial_is_that_of_all_trials_in_any_order(plan, rows, random):
    inside = recipe(plan, 0.9)
    keys = {True: inside.key, False: inside.model_copy(update={"length": 8}).key}
    trials = [
        Trial(
            at, keys[admitted], "search", "complete", figures={"quality": quality, "latency_est_s": latency}
        )
        for at, (quality, latency, admitted) in enumerate(rows)
    ]
    admitted = [trial for trial in trials if trial.recipe == inside.key]
    feasible = [trial for trial in admitted if trial.figures["quality"] >= 3] or admitted
    front = pareto.undominated([[-one.figures["quality"], one.figures["latency_est_s"]] for one in feasible])
    assert ParetoArchive(plan, random.sample(trials, len(trials))).finalists() == [
        feasible[at] for at in front
    ]


@given(st.lists(st.sets(st.sampled_from("abcdef")), max_size=8))
def test_parameters_are_grouped_as_optuna_groups_them(uses):
    sampler, study = BranchSampler(0), optuna.create_study()
    for names in uses:
        sampler.note(used := dict.fromkeys(names, optuna.distributions.FloatDistribution(0, 1)))
        study.add_trial(
            optuna.trial.create_trial(params=dict.fromkeys(names, 0), distributions=used, value=0)
        )
    theirs = optuna.search_space._GroupDecomposedSearchSpace().calculate(study).search_spaces
    assert sorted(map(sorted, sampler.groups)) == sorted(map(sorted, theirs))


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name not in (EDGE, GRID)])
def test_every_sampler_proposes_new_recipes_of_a_conditional_space(sampler):
    plan = make_plan(read_spec("demo", [f"sampler={sampler}", "constraints={quality: {min: 2}}"]), None)
    driver = Driver(plan, plan.spec.sampler)
    for number in range(12 if sampler == "gp" else 36):
        assert plan.admits(driver.tell(driver.ask(), number % 5, number % 7).recipe)
    states = [trial.state.name for trial in driver.study.study.trials]
    assert states == ["COMPLETE"] * len({trial.recipe for trial in driver.trials})


@pytest.mark.parametrize("sampler", ["nsga2", "nsga3"])
def test_genetic_samplers_breed_from_the_trials_that_they_are_told_of(sampler):
    plan = make_plan(read_spec("demo", ["space={rule: [threshold, eb, factor]}"]), None)
    driver = Driver(plan, sampler)
    for _ in range(16):
        driver.tell(recipe(plan, 0.8), 1, 0)
        driver.tell(plan.first[1], 0, 1)
    assert sum(driver.study.ask(lambda _: True) == recipe(plan, 0.8) for _ in range(20)) > 10


@pytest.mark.parametrize("sampler", ["tpe", "tpe_independent"])
def test_proposals_gather_where_the_trials_were_good(plan, sampler):
    driver, misses = Driver(plan, sampler), []
    for _ in range(50):
        proposed = driver.study.ask(lambda _: True)
        misses.append(abs(proposed.rule.tau - 0.8))
        driver.tell(proposed, 9 - misses[-1], misses[-1])
    assert sorted(misses[30:])[10] < sorted(misses[:10])[5] / 2


def test_the_samplers_history_stays_small_and_keeps_the_best_trials(plan):
    driver, same = Driver(plan, "tpe"), recipe(plan, 0.9)
    for number in range(400):
        driver.tell(same, *((1000 - number, -number) if number < 10 else (1000 - number, number)))
        if number % 7 == 0:
            driver.tell(same, 0, -99)  # It breaks the constraint.
    assert driver.ask().rule.name == "threshold"
    history = driver.study.study.sampler._history.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    assert len(history) < 250
    assert {(n - 1000, -n) for n in range(10)} <= {tuple(trial.values) for trial in history}


def test_a_stopped_trial_teaches_no_more_than_its_winner_reached(plan):
    driver = Driver(plan, "tpe")
    winner = driver.tell(recipe(plan, 0.9), 0.9, 2)
    driver.tell(recipe(plan, 0.8), 1, 3, status="stopped", stopped_by=winner.trial)
    driver.ask()
    assert driver.study.study.sampler._history.trials[1].values == [-0.9, 3]


@pytest.mark.parametrize("sampler", ["tpe", EDGE])
def test_a_sampler_takes_in_each_trial_once_however_late_it_ends(plan, sampler):
    if sampler == EDGE:
        sampler = EdgeSampler(Screen(0.04, 600, seeks_quality=False), plan.space, plan.model.info, seed=0)
    driver = Driver(plan, sampler)
    study = driver.study.study
    slow = Trial(99, recipe(plan, 0.7).key, "search")
    driver.study.start(slow)
    driver.tell(recipe(plan, 0.8), 1, 1)
    changes = [study.sampler._changed_trials(study) for _ in range(2)]
    slow.status, slow.figures = "complete", {"quality": 1, "latency_est_s": 1}
    driver.study.tell(slow)
    changes += [study.sampler._changed_trials(study) for _ in range(2)]
    assert [[(one.number, one.state.name) for one in trials] for trials in changes] == [
        [(0, "RUNNING"), (1, "COMPLETE")],
        [(0, "RUNNING")],
        [(0, "COMPLETE")],
        [],
    ]
