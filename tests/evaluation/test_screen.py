"""The screen's estimates and drops, and the ladder that is built on them."""

from itertools import pairwise

import numpy as np
import pytest

from maskfront.evaluation.ladder import ladder
from maskfront.evaluation.screen import Screen

ITEMS, RISK = 200, 0.2


def losses(cost, wrong=()):
    made = np.array([np.zeros(ITEMS), np.full(ITEMS, float(cost))])
    made[0, list(wrong)] = 1
    return made


def screen_of(*complete, margin=0.05, **options):
    screen = Screen(margin, 1000, seeks_quality=False, **options)
    screen.set_baseline(0, losses(16))
    for number, own in enumerate((losses(16), *complete)):
        screen.add(number, own, may_win=True)
    return screen


def test_cost_is_judged_first_and_on_four_items():
    screen = screen_of(losses(8))
    assert screen.drop(losses(9, range(4))[:, :4], RISK) == (1, "no faster than trial 1")
    assert screen.drop(losses(6, range(4))[:, :4], RISK) == (0, "outside the margin")
    assert screen.drop(losses(6)[:, :4], RISK) is None


def test_a_fast_trial_on_the_margin_does_not_shut_out_safer_ones():
    screen = screen_of(losses(4, range(0, ITEMS, 20)))
    assert (screen.leader, screen.drop(losses(8)[:, :32], RISK)) == (0, None)


@pytest.mark.parametrize("order", [1, -1])
def test_a_sure_trial_leads_a_doubtful_one_that_is_a_little_faster(order):
    sure, doubtful = losses(8), losses(7, range(0, ITEMS, 34))
    screen = screen_of(*[sure, doubtful][::order])
    assert 0.45 < min(screen.chance(1), screen.chance(2)) < 0.8
    assert screen.drop(losses(7.5)[:, :64], RISK) is None


def test_first_items_that_are_hard_or_slow_for_all_are_allowed_for():
    rivals = [losses(cost, range(2)) for cost in range(6, 15)]
    for own in rivals:
        own[1, :4] *= 3
    seen = screen_of(*rivals).estimate(rivals[0][:, :4])
    assert seen.loss < 0.1  # And not the half that it got wrong.
    assert seen.log_cost < np.log(0.55)  # And not 18 / 16.


def test_a_lucky_score_is_trusted_less_the_noisier_it_is():
    wrong, baseline = range(0, ITEMS, 10), losses(16, range(1, ITEMS, 10))
    screen = Screen(0.05, 1000, seeks_quality=False)
    screen.set_baseline(0, baseline)
    screen.add(1, losses(8, range(1, ITEMS, 10)))
    screen.add(2, losses(8, wrong))
    assert screen.estimates[2].loss == pytest.approx(screen.estimates[1].loss)
    assert screen.chance(1) > 0.99 > 0.75 > screen.chance(2)


def test_a_ladder_passes_over_a_doubtful_rung_that_gains_little():
    screen = screen_of(losses(8), losses(7.9, range(7)), losses(5, range(8)), losses(9, range(3)))
    assert ladder(screen, range(1, 5), 10) == [1, 3]


@pytest.mark.parametrize("seed", range(20))
def test_a_ladder_gets_faster_and_less_safe_with_each_rung(seed):
    random = np.random.default_rng(seed)
    screen = screen_of(*(losses(random.uniform(3, 20), range(random.integers(12))) for _ in range(15)))
    most = int(random.integers(1, 5))
    rungs = ladder(screen, range(1, 16), most)
    assert 1 <= len(rungs) <= most
    for lower, upper in pairwise([0, *rungs]):
        assert screen.estimates[upper].log_cost < screen.estimates[lower].log_cost
        assert min(screen.chance(upper), 0.99) <= screen.chance(lower)


def test_a_trial_that_was_stopped_on_items_hard_for_all_gets_a_second_chance():
    screen, unlucky = screen_of(losses(10)), losses(7, range(2))[:, :4]
    assert screen.drop(unlucky, RISK) == (0, "outside the margin")
    for number, own in ((2, unlucky), (3, losses(5, range(4))[:, :4]), (4, losses(12)[:, :4])):
        screen.add(number, own)
    assert list(screen.second_chances(RISK)) == []
    screen.add(5, losses(9, range(2)), may_win=True)
    screen.add(6, losses(8.5, range(2)), may_win=True)
    assert list(screen.second_chances(RISK)) == [2]  # The others are hopeless, or no faster.


def test_a_trial_over_a_limit_gets_no_second_chance():
    screen = Screen(0.05, 1000, seeks_quality=False, limits=[5])
    screen.set_baseline(0, np.r_[losses(16), losses(16)[1:]])
    for number, cost in ((1, 4), (2, 8)):
        screen.add(number, np.r_[losses(cost), losses(cost)[1:]][:, :4])
    assert list(screen.second_chances(RISK)) == [1]
