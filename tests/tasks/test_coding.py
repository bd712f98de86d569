import json

import pytest

from maskfront.errors import UserError
from maskfront.tasks import Item
from maskfront_workloads.tasks import sandbox
from maskfront_workloads.tasks.humaneval import HumanEval
from maskfront_workloads.tasks.mbpp import Mbpp
from maskfront_workloads.tasks.programs import find_program
from tests.benchmark_data import data_file

OPENING = 'import math\n\ndef root(x):\n    """The square root."""\n'
PROBLEM = Item("", {"prompt": OPENING, "entry_point": "root", "test": "def check(f):\n    assert f(9) == 3"})
WHOLE = "def root(x):\n    return math.sqrt(x)"


@pytest.mark.parametrize("kind", [HumanEval, Mbpp])
def test_nothing_is_read_or_run_without_consent(kind):
    task = kind(data="missing.jsonl")
    for work in (task.scorer, lambda: task.load(chat=False, seed=0)):
        with pytest.raises(UserError, match="allow_code_execution: true"):
            work()


@pytest.mark.parametrize(
    "output",
    [
        WHOLE,
        f"Certainly:\n{WHOLE}\nThat is all there is to it.",
        f"Here:\n```python\n{WHOLE}\n```\nAnd a worse one:\n```\ndef root(x): return 0\n```",
        f"```sh\npip install nothing\n```\n```\n{WHOLE}\n```",
        f"{WHOLE}\n```\nIt uses the library.",
        f"[BEGIN]\n {WHOLE}\n[DONE]\ndef root(x): return 0",
        f"{WHOLE}\nx = int(input())\nprint(root(x))\nassert root(4) == 5",
        f"{WHOLE}\n\ndef broken_off(x):\n    return [x,",
        f"{WHOLE}<|endoftext|><|endoftext|>".replace("\n", "\r\n"),
    ],
)
def test_the_program_is_found(output):
    assert find_program(output, opening=OPENING, name="root") == find_program(output) == WHOLE


DRAFT = "def root(x):\n    return x"


@pytest.mark.parametrize(
    "output",
    [
        f"```python\n{DRAFT}\n```\nWait, that forgets the root:\n```python\n{WHOLE}\n```",
        f"{DRAFT}\nThat is wrong, so here it is again:\n{WHOLE}",
        f"The outline:\n```\ndef root(x):\n    pass\n```\nIn full:\n```\n{WHOLE}\n```",
        f"```python\n{OPENING}```\nIn full:\n~~~Python\n{WHOLE}\n~~~",
        f"I will put it between [BEGIN] and [DONE].\n[BEGIN]\n{WHOLE}\n[DONE]",
        f"<think>\n{WHOLE}\n</think>That will do.",
        "1. Code:\n   ```py\n   def root(x):\n       return math.sqrt(x)\n   ```\n2. Done.",
        f"```\n{WHOLE}\n```\nUse it so:\n```\nx = input()\nprint(root(x))\n```",
    ],
    ids=range(8),
)
def test_drafts_outlines_and_examples_are_passed_over(output):
    assert find_program(output, opening=OPENING, name="root") == WHOLE


@pytest.mark.parametrize(
    "output",
    [
        "```\nimport math\n```\nand\n```\ndef f():\n    return math.isqrt(9)\n```",
        "```\nN = 1\ndef g():\n    return N + 2\nprint(g(0))\n```\nand\n```\ndef f():\n    return g()\n```",
        "```\ndef f():\n    return sum([1, 2])\n```\nThen:\n```\nsum = f()\n```",
        "def f():\n    return len(T)\nT = []\nfor i in range(3):\n    T.append(i)\nprint(T[9])",
        "def g():\n    return 3\nN = g()\nshown = g(0)\nprint(shown)\ndef f():\n    return N",
        "def f():\n    global n\n    n += 1\n    return n\nn = 2",
        "def f():\n    return g()\nif __name__ == '__main__':\n    f(0)\ndef g():\n    return 3",
        "def other():\n    return 0\n[BEGIN]\ndef f():\n    return 3",
    ],
    ids=range(8),
)
def test_a_program_holds_what_its_function_needs_and_no_demonstration(output):
    program = find_program(output, tests="assert f() == 3")
    assert sandbox.run([program, "assert f() == 3"], sandbox.Limits()).finished, program


def test_a_constant_after_the_function_is_kept():
    assert find_program("def f():\n    return N\nN = 3\nM = f()").endswith("N = 3")


@pytest.mark.parametrize(
    "output",
    ["", "I cannot.", OPENING, "def other(): pass", "    return (", "\0", "(" * 5000, "@a\n" * 500],
    ids=range(8),
)
def test_an_output_without_the_function_holds_no_program(output):
    assert find_program(output, opening=OPENING, name="root") is None


@pytest.mark.parametrize(
    ("output", "quality"),
    [
        ("    return math.sqrt(x)\n```\nDone.", 1),
        (WHOLE, 1),
        (f"from __future__ import annotations\n{WHOLE}", 1),
        ("    return x / 2", 0),
        ("    import sys; sys.exit(0)", 0),
        (f"import os\nos._exit(0)\n{WHOLE}", 0),
    ],
)
def test_an_output_passes_only_if_its_tests_do(output, quality):
    scores = HumanEval(allow_code_execution=True).scorer().score([PROBLEM], [output])
    assert scores == [{"quality": quality, "unreadable": 0}]


@pytest.mark.parametrize(("protocol", "quality"), [("harness", 0), ("dream", 1)])
def test_the_harness_stops_before_a_later_function_and_dream_does_not(protocol, quality):
    output = "    return later(x)\n\ndef later(x):\n    return x ** 0.5"
    scorer = HumanEval(allow_code_execution=True, protocol=protocol).scorer()
    assert scorer.score([PROBLEM], [output])[0]["quality"] == quality


def test_a_sandbox_that_runs_nothing_is_an_error_and_a_weak_one_a_warning(monkeypatch):
    task = Mbpp(allow_code_execution=True)
    monkeypatch.setattr(sandbox, "run", lambda *_: sandbox.Outcome(finished=False, isolated=True))
    with pytest.raises(UserError, match="sandbox cannot run"):
        task.scorer()
    monkeypatch.setattr(sandbox, "run", lambda *_: sandbox.Outcome(finished=True, isolated=False))
    with pytest.warns(UserWarning, match="can reach the network"):
        task.scorer()


def test_mbpp_splits_by_task_id_and_takes_the_authors_shots(tmp_path):
    rows = [
        {"task_id": n, "prompt": f"Task {n}.", "code": "f = 1", "test_list": ["assert f"], "test_imports": []}
        for n in (1, 2, 3, 4, 11, 510, 511, 601)
    ]
    (tmp_path / "mbpp.json").write_text(json.dumps(rows))
    pools = Mbpp(allow_code_execution=True, data=str(tmp_path / "mbpp.json")).load(chat=True, seed=5)
    assert (len(pools.test), len(pools.train)) == (2, 3)
    turns = [turn["content"] for turn in pools.test[0].prompt[::2]]
    assert all(f"Task {n}." in turn for n, turn in zip((2, 3, 4, 11), turns, strict=True))


def test_sanitized_mbpp_has_257_test_items():
    task = Mbpp(allow_code_execution=True, data=data_file("mbpp/sanitized-mbpp.json"))
    assert len(task.load(chat=False, seed=0).test) == 257
