"""The validator of worked chains, and the task that draws them."""

import re
from random import Random

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront_workloads.tasks.chains import Chains
from maskfront_workloads.tiny_block import chains

drawn = st.integers(0, 10**6).map(lambda seed: chains.draw(Random(seed)))


@given(drawn)
def test_a_drawn_working_is_accepted_with_its_factors_in_either_order(example):
    chain, working = example
    assert chains.is_solved(chain, working)
    assert chains.is_solved(chain, re.sub(r"(\d)\*(\d)", r"\2*\1", working))


@given(drawn)
def test_changing_dropping_or_adding_any_one_symbol_is_rejected(example):
    chain, working = example
    wrong = {
        working[:place] + symbol + working[place + dropped :]
        for place in range(len(working) + 1)
        for symbol in ("", *chains.SYMBOLS)
        for dropped in (0, 1)
    }
    assert not any(chains.is_solved(chain, one) for one in wrong - {working})


@pytest.mark.parametrize(
    ("working", "solved"),
    [
        ("7+5=2;2*3=6;6+9=5;", True),
        ("7+5=2;3*2=6;6+9=5;", True),
        ("5+7=2;2*3=6;6+9=5;", False),
        ("7+5=2;4*4=6;6+9=5;", False),
        ("7+5=2;6+9=5;2*3=6;", False),
        ("7+5=2;2*3=6;", False),
        ("7+5=2;2*3=6;6+9=5;5+0=5;", False),
        ("5", False),
        ("", False),
    ],
)
def test_every_line_counts_and_not_only_the_result(working, solved):
    assert chains.is_solved("7+5*3+9", working) is solved


@given(drawn)
def test_roles_mark_the_factors_and_the_results(example):
    chain, working = example
    factors = {sign.start() + side for sign in re.finditer(r"\*", working) for side in (-1, 1)}
    results = {digit.start() for digit in re.finditer(r"(?<=[=;])\d", working)} - factors
    expected = dict.fromkeys(factors, chains.Role.FACTOR) | dict.fromkeys(results, chains.Role.RESULT)
    assert chains.roles(chain) == [expected.get(place, chains.Role.GIVEN) for place in range(len(working))]


def test_the_task_draws_thousands_of_distinct_chains_from_its_seed():
    items = Chains().load(chat=True, seed=0).test
    assert len({item.prompt for item in items}) == len(items) > 5900
    assert items == Chains().load(chat=True, seed=0).test
    assert items[:10] != Chains(count=10).load(chat=True, seed=1).test


@pytest.mark.parametrize("shots", [0, 1, 2])
def test_the_scorer_gives_full_marks_to_the_ideal_output_and_none_to_another_items(shots):
    task = Chains(count=20, shots=shots)
    items = task.load(chat=True, seed=0).test
    ideal = [task.ideal_output(item) for item in items]
    assert task.scorer().score(items, ideal) == [{"quality": 1}] * 20
    assert task.scorer().score(items, ideal[::-1]) == [{"quality": 0}] * 20


def test_shots_put_the_same_solved_chains_before_the_same_items():
    plain, with_shots = (Chains(count=20, shots=shots).load(chat=True, seed=0).test for shots in (0, 2))
    prefix = with_shots[0].prompt[:-1]
    assert [message["role"] for message in prefix] == ["user", "assistant"] * 2
    assert all(chains.is_solved(prefix[i]["content"], prefix[i + 1]["content"]) for i in (0, 2))
    assert [item.prompt for item in with_shots] == [
        [*prefix, {"role": "user", "content": item.prompt}] for item in plain
    ]


def test_more_shots_than_the_model_was_trained_on_are_refused():
    with pytest.raises(pydantic.ValidationError, match="shots"):
        Chains(shots=3)
