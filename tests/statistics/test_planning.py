import math

import pytest

from benchmarks.verdict import chance_to_pass, power_ceiling
from maskfront.statistics import certifiable_margin, items_needed


def normal_size(margin, spread):
    return ((1.6449 + 0.8416) * spread / margin) ** 2


@pytest.mark.parametrize(
    ("margin", "rate"), [(0.02, 0.05), (0.03, 0.15), (0.05, 0.05), (0.1, 0.15), (0.1, 0.5)]
)
def test_an_equal_pass_fail_recipe_is_confirmed_at_a_size_near_the_normal_one(margin, rate):
    items = items_needed(margin, math.sqrt(rate))
    assert chance_to_pass(items, 1, math.sqrt(rate), margin) >= 0.8
    assert items <= 1.3 * normal_size(margin, math.sqrt(rate))


@pytest.mark.parametrize("step", [0.5, 0.999])
@pytest.mark.parametrize(("margin", "spread"), [(0.02, 0.2), (0.05, 0.3), (0.05, 0.4)])
def test_an_equal_continuous_recipe_is_confirmed_at_a_size_near_the_normal_one(margin, spread, step):
    items = items_needed(margin, spread, binary=False)
    assert chance_to_pass(items, step, spread, margin) >= 0.8
    assert items <= 1.3 * normal_size(margin, spread)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("spread", [0.02, 0.05, 0.1, 0.14])
def test_a_small_spread_keeps_its_power_where_no_valid_test_could_be_as_quick_as_the_normal_one(
    spread, binary
):
    items = items_needed(0.05, spread, binary=binary)
    assert chance_to_pass(items, 1 if binary else 0.999, spread, 0.05) >= 0.8
    assert power_ceiling(math.ceil(1.3 * normal_size(0.05, spread)), spread**2, 0.05) < 0.8


@pytest.mark.parametrize("binary", [True, False])
def test_without_spread_the_size_is_what_rules_out_unseen_losses(binary):
    assert items_needed(0.03, 0, binary=binary) == math.ceil(math.log(0.05) / math.log(0.97))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(("items", "spread"), [(48, 0.05), (300, None), (1319, 0.5), (100_000, None)])
def test_size_and_margin_invert_each_other(items, spread, binary):
    margin = certifiable_margin(items, spread, binary=binary)
    needed = items_needed(margin, spread, binary=binary)
    assert needed == pytest.approx(items, rel=0.03)
    assert certifiable_margin(needed, spread, binary=binary) <= margin + 1e-8


@pytest.mark.parametrize("binary", [True, False])
def test_more_certainty_takes_more_items(binary):
    usual = items_needed(0.05, binary=binary)
    assert items_needed(0.05, binary=binary, alpha=0.01) > usual
    assert items_needed(0.05, binary=binary, power=0.95) > usual


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: items_needed(0), "margin"),
        (lambda: items_needed(0.05, math.nan), "spread"),
        (lambda: items_needed(0.05, power=1), "power"),
        (lambda: certifiable_margin(0), "at least one item"),
    ],
)
def test_a_question_without_an_answer_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
