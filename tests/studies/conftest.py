"""Studies without Ray. `threshold` is faster at a lower `tau`, and fails on the `hard` items below 0.8."""

import json
from contextlib import contextmanager
from random import Random
from unittest.mock import patch

import pytest

from maskfront.backbones.description import describe
from maskfront.engine.request import Decoded, Work
from maskfront.errors import UserError
from tests.commands import run
from tests.histories.fakes import FakeBackend, without_ray
from tests.records.conftest import browser, tab  # noqa: F401

HOSTILE = "=1+1 <img src=x onerror=alert(1)> $x_1$ 50% a|b \\input{c} #& *d* [e](f)"
FIRST_WORDS = {"easy": "shuffle", "hard": "sudoku"}


class ByTask(FakeBackend):
    def __init__(self, broken=()):
        super().__init__(0.01, Random(0))
        self.requests, self._broken = [], broken
        self._hard = set(describe("tiny").encode("sudoku 1")) - set(describe("tiny").encode("shuffle 1"))

    def decoded(self, request):
        rule, task = request.recipe.rule, "hard" if self._hard <= set(request.prompt_ids) else "easy"
        if task in self._broken:
            raise UserError("every worker was lost")
        self.requests.append(request)
        tau = getattr(rule, "tau", 0.95)
        passes = 16 if rule.name == "quota" else round(10 * tau)
        return Decoded([5], "AB"[task == "hard" and tau < 0.8], Work(steps=passes, passes=passes), [0])


def two_tasks(folder):
    for name, word in FIRST_WORDS.items():
        (folder / f"{name}.csv").write_text("prompt,answer\n" + "".join(f"{word} {n},A\n" for n in range(90)))
    return {
        "name": "both",
        "model": ["tiny"],
        "task": [
            {"name": "exact_match", "data": str(folder / f"{name}.csv"), "as": name} for name in FIRST_WORDS
        ],
        "seed": [0, 1],
        "items": {"search": 12, "holdout": 60, "timing": 1},
        "baseline": {"length": 16},
        "space": {"rule": {"threshold": {"tau": [0.5, 0.8]}}},
        "margin": 0.1,
        "budget": {"trials": 3},  # To find that the space holds no more takes a second.
    }


@contextmanager
def scripted(backend=None):
    with (
        without_ray(backend or ByTask(), Random(0)),
        patch("maskfront.studies.run.finish_study_run"),
        patch("maskfront.studies.run.client_class"),
    ):
        yield


def swept(spec, out, *arguments, backend=None):
    file = out.with_suffix(".yaml")
    file.write_text(json.dumps(spec))
    with scripted(backend):
        return run("sweep", file, "--out", out, *arguments)


@pytest.fixture
def spec(tmp_path):
    return two_tasks(tmp_path)


@pytest.fixture(scope="session")
def methods_study(tmp_path_factory):
    """A finished grid over methods, with a paper's figure, and users' text in every place that takes it."""
    folder = tmp_path_factory.mktemp("methods")
    spec = two_tasks(folder) | {
        "aim": "methods",
        "sampler": "grid",
        "model": [{"name": "tiny", "as": HOSTILE}],
    }
    del spec["budget"]
    spec["space"]["rule"]["eb"] = {"gamma": 0.1, "order": "entropy"}
    spec["task"][1]["as"] = "_hard $5 & $6"
    spec["task"].append({"name": "exact_match", "data": f"{HOSTILE}.csv", "as": "absent"})
    figure = {"model": HOSTILE, "task": "easy", "method": "threshold", "quality": 0.7103}
    spec["study"] = {"paper": {"source": HOSTILE, "figures": [figure]}}
    spec["model"].append({"name": "tiny", "as": "whole", "with": {"task": spec["task"][:2]}})
    result = swept(spec, folder / "out")
    assert result.returncode == 1, result.stderr
    return folder / "out"
