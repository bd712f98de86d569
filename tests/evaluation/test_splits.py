"""Search, held-out and fitting items share no prompt, and stay put when the sizes change."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.backbones.description import describe
from maskfront.config.spec import Items
from maskfront.errors import UserError
from maskfront.evaluation.splits import divide
from maskfront.sweeps.comparison import plan_comparison
from maskfront.tasks import Item, Pools, Task

TINY = describe("tiny")


class Listed(Task):
    test: list[str]
    train: list[str] = []  # noqa: RUF012

    def load(self, *, chat, seed):
        return Pools(
            *(
                [Item(text, place=f"row {n}") for n, text in enumerate(pool)]
                for pool in (self.test, self.train)
            )
        )


def prompts(cases):
    return [case.item.prompt for case in cases]


def numbers(count):
    return [str(number) for number in range(count)]


@pytest.mark.filterwarnings("ignore:.*repeat an earlier prompt")
@given(
    test=st.lists(st.sampled_from([*numbers(30), " 1", "2 "]), min_size=1),
    train=st.lists(st.sampled_from(numbers(40))),
    seed=st.integers(0, 9),
)
def test_no_prompt_is_in_two_places_and_none_is_lost(test, train, seed):
    items = divide(Listed(test=test, train=train), TINY, Items(), seed)
    used = [prompt.strip() for prompt in prompts([*items.search, *items.holdout, *items.spare])]
    assert sorted(used) == sorted({prompt.strip() for prompt in test + train})
    assert not {case.id for case in items.for_fitting(99, 16)} & {case.id for case in items.holdout}


def test_repeats_are_reported_with_their_place():
    with pytest.warns(UserWarning, match="1 items repeat .* row 2, which repeats row 0"):
        divide(Listed(test=["caf\u00e9 'A'", "B", "cafe\u0301  \u2018A\u2019"]), TINY, Items(), 0)


def test_the_search_uses_the_training_split():
    items = divide(Listed(test=numbers(10), train=list("ABCDE")), TINY, Items(search=3), 0)
    assert set(prompts(items.search)) < set("ABCDE")
    assert sorted(prompts(items.holdout)) == numbers(10)


def test_sizes_and_row_order_do_not_move_items():
    small = divide(Listed(test=numbers(100)), TINY, Items(search=10, holdout=20), 0)
    large = divide(Listed(test=numbers(100)[::-1]), TINY, Items(search=30, holdout=50), 0)
    fresh = divide(Listed(test=numbers(100)), TINY, Items(search=10, holdout=30, holdout_offset=20), 0)
    assert prompts(small.search) == prompts(large.search)[:10]
    assert prompts(small.holdout) + prompts(fresh.holdout) == prompts(large.holdout)


@pytest.mark.parametrize(
    ("sizes", "key"), [({"search": 11}, "search"), ({"search": 4, "holdout": 7}, "holdout")]
)
def test_too_few_items_are_refused(sizes, key):
    with pytest.raises(UserError, match=f"items.{key}: "):
        divide(Listed(test=numbers(10)), TINY, Items(**sizes), 0)


class Instructed(Task):
    def load(self, *, chat, seed):
        return Pools([Item([{"role": "system", "content": "1"}, {"role": "user", "content": "2"}])])


@pytest.mark.filterwarnings("error")
def test_a_system_message_that_the_chat_template_drops_gets_a_warning():
    divide(Instructed(chat=False), TINY, Items(), 0)
    with pytest.warns(UserWarning, match="'tiny' leaves out the opening system message"):
        divide(Instructed(), TINY, Items(), 0)


def test_comparisons_share_a_default_folder_only_if_their_prompts_are_the_same():
    def folder(task, items=20):
        return plan_comparison("tiny", task, ["quota"], items=items).folder.path

    assert folder("puzzles") == folder("puzzles", items=40)
    assert (
        folder("puzzles")
        == plan_comparison("tiny", "puzzles", ["quota"], overrides=["items.holdout_offset=5"]).folder.path
    )
    assert folder("puzzles") != folder({"name": "puzzles", "chat": False})
