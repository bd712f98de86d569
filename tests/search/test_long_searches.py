"""What keeps a late trial as cheap as an early one must not change what the search finds."""

from typing import get_args

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.spec import Sampler, read_spec
from maskfront.evaluation import pareto
from maskfront.evaluation.archive import ParetoArchive
from maskfront.records.rows import Trial
from maskfront.search.samplers import BranchSampler
from maskfront.search.study import Searcher
from maskfront.sweeps.plan import make_plan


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


@pytest.mark.parametrize("sampler", get_args(Sampler))
def test_every_sampler_proposes_new_recipes_of_a_conditional_space(sampler):
    plan, seen = make_plan(read_spec("demo", [f"sampler={sampler}"]), None), set()
    searcher = Searcher(plan.space, plan.model.info, 2, 0, plan.spec.sampler)
    for number in range(12 if sampler == "gp" else 36):
        proposed = searcher.propose(lambda one: one.key not in seen)
        seen.add(proposed.key)
        assert plan.admits(proposed.key)
        searcher.observe(proposed.as_dict(), [number % 5, number % 7], {"quality": number % 3 - 1})
    assert len(seen) == len(searcher.study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))


@pytest.mark.parametrize("sampler", ["nsga2", "nsga3"])
def test_genetic_samplers_breed_from_the_trials_that_they_are_told_of(sampler):
    plan = make_plan(read_spec("demo", ["space={rule: [threshold, eb, factor]}"]), None)
    searcher = Searcher(plan.space, plan.model.info, 2, 0, sampler)
    for _ in range(16):
        searcher.observe(recipe(plan, 0.8).as_dict(), [0, 0], {})
        searcher.observe(plan.first[1].as_dict(), [1, 1], {})
    assert sum(searcher.propose(lambda _: True) == recipe(plan, 0.8) for _ in range(20)) > 10


@pytest.mark.parametrize("sampler", ["tpe", "tpe_independent"])
def test_proposals_gather_where_the_trials_were_good(plan, sampler):
    searcher, misses = Searcher(plan.space, plan.model.info, 2, 0, sampler), []
    for _ in range(50):
        proposed = searcher.propose(lambda _: True)
        misses.append(miss := abs(proposed.rule.tau - 0.8))
        searcher.observe(proposed.as_dict(), [miss, miss], {})
    assert sorted(misses[30:])[10] < sorted(misses[:10])[5] / 2


def test_the_study_stays_small_and_keeps_the_best_trials(plan):
    searcher, data = Searcher(plan.space, plan.model.info, 2, 0), recipe(plan, 0.9).as_dict()
    for number in range(700):
        is_best = number < 10
        searcher.observe(data, [number, -number] if is_best else [number, number], {"quality": -1})
        searcher.observe(data, [-99, -99], {"quality": 1}) if number % 7 == 0 else None
    assert len(searcher.study.trials) < 250
    assert {(n, -n) for n in range(10)} <= {tuple(trial.values) for trial in searcher.study.trials}
    assert searcher.propose(lambda _: True).rule.name == "threshold"
