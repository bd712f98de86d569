"""Sweeps without Ray, on a fake `Backend` whose recipes behave as each test sets."""

from random import Random

from benchmarks.waiting import share
from maskfront.engine.request import Decoded, Work
from tests.histories.fakes import FakeBackend


class Scripted(FakeBackend):
    """`behave` gives a rule's passes, and the share of the items that it gets wrong."""

    def __init__(self, behave):
        super().__init__(0.01, Random(0))
        self._behave = behave

    def decoded(self, request):
        rule = request.recipe.rule
        passes, wrong = (16, 0) if rule.name == "quota" else self._behave(rule)
        return Decoded([5], "AB"[share(request.prompt_ids) < wrong], Work(steps=passes, passes=passes), [0])
