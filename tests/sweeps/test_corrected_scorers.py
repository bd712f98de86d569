"""A corrected scorer re-scores a stored sweep and says so. Any other sweep stays as it is."""

import json
from random import Random

import pytest

import maskfront
from maskfront import plugins
from maskfront.engine.request import Decoded, Work
from maskfront.records.folder import SweepFolder
from maskfront_workloads.tasks import answers, own_data
from tests.histories.fakes import FakeBackend, without_ray

pytestmark = pytest.mark.slow

CORRECTED = {"gsm8k", "svamp", "math500", "minerva_math", "number", "humaneval", "mbpp"}


class Talkative(FakeBackend):
    def __init__(self):
        super().__init__(0.01, Random(0))
        self.count = 0

    def decode(self, requests, chunk=64):
        self.count += len(requests)
        return super().decode(requests, chunk)

    def decoded(self, request):
        return Decoded([5], "The answer is 18. This took 2 steps.", Work(steps=4, passes=4), [0])


@pytest.fixture
def swept(tmp_path):
    (tmp_path / "items.csv").write_text("prompt,answer\n" + "".join(f"shuffle {n},18\n" for n in range(12)))

    def run(task):
        spec = {
            "model": "tiny",
            "task": {"name": task, "data": str(tmp_path / "items.csv")},
            "items": {"search": 4, "holdout": 8, "timing": 1},
            "baseline": {"length": 16},
            "space": {"rule": {"threshold": {"tau": 0.9}}},
            "margin": 0.1,
        }
        backend = Talkative()
        with without_ray(backend, Random(0)):
            return maskfront.sweep(spec, out=tmp_path / "out"), backend.count

    return run


def results(folder):
    files = [folder / "front.json", *(folder / "outputs").iterdir()]
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_only_the_corrected_scorers_say_that_they_are():
    names = plugins.names("tasks")
    assert {name for name in names if plugins.load("tasks", name).scorer_corrections} == CORRECTED


def test_a_corrected_scorer_scores_again_once_without_decoding_and_says_so(swept, tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(own_data.Number, "scorer_corrections", ())
        released.setattr(own_data, "final_number", answers.last_number)
        before, _ = swept("number")
    with pytest.warns(UserWarning, match="scorer of number has been corrected.*second look"):
        after, decodes = swept("number")
    assert (before.baseline.quality, after.baseline.quality, decodes) == (0, 1, 0)
    assert after.environment.scorer_fingerprint != before.environment.scorer_fingerprint
    assert {trial.figures["quality"] for trial in SweepFolder(tmp_path / "out").trials()} == {1}
    assert after.holdout.exploratory
    stored = results(tmp_path / "out")
    again, _ = swept("number")
    assert sum("has been corrected" in warning for warning in again.warnings) == 1
    assert results(tmp_path / "out") == stored


def test_a_new_sweep_hears_only_of_later_corrections(swept, monkeypatch):
    front, _ = swept("number")
    assert "corrected" not in json.dumps(front.warnings)
    monkeypatch.setattr(
        own_data.Number, "scorer_corrections", (*own_data.Number.scorer_corrections, "Later.")
    )
    with pytest.warns(UserWarning, match=r"scored again\. Later\."):
        later, _ = swept("number")
    assert later.environment.scorer_fingerprint != front.environment.scorer_fingerprint


def test_a_sweep_of_an_uncorrected_scorer_stays_finished(swept, tmp_path):
    swept("f1")
    stored = results(tmp_path / "out")
    front, decodes = swept("f1")
    assert (results(tmp_path / "out"), decodes, front.holdout.exploratory) == (stored, 0, False)
