"""The sampler of `aim: ship`, over a real study, with results that a test makes up."""

import numpy as np

from maskfront.config.spec import read_spec
from maskfront.evaluation.screen import Screen
from maskfront.search.edge import EdgeSampler
from maskfront.sweeps.planning.planner import make_plan
from tests.search.studies import Driver

ITEMS = 32
SPACE = "space={cache: [none, dual], block: 8, rule: [threshold, factor, eb, klass, saber, wino]}"


def searched(proposals, earlier=(), seed=0):
    """The dual cache halves the cost of any rule, and ruins its quality."""
    plan, screen = make_plan(read_spec("demo", [SPACE]), None), Screen(0.04, 600, seeks_quality=False)
    baseline = np.array([np.zeros(ITEMS), np.full(ITEMS, 16.0)])
    screen.set_baseline(0, baseline)
    screen.add(0, baseline, may_win=True)
    driver = Driver(plan, EdgeSampler(screen, plan.space, plan.model.info, seed, earlier))
    driver.tell(plan.baseline, 1, 16)
    recipes = [plan.baseline]
    for number in range(1, proposals + 1):
        recipes.append(recipe := driver.ask())
        assert plan.admits(recipe.key)
        is_cached, cost = recipe.cache == "dual", 6 + 8 * getattr(recipe.rule, "tau", 1)
        losses = np.array([np.full(ITEMS, 0.7 * is_cached), np.full(ITEMS, cost / (1 + is_cached))])
        screen.add(number, losses, may_win=True)
        driver.tell(recipe, 1 - losses[0, 0], losses[1, 0])
    return recipes, screen


def test_a_setting_that_ruins_some_rules_is_not_tried_on_the_rest():
    recipes, _ = searched(30)
    assert len({recipe.key for recipe in recipes}) == 31
    assert sum(recipe.cache == "dual" for recipe in recipes) <= 6  # At random it would be 15.


def test_an_earlier_sweep_spares_that_lesson():
    recipes, screen = searched(20)
    earlier = [(recipes[number].as_dict(), seen) for number, seen in screen.estimates.items()]
    for seed in (1, 2, 3):
        cold, warm = (searched(5, known, seed)[0][1:] for known in ((), earlier))
        assert all(one.cache == "none" and getattr(one.rule, "tau", 1) < 0.6 for one in warm)
        assert any(one.cache == "dual" for one in cold)
