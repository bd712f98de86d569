from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.statistics.across_tasks import confirm_across_tasks
from maskfront.statistics.discordant import PassFailSample

ITEMS, MARGIN, STUDIES = 150, 0.08, 2000


def test_a_recipe_must_pass_every_task_at_its_share_of_alpha():
    p_values = {"a": [0.001, 0.06], "b": [0.02, 0.001], "c": [0.03, 0.001]}
    assert confirm_across_tasks([["a"], ["b"]], p_values) == {"b"}
    assert confirm_across_tasks([["a"], ["c"]], p_values) == set()


def test_shares_are_pooled_and_passed_on():
    p_values = {"safe": [0.04], "bold": [0.02], "other": [0.045]}
    sequences = [["safe", "bold"], ["safe", "other"], []]
    assert confirm_across_tasks(sequences, p_values) == {"safe", "bold", "other"}


def test_nothing_is_confirmed_after_a_failure_or_a_recipe_that_was_not_run():
    assert confirm_across_tasks([["fails", "good"]], {"fails": [0.5], "good": [0]}) == set()
    assert confirm_across_tasks([["unrun", "good"]], {"good": [0]}) == set()


@given(
    st.lists(st.lists(st.integers(0, 5), unique=True), max_size=4),
    st.lists(st.floats(0, 0.06), min_size=6, max_size=6),
    st.integers(0, 5),
)
def test_leaving_a_recipe_unrun_never_confirms_another(sequences, values, unrun):
    p_values = {key: [value] for key, value in enumerate(values)}
    fewer = {key: value for key, value in p_values.items() if key != unrun}
    assert confirm_across_tasks(sequences, fewer) <= confirm_across_tasks(sequences, p_values)


@cache
def p_value(wins, losses):
    return PassFailSample.of(ITEMS, wins, losses).p_value(-MARGIN)


def simulated(losses, sequences):
    """The share of studies in which a recipe beyond the margin is confirmed, by us and by testing each
    task's winner at 5%; and the share in which we confirm a good one. `losses` is [recipe, task]."""
    random, is_bad = np.random.default_rng(0), np.max(losses, axis=1) >= MARGIN
    ours = plain = found = 0
    for _ in range(STUDIES):
        counts = [
            [random.multinomial(ITEMS, [0.01, 0.01 + one, 0.98 - one]) for one in row] for row in losses
        ]
        p_values = {key: [p_value(int(w), int(x)) for w, x, _ in row] for key, row in enumerate(counts)}
        confirmed = confirm_across_tasks(sequences, p_values)
        ours += any(is_bad[key] for key in confirmed)
        found += any(not is_bad[key] for key in confirmed)
        winners = []
        for task, sequence in enumerate(sequences):
            passed = np.cumprod([p_values[key][task] < 0.05 for key in sequence]).sum()
            winners += sequence[passed - 1 : passed]
        plain += any(is_bad[key] and max(p_values[key]) < 0.05 for key in winners)
    return ours / STUDIES, plain / STUDIES, found / STUDIES


@pytest.mark.parametrize("shift", [0, 1], ids=["on its own task", "on another task"])
def test_the_error_over_the_choice_stays_under_5_percent(shift):
    """Each of four tasks has a safe finalist, and a bold one that sits on the margin of just one task."""
    bold = MARGIN * np.roll(np.eye(4), shift, axis=1)
    ours, plain, found = simulated([*np.zeros((4, 4)), *bold], [[task, 4 + task] for task in range(4)])
    assert ours <= 0.05
    assert plain > 0.1
    assert found > 0.9
