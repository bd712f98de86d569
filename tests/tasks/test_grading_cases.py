"""Outputs that graders are known to misjudge, and the published scorers that `check` repeats."""

import json
from functools import cache
from pathlib import Path

import pydantic
import pytest

from maskfront.tasks import Item
from maskfront.tasks.task import task_class
from tests.benchmark_data import graded

CASES = {
    path.stem: [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for path in Path(__file__).with_name("cases").glob("grading/*.jsonl")
}
CASES["svamp"] = CASES["gsm8k"]
CASES["number"] = [case for case in CASES["gsm8k"] if case["kind"] != "gsm8k-stop-word"]  # It has `stop`.
ROOT = {"prompt": 'def f():\n    """Three."""\n', "entry_point": "f", "test": "def check(f): assert f() == 3"}
THREE = {"test": "assert f() == 3"}


@cache
def scorer(name, **settings):
    consent = {"allow_code_execution": True} if name in ("humaneval", "mbpp") else {}
    return task_class(name)(**consent, **settings).scorer()


def quality(chosen, reference, output):
    return chosen.score([Item("", reference)], [output])[0]["quality"]


@pytest.mark.parametrize(
    ("name", "case"),
    [pytest.param(name, case, id=f"{name}-{case['kind']}") for name in sorted(CASES) for case in CASES[name]],
)
def test_a_known_trap_is_graded_rightly(name, case):
    assert quality(scorer(name), case["reference"], case["output"]) == case["expected"]


def test_number_measures_its_tolerance_from_an_expressions_value():
    near = scorer("number", tolerance=0.01)
    assert [quality(near, "0.33", output) for output in ("It is 1/3.", "It is x/0.33", "It is 1/4.")] == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("name", "protocol", "reference", "passed", "failed"),
    [
        ("gsm8k", "harness", "1800", "#### $1,800.\nQuestion: 2", "Question: how many?\n#### 1800"),
        ("gsm8k", "harness", "18", "18", "#### 18\nThat took 2 steps."),
        ("gsm8k", "cot", "18", "The answer is 18. Q: 2", "The answer is 18.00"),
        ("gsm8k", "opencompass", "1800", "The answer is 1800.00", "The answer is 1,800"),
        ("gsm8k", "d1", "18", r"\boxed{18} \boxed{2}", "The answer is 18."),
        ("math500", "harness", "7", "Final Answer: The final answer is $7$.", r"\boxed{7}"),
        ("math500", "opencompass", "7", r"\boxed{2} or \boxed{7}", "It is 7."),
        ("math500", "d1", r"\frac14", r"\boxed{x = \dfrac{1}{4}}", r"\boxed{0.25}"),
        ("humaneval", "harness", ROOT, "    return 3\nprint(", "    return 3\nThat is all."),
        (
            "humaneval",
            "opencompass",
            ROOT,
            "```\ndef f(): return 3```",
            "```\ndef f(): pass``````\ndef f(): return 3",
        ),
        ("mbpp", "harness", THREE, "def f(): return 3\n[DONE] Next", "def f(): return 3\nassert f() == 4"),
        ("mbpp", "dream", THREE, "def f(): return 3\n```", "def f(): return g()\n``````\ndef g(): return 3"),
    ],
)
def test_published_grading_keeps_the_protocols_own_faults(name, protocol, reference, passed, failed):
    published = scorer(name, protocol=protocol, grading="published")
    assert [quality(published, reference, output) for output in (passed, failed)] == [1, 0]
    assert quality(scorer(name), reference, failed) == 1


@pytest.mark.parametrize("name", ["gsm8k", "math500"])
def test_published_grading_gives_every_verdict_of_d1(name):
    published, rows = scorer(name, protocol="d1", grading="published"), graded(f"{name}_llada_d1")
    assert [r["id"] for r in rows if quality(published, r["reference"], r["output"]) != r["correct"]] == []


def test_published_grading_of_code_needs_a_protocol():
    with pytest.raises(pydantic.ValidationError, match="set `protocol` too"):
        task_class("mbpp")(grading="published")
