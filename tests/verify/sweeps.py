"""Finished sweeps with a model's real outputs, made without Ray, and a shorthand for `verify`."""

import json
from random import Random

import maskfront
from maskfront.runtime.backend import WorkerInfo
from tests.commands import run, sets
from tests.histories.fakes import FakeBackend, without_ray


class InProcess(FakeBackend):
    def __init__(self, model):
        super().__init__(0.01, Random(0))
        self._model = maskfront.load(str(model), device="cpu", dtype="float32")

    async def describe(self):
        return WorkerInfo(self._model.description.info.identity, "a test", "cpu", "float32")

    async def decode(self, requests, chunk=64):
        yield list(enumerate(self._model.generate_many(requests)))

    def decoded(self, request):
        return next(self._model.generate_many([request]))


def run_on(model, *arguments):
    with without_ray(InProcess(model), Random(0)):
        return run(*arguments)


def evaluated(out, model, task, recipes, items, **keys):
    given = [word for recipe in recipes for word in ("--recipe", recipe)]
    what = ["--model", model, "--task", task, "--items", items, "--out", out]
    result = run_on(model, "eval", *what, *given, *sets(items__timing=1, **keys))
    assert result.returncode == 0, result.stderr
    return out


def verified(*arguments):
    """The report, whose `confirmed` must be what the exit status says."""
    result = run("verify", *arguments, "--json")
    assert result.returncode in (0, 1), result.stderr
    report = json.loads(result.stdout)
    assert report["confirmed"] == (result.returncode == 0)
    return report | {"stderr": result.stderr}
