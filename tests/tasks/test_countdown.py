import pytest

from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks.countdown import Countdown


@pytest.mark.parametrize(
    ("output", "quality", "unreadable"),
    [
        (" (2 + 4) * 3\n\nNumbers: [1, 2]", 1, 0),
        (r"\boxed{1} <answer>\boxed{3 \times \left(4 + 2\right) = 18}</answer>", 1, 0),
        ("<answer>\n3 * (4 + 2)\n</answer>", 1, 0),
        (r"\boxed{\frac{4}{2} + 3}", 0, 0),
        (r"\boxed{18}", 0, 0),
        (r"\boxed{3 * 3 * 2}", 0, 0),
        (r"\boxed{4 / (2 - 2)}", 0, 0),
        (r"\boxed{4 ** 3 ** 2}", 0, 1),
        (r"\boxed{print(2 + 3 + 4)}", 0, 1),
        ("(" * 500, 0, 1),
    ],
)
def test_an_expression_must_use_each_number_once_and_reach_the_target(output, quality, unreadable):
    scores = Countdown().scorer().score([Item("", {"numbers": [2, 3, 4], "target": 18})], [output])
    assert scores == [{"quality": quality, "unreadable": unreadable}]


def test_generated_puzzles_are_distinct_solvable_and_follow_the_seed():
    task = Countdown(count=60)
    items = task.load(chat=True, seed=0).test
    assert len({str(item.prompt) for item in items}) == 60
    assert all(score["quality"] for score in task.scorer().score(items, list(map(task.ideal_output, items))))
    assert items == task.load(chat=True, seed=0).test != task.load(chat=True, seed=1).test


def test_an_unsolvable_puzzle_cannot_be_a_shot(tmp_path):
    (tmp_path / "train.jsonl").write_text('{"input": "1,1", "output": "9"}')
    with pytest.raises(UserError, match="line 1: a shot needs a solution"):
        Countdown(count=3, train_data=str(tmp_path / "train.jsonl"), shots=1).load(chat=False, seed=0)
