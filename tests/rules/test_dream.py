import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models import backbone, decode, request
from tests.rules.bench import PROMPT, commits, path


@given(st.lists(st.integers(51, 99), min_size=4, max_size=12))
def test_with_two_tokens_the_three_scores_give_one_order(percents):
    top = np.array(percents) / 100
    scores = {"margin": 2 * top - 1, "entropy": -top * np.log(top) - (1 - top) * np.log(1 - top)}
    first, *others = (
        commits({"name": "dream", "steps": 2, "order": order}, top, **scores)
        for order in ("confidence", "margin", "entropy")
    )
    assert others == [first, first]


@pytest.mark.parametrize("steps", [1, 3, 16, 20])
def test_the_last_step_leaves_no_mask(steps):
    decoded = decode("dream", PROMPT, {"name": "dream", "steps": steps})
    assert decoded.steps == steps
    assert max(decoded.commit_steps) == steps - 1
    assert min(decoded.commit_steps) >= 0
    assert backbone("dream").info.mask_id not in decoded.ids


def test_it_ignores_blocks():
    rule = {"name": "dream", "steps": 4}
    assert path("dream", rule, block=4) == path("dream", rule)


def test_sampling_from_the_top_token_alone_ignores_the_seed():
    rule = {"name": "dream", "steps": 4, "top_k": 1}
    assert path("dream", rule, temperature=1, seed=1) == path("dream", rule, temperature=1, seed=2)


def test_an_order_temperature_draws_the_positions():
    rule = {"name": "dream", "steps": 4, "order_temperature": 1}
    assert request(PROMPT, rule).recipe.is_random
    assert path("dream", rule, seed=1)[1] != path("dream", rule, seed=2)[1]
