from itertools import permutations

import numpy as np
import pytest

from benchmarks.verdict import collapses, flips
from maskfront import statistics  # pytest would collect a bare `testing_order` as a test.
from maskfront.statistics import confirm, confirm_each

BASELINE = np.arange(200) < 100


def recipe(wins=0, losses=0):
    scores = BASELINE.copy()
    scores[:losses] = False
    scores[100 : 100 + wins] = True
    return scores


def test_nothing_is_confirmed_after_the_first_failure():
    front = [recipe(2, 2), recipe(5, 12), recipe(30), recipe(losses=40)]
    findings = confirm(front, BASELINE, 0.05)
    assert [each.verdict for each in findings] == ["confirmed", "inconclusive", "inconclusive", "worse"]
    assert [each.reached for each in findings] == [True, True, False, False]
    assert not any(each.better for each in findings)


def test_a_point_that_was_not_reached_is_promised_no_remedy():
    _, passed_over = confirm([recipe(losses=40), recipe(2, 2)], BASELINE, 0.05)
    assert passed_over.comparison.non_inferior
    assert passed_over.comparison.items_to_settle is None


def test_the_order_of_fixed_recipes_does_not_decide():
    recipes = [recipe(losses=40), recipe(), recipe(5, 12)]
    for order in permutations(range(3)):
        findings = confirm_each([recipes[index] for index in order], BASELINE, 0.05)
        verdicts = dict(zip(order, (each.verdict for each in findings), strict=True))
        assert verdicts == {0: "worse", 1: "confirmed", 2: "inconclusive"}


def test_a_narrow_pass_is_confirmed_alone_but_not_as_one_of_many():
    narrow = recipe(7, 10)
    assert confirm_each([narrow], BASELINE, 0.055)[0].verdict == "confirmed"
    finding, *_ = confirm_each([narrow, *[recipe(losses=40)] * 4], BASELINE, 0.055)
    assert finding.verdict == "inconclusive"
    assert finding.comparison.items_to_settle > len(BASELINE)


def test_a_narrow_lead_is_better_alone_but_not_as_one_of_many():
    narrow, wide = recipe(12, 4), recipe(30)
    assert confirm([narrow], BASELINE, 0.05)[0].better
    findings = confirm([recipe()] * 4 + [narrow, wide], BASELINE, 0.05)
    assert all(each.verdict == "confirmed" for each in findings)
    assert [each.better for each in findings] == [False] * 5 + [True]


def test_the_order_weighs_spread_as_well_as_mean():
    front = [recipe(losses=90), recipe(41, 40), recipe(losses=80), recipe(), recipe(60), recipe(70)]
    assert statistics.testing_order(front, BASELINE, 0.05) == [5, 4, 3, 1, 2, 0]


def test_an_empty_front_has_no_findings():
    assert statistics.testing_order([], BASELINE, 0.05) == confirm([], BASELINE, 0.05) == []


@pytest.mark.parametrize("draw", [flips, collapses])
@pytest.mark.slow
def test_few_sweeps_confirm_one_of_100_recipes_just_beyond_the_margin(draw):
    rng = np.random.default_rng(0)
    sweeps, margin, wrong = 100, 0.1, 0
    for _ in range(sweeps):
        search, baseline = draw(rng, 100, 60, margin + 1e-4)
        front = search[np.argsort(-search.mean(axis=1))[:2]]
        order = statistics.testing_order(list(front), baseline, margin)
        holdout, baseline = draw(rng, len(front), 60, margin + 1e-4)
        wrong += any(each.verdict == "confirmed" for each in confirm(list(holdout[order]), baseline, margin))
    assert wrong / sweeps <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / sweeps)
