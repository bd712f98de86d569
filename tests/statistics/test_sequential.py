"""Early looks save items, never confirm, and cost next to no power."""

import numpy as np
import pytest

from maskfront.statistics import compare
from maskfront.statistics.sequential import finding_at, looks

ITEMS, MARGIN = 600, 0.04


def settled(loss, seed):
    """The finding, the items that it took, and whether one test of all the items would have confirmed."""
    draws = np.random.default_rng(seed).random(ITEMS)
    ours, baseline = draws > 0.03 + loss, draws < 0.97
    for size in looks(ITEMS):
        if finding := finding_at(ours[:size], baseline[:size], MARGIN, ITEMS):
            return finding, size, compare(ours, baseline, MARGIN).non_inferior
    raise AssertionError("no verdict")


@pytest.mark.parametrize("loss", [0, 0.02, 0.04])
def test_only_what_the_whole_holdout_confirms_is_confirmed_and_little_of_that_is_lost(loss):
    results = [settled(loss, seed) for seed in range(20)]
    for finding, size, would_pass in results:
        assert finding.verdict != "confirmed" or (size == ITEMS and would_pass)
    assert sum(would_pass and finding.verdict != "confirmed" for finding, _, would_pass in results) <= 1


def test_a_ruined_recipe_ends_at_the_first_look():
    finding, size, _ = settled(0.4, 0)
    assert (finding.verdict, finding.reached, size) == ("worse", True, 75)


def test_a_small_holdout_is_looked_at_once():
    assert (looks(20), looks(64)) == ([20], [24, 32, 48, 64])
