"""A sweep on a log of requests, whose answers are the baseline's outputs."""

import json
from collections import Counter
from random import Random

import maskfront
from benchmarks.waiting import share
from maskfront.engine.request import Decoded, Work
from tests.histories.fakes import FakeBackend, without_ray


class Drifting(FakeBackend):
    """Half of the baseline's outputs are empty. `threshold` keeps them all, and `eb` changes those."""

    def __init__(self):
        super().__init__(0.01, Random(0))
        self.of_baseline = Counter()

    def decode(self, requests, chunk=64):
        self.of_baseline.update(tuple(one.prompt_ids) for one in requests if one.recipe.rule.name == "quota")
        return super().decode(requests, chunk)

    def decoded(self, request):
        name = request.recipe.rule.name
        text = "A" if name == "eb" or share(request.prompt_ids) < 0.5 else ""
        passes = {"quota": 16, "threshold": 4, "eb": 2}[name]
        return Decoded([5], text, Work(steps=passes, passes=passes), [0])


def test_the_recipe_that_keeps_the_outputs_is_confirmed_and_the_baseline_is_not_decoded_again(tmp_path):
    requests = ({"body": {"messages": [{"role": "user", "content": f"shuffle {n}"}]}} for n in range(60))
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, requests)))

    def swept():
        spec = {
            "model": "tiny",
            "task": {"name": "agreement", "data": str(tmp_path / "log.jsonl")},
            "items": {"search": 20, "holdout": 40, "timing": 1},
            "baseline": {"length": 16},
            "space": {"rule": {"eb": {"gamma": 0.1, "order": "entropy"}, "threshold": {"tau": 0.9}}},
            "margin": 0.1,
        }
        backend = Drifting()
        with without_ray(backend, Random(0)):
            return maskfront.sweep(spec, out=tmp_path / "out"), backend.of_baseline

    front, decodes = swept()
    assert front.recommended.recipe["rule"]["name"] == "threshold"
    assert (front.baseline.quality, front.recommended.quality) == (1, 1)
    assert "readable" not in json.dumps(front.warnings)
    assert Counter(decodes.values()) == {1: 50, 2: 10}  # Ten are run again, for the noise floor.
    assert not swept()[1]
