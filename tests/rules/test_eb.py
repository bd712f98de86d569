import pytest

from tests.rules.bench import commits, path


@pytest.mark.parametrize(
    ("order", "gamma", "expected"),
    [
        # By entropy the order is 1, 3, 0, 2, and the prefixes spend 0, 0.1, 0.3 and 0.8.
        ("entropy", 0.05, {1}),
        ("entropy", 0.25, {1, 3}),
        ("entropy", 0.35, {0, 1, 3}),
        ("entropy", 0.85, {0, 1, 2, 3}),
        # By confidence it is 2, 1, 0, 3. The largest entropy comes first and is free: 0, 0.1, 0.6 and 0.8.
        ("confidence", 0.35, {1, 2}),
        ("confidence", 0.65, {0, 1, 2}),
    ],
)
def test_a_worked_step(order, gamma, expected):
    rule = {"name": "eb", "gamma": gamma, "order": order}
    assert commits(rule, [0.7, 0.8, 0.9, 0.6], entropy=[0.5, 0.1, 0.9, 0.2]) == expected


@pytest.mark.parametrize("order", ["confidence", "margin", "entropy"])
def test_no_budget_commits_one_token_a_step(order):
    plain = path("llada", {"name": "quota", "order": order}, length=8)
    assert path("llada", {"name": "eb", "gamma": 0, "order": order}, length=8) == plain


def test_a_huge_budget_fills_each_block_at_once():
    assert path("llada", {"name": "eb", "gamma": 1e6}, block=8)[1] == [0] * 8 + [1] * 8
