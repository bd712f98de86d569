import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.methods import Canvas
from maskfront_workloads.rules.quota import Quota, quota, steps_in_block
from tests.models import backbone, decode
from tests.rules.bench import PROMPT, commits, path


@given(length=st.integers(1, 40), block=st.integers(1, 40), steps=st.integers(1, 50))
def test_the_quotas_of_a_block_sum_to_its_masks(length, block, steps):
    canvas = Canvas(backbone("llada"), PROMPT, length, block)
    for first in range(canvas.start, canvas.end, block):
        canvas.open_block(first)
        quotas = []
        for step in range(steps_in_block(canvas, steps)):
            canvas.step = step
            quotas.append(quota(canvas, steps))
        canvas.write(canvas.block, 7)
        assert sum(quotas) == len(canvas.block)
        assert quotas == sorted(quotas, reverse=True)
        assert quotas[0] - quotas[-1] <= 1


@pytest.mark.parametrize(("steps", "block"), [(16, 8), (6, 8), (5, 16), (8, 6), (1, 16)])
def test_it_takes_as_many_passes_as_steps(steps, block):
    assert decode("llada", PROMPT, {"name": "quota", "steps": steps}, block=block).passes == steps


def test_per_step_holds_until_the_block_is_full():
    decoded = decode("llada", PROMPT, {"name": "quota", "per_step": 3}, block=8)
    assert [decoded.commit_steps.count(step) for step in range(decoded.steps)] == [3, 3, 2, 3, 3, 2]


@pytest.mark.parametrize(("order", "best"), [("confidence", 0), ("margin", 1), ("entropy", 2)])
def test_each_order_ranks_by_its_own_score(order, best):
    scores = {"margin": [0.2, 0.4, 0.1], "entropy": [1.0, 1.5, 0.7]}
    assert commits({"name": "quota", "order": order}, [0.6, 0.5, 0.55], **scores) == {best}


def test_a_tie_goes_to_the_leftmost_position():
    assert commits({"name": "quota", "per_step": 2}, [0.2, 0.7, 0.7, 0.7]) == {1, 2}


def test_the_random_order_follows_the_seed():
    rule = {"name": "quota", "per_step": 4, "order": "random"}
    assert Quota(order="random").needs.randomness
    assert path("llada", rule, seed=1) == path("llada", rule, seed=1) != path("llada", rule, seed=2)


def test_two_paces_are_refused():
    with pytest.raises(pydantic.ValidationError, match="not both"):
        Quota(steps=4, per_step=2)
