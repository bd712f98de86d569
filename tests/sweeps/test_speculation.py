"""A sweep chooses `speculate` for its finalists by timing alone."""

import json
from random import Random

import pytest

from maskfront.backbones.description import describe
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.errors import UserError
from maskfront.methods.method import EDITION
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.planning.viable_space import viable_space
from maskfront.sweeps.run import run_sweep
from tests.histories.fakes import FakeBackend, without_ray
from tests.models import GOLDEN

SPEC = {
    "model": "tiny",
    "task": {"name": "puzzles", "kinds": ["shuffle"], "count": 100},
    "items": {"search": 8, "holdout": 16, "timing": 4},
    "space": {"rule": ["threshold", "eb"]},
    "budget": {"trials": 4},
    "aim": "front",
}


def swept(folder, slowdowns, *overrides):
    """`slowdowns` are by the number of guesses."""

    class Backend(FakeBackend):
        async def measure(self, requests, warm_for=None):
            return [(slowdowns[one.recipe.speculate], 1) for one in requests]

    plan = make_plan(read_spec(SPEC, overrides), folder)
    with without_ray(Backend(1, Random(0)), Random(0)):
        front = run_sweep(plan, SweepCallback())
    assert not any("speculate" in json.loads(trial.recipe) for trial in plan.folder.trials())
    return {(point.recipe.get("speculate", 0), point.latency_s) for point in front.points}


@pytest.mark.parametrize(
    ("slowdowns", "overrides", "expected"),
    [
        ({0: 1, 1: 0.8, 3: 0.6, 7: 0.59}, [], (3, 0.6)),
        ({0: 1, 1: 1.2}, [], (0, 1)),
        ({0: 1}, ["space.speculate=0"], (0, 1)),
        ({0: 1, 5: 0.5}, ["space.speculate=[5, 0]"], (5, 0.5)),
        ({2: 3}, ["baseline={speculate: 2}"], (2, 3)),
    ],
    ids=[
        "as far as it pays",
        "on a busy processor",
        "switched off",
        "among the spec's",
        "the baseline's own",
    ],
)
def test_every_finalist_and_the_baseline_get_the_guesses_that_pay(tmp_path, slowdowns, overrides, expected):
    assert swept(tmp_path, slowdowns, *overrides) == {expected}


def test_finalists_are_timed_again_once_they_may_not_guess(tmp_path, monkeypatch):
    assert swept(tmp_path, {0: 1, 1: 0.5, 3: 0.5}) == {(1, 0.5)}
    monkeypatch.setattr("maskfront.sweeps.confirmation.speculation._USUAL", (0,))  # As with a `target`.
    assert swept(tmp_path, {0: 1}, "margin=0.5") == {(0, 1)}


def test_guesses_are_refused_for_a_model_without_masks():
    spec, model = read_spec(SPEC, ["space={speculate: [0, 3]}"]), describe(str(GOLDEN / "diffusion_gemma"))
    with pytest.raises(UserError, match=r"space\.speculate.*no next canvas to guess"):
        viable_space(spec.for_model(model), model, EDITION, is_legacy=False)


def test_a_range_of_guesses_is_refused():
    with pytest.raises(UserError, match=r"space\.speculate.*List them"):
        read_spec(SPEC, ["space.speculate={low: 0, high: 7}"])
