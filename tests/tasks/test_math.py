from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from maskfront.tasks import Item
from maskfront_workloads.tasks.math import Math500
from maskfront_workloads.tasks.symbolic import Comparer


@pytest.fixture(scope="module")
def scorer():
    return Math500().scorer()


@pytest.mark.parametrize(
    ("reference", "output", "quality"),
    [
        (r"\frac14", r"So \boxed{0.25}.<|eot_id|>\boxed{1}", 1),
        (r"\frac14", r"So \boxed{0.26}.", 0),
        ("x^2 - 1", r"\boxed{1}, or rather \boxed{(x-1)(x+1)}", 1),
        (r"\{1, 2\}", r"\boxed{\{2, 1\}}", 1),
        ("(1, 2)", r"\boxed{(2, 1)}", 0),
        ("[2,5)", "Final Answer: The final answer is $[2, 5)$. I hope so.", 1),
        ("3", "\\boxed{3}\nFinal Answer: The final answer is $4$.", 0),
        ("3", "$\\boxed 3$\n\nProblem:\nNow \\boxed{4}", 1),
        ("66", "We discard $x = -62$ and keep $x = 66$.", 1),
        (r"\text{Evelyn}", r"\boxed{Evelyn}", 1),
        (r"Hence $\boxed{5}$ of 9.", r"\boxed{5}", 1),
    ],
)
def test_answers_are_compared_by_value(scorer, reference, output, quality):
    assert scorer.score([Item("", reference)], [output]) == [{"quality": quality, "unreadable": 0}]


def test_prose_is_unreadable(scorer):
    assert scorer.score([Item("", "3")], ["No idea."]) == [{"quality": 0, "unreadable": 1}]


@pytest.mark.slow
def test_an_endless_expression_is_given_up_on_in_any_thread_and_leaves_no_process():
    before = set(psutil.Process().children())
    comparer = Comparer(cpu_s=1)
    with ThreadPoolExecutor(1) as pool:
        verdicts = list(pool.map(comparer.matches, ["2", "2"], [r"\boxed{9^{9^{9^{9}}}}", r"\boxed{1+1}"]))
    assert verdicts == [None, True]
    del comparer
    assert set(psutil.Process().children()) <= before
