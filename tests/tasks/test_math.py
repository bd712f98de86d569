from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from maskfront.tasks import Item
from maskfront_workloads.tasks.math import Math500
from maskfront_workloads.tasks.symbolic import Comparer
from tests.benchmark_data import data_file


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
        ("7", "<think>It is \\boxed{5}?</think>No, it is 7.", 1),
        ("7", "We have $x$.\n### The Problem:\nSo \\boxed{7}", 1),
        ("7", "It is 7.\n\nProblem:\nNow \\boxed{4}", 1),
        ("18.9", r"Final Answer: The final answer is $\$18.90$, for $2$.", 1),
        ("-3, 5", r"$x_1 = \boxed{5}$, and $x_2 = \boxed{-3}$", 1),
        ("-3, 5", r"One root is \boxed{5}. The other is \boxed{-3}.", 1),
        ("-3, 5", r"\boxed{5}", 0),
        ("5", r"\[\boxed{3} \quad \text{or} \quad \boxed{5}\]", 0),
        ("5", r"\boxed{5}, \boxed{\boxed{5}}", 1),
        (r"\frac12", r"\boxed{0.5} or \boxed{\dfrac{1}{2}}", 1),
        (r"2\sqrt5", r"The answer is 2\sqrt{5} cm. It took 3 steps.", 1),
        (r"2\sqrt5", r"So the side must be 2\sqrt{5}.", 1),
        ("2", r"So the side must be 2\sqrt{5}.", 0),
        (r"2\sqrt5", "So the side is $2√5$ long.", 1),
        ("x^2 + xy", "<answer>xy + x²</answer>", 1),
        (r"\text{east}", "<answer>East.</answer>", 1),
        ("5", "<answer>5 square units</answer>", 1),
        ("5", "<answer>There are 5 of them.</answer>", 1),
        (r"\frac{\pi}{2}", r"\boxed{½π}", 1),
        (r"\sqrt{x+1}", r"\boxed{√(1+x)}", 1),
        (r"(-\infty, 2]", "\\boxed{(\N{MINUS SIGN}∞, 2].}", 1),
        ("7", r"\boxed{**7**}", 1),
        ("3t", r"\boxed{3}", 0),
        ("3t", r"\boxed{t \cdot 3}", 1),
        ("x + h", r"\boxed{h + x}", 1),
        ("2", r"\boxed{2ab}", 0),
        ("3", "So we get $3t$ in all.", 0),
        ("5", r"\boxed{5 m}", 1),
        ("15", r"\boxed{15 cm²}", 1),
        ("4", "Final Answer: The final answer is $3$. No.\nFinal Answer: The final answer is $4$.", 1),
        ("15", "So it covers 15m².", 1),
        ("2", "<answer>2 xy</answer>", 0),
        ("1000", "<answer>1 000</answer>", 1),
        ("[-3,2]", r"Not \boxed{[-3, 2]}, but its outside: \boxed{(-\infty, -3] \cup [2, \infty)}", 0),
        ("213_5", r"\boxed{213_{5}}", 1),
        ("213_5", r"\boxed{213}", 1),
        ("213_5", "So we get $213_{6}$ in all.", 0),
        ("0", r"\boxed{0.0000001}", 0),
        ("0.0000002", r"\boxed{2 \times 10^{-7}}", 1),
        ("(1, 2^{-99})", r"\boxed{(1, 2^{-98})}", 0),
        ("2^{-99}", r"\boxed{\frac{2}{2^{100}}}", 1),
        (r"\frac13", r"\boxed{0.333333}", 1),
    ],
)
def test_answers_are_compared_by_value(scorer, reference, output, quality):
    assert scorer.score([Item("", reference)], [output]) == [{"quality": quality, "unreadable": 0}]


def test_prose_is_unreadable(scorer):
    assert scorer.score([Item("", "3")], ["No idea."]) == [{"quality": 0, "unreadable": 1}]


@pytest.mark.parametrize("form", ["<answer>{}</answer>", r"So \boxed{{{}.}}"])
def test_references_of_math500_pass_bare_and_with_a_full_stop(scorer, form):
    """`benchmarks/scorers.py` checks all of them."""
    rows = Math500().rows(data_file("math500/test.jsonl"), "test")[::10]
    answers = [row["answer"] for row in rows]
    scores = scorer.score([Item("", answer) for answer in answers], [form.format(one) for one in answers])
    assert len(answers) == 50
    assert [answer for answer, score in zip(answers, scores, strict=True) if not score["quality"]] == []


@pytest.mark.slow
def test_an_endless_expression_is_given_up_on_in_any_thread_and_leaves_no_process():
    before = set(psutil.Process().children())
    comparer = Comparer(cpu_s=1)
    with ThreadPoolExecutor(1) as pool:
        verdicts = list(pool.map(comparer.matches, ["2", "2"], [r"\boxed{9^{9^{9^{9}}}}", r"\boxed{1+1}"]))
    assert verdicts == [None, True]
    del comparer
    assert set(psutil.Process().children()) <= before
