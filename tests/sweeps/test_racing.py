"""A raced sweep, and what becomes of its stopped trials when the question changes."""

import json
import shutil
from contextlib import closing
from itertools import count

import pytest

import maskfront
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.folder import SweepFolder
from maskfront.runtime.loop import BackgroundLoop
from maskfront.search.budget import SearchBudget
from maskfront.search.tune.scheduler import RacingScheduler
from maskfront.search.tune.searcher import RecipeSearcher
from maskfront.sweeps.cautions import cautions
from maskfront.sweeps.planning.planner import make_plan
from maskfront.tracking.client import connect
from tests.search.studies import Driver

pytestmark = pytest.mark.usefixtures("ray_cluster")

ITEMS = 96
SPEC = {
    "name": "raced",
    "model": "tiny",
    "task": {"name": "puzzles", "count": 200},
    "items": {"search": ITEMS, "holdout": 0, "timing": 1},
    "objectives": ["quality", "passes"],
    "baseline": {"rule": {"name": "threshold", "tau": 0.9}, "length": 16},
    # Each takes 8 passes, which is more than the baseline, and gets far fewer puzzles right.
    "space": {"block": [2, 4, 8, 16], "rule": {"quota": {"per_step": 2, "order": "confidence"}}},
    "margin": 0.08,
    "workers": {"max": 1},
}


@pytest.fixture(scope="module")
def raced(tmp_path_factory, ray_cluster):
    folder = SweepFolder(tmp_path_factory.mktemp("raced"))
    front = maskfront.sweep(SPEC, out=folder.path)
    stopped = [trial for trial in folder.trials() if trial.status == "stopped"]
    assert stopped
    return folder, front, stopped


@pytest.fixture
def resumed(raced, tmp_path):
    """Opens a copy of the folder with a changed spec. It has no workers, so it can decode nothing."""

    def opened(changes):
        plan = make_plan(read_spec(SPEC | changes), shutil.copytree(raced[0].path, tmp_path / "copy"))
        evaluator = Evaluator(plan, plan.stored_manifest(), None, None)
        loop.run(evaluator.refresh())
        return evaluator, loop

    with closing(BackgroundLoop()) as loop:
        yield opened


def reopened(evaluator, loop):
    plan = evaluator.plan
    scheduler = RacingScheduler(evaluator, loop, plan.spec.race_within(plan.margin))
    return [trial.trial for trial in loop.run(scheduler.no_longer_beaten())]


def chunks(folder):
    return {path.name: path.read_bytes() for path in folder.path.glob("outputs/search-*")}


def test_a_stopped_trial_has_run_the_first_items_only_and_is_on_no_front(raced):
    folder, front, stopped = raced
    order = [item for item, row in folder.items().items() if row["split"] == "search"]
    for trial in stopped:
        outputs = folder.outputs(trial.trial, "search")
        assert trial.stopped_at < ITEMS
        assert sorted(output.item for output in outputs) == sorted(order[: trial.stopped_at])
        assert trial.figures["quality"] * len(outputs) == pytest.approx(
            sum(o.scores["quality"] for o in outputs)
        )
        assert folder.trials()[trial.stopped_by].status == "complete"
        assert trial.trial not in [point.trial for point in front.points]
    assert "were stopped, and ran the first items only" in folder.report.read_text()
    client = connect()
    runs = client.search_runs([client.get_experiment_by_name("maskfront/raced").experiment_id])
    assert sorted(run.data.tags["reason"] for run in runs if run.info.status == "KILLED") == sorted(
        trial.reason for trial in stopped
    )


@pytest.mark.parametrize(
    ("changes", "runs_on"),
    [
        ({"budget": {"trials": 99}}, False),
        ({"objectives": ["quality", "steps"]}, False),
        ({"racing": False}, True),
        ({"racing": {"risk": 1e-99}}, True),
    ],
)
def test_a_resume_reopens_them_only_if_they_no_longer_lose(raced, resumed, changes, runs_on):
    assert reopened(*resumed(changes)) == [trial.trial for trial in raced[2]] * runs_on


@pytest.mark.parametrize("hours", [1e-9, 1])
def test_they_run_on_only_within_the_budget_of_hours(raced, resumed, hours):
    evaluator, loop = resumed({"racing": False, "budget": {"trials": 1, "hours": hours}})
    stopped = [evaluator.trials.get(number) for number in reopened(evaluator, loop)]
    budget, study = SearchBudget(evaluator, loop, None, SweepCallback()), Driver(evaluator.plan, "tpe").study
    searcher, names = RecipeSearcher(evaluator, loop, study, budget, SweepCallback(), stopped), count()
    assert searcher.has_work == (hours == 1)
    suggested = iter(lambda: searcher.suggest(str(next(names))), searcher.FINISHED)
    assert list(map(json.dumps, suggested)) == [trial.recipe for trial in raced[2]] * (hours == 1)


def test_a_winner_that_fails_later_is_warned_of_and_stops_nobody_on_a_resume(raced, resumed):
    (evaluator, loop), front, loser = resumed({}), raced[1], raced[2][0]
    evaluator.trials.fail(evaluator.trials.get(loser.stopped_by), "on a held-out item")
    assert "failed later" in " ".join(
        cautions(evaluator.plan, evaluator.trials.rows, front.points, front.recommended, is_own_search=True)
    )
    assert loser.trial in reopened(evaluator, loop)


def test_they_run_on_from_where_they_were_if_their_winner_breaks_a_new_constraint(raced, tmp_path):
    folder = SweepFolder(shutil.copytree(raced[0].path, tmp_path / "copy"))
    maskfront.sweep(SPEC | {"constraints": {"passes": {"min": 99}}}, out=folder.path)
    assert {(trial.status, trial.stopped_by) for trial in folder.trials()} == {("complete", None)}
    assert {len(folder.outputs(trial.trial, "search")) for trial in folder.trials()} == {ITEMS}
    assert chunks(raced[0]).items() < chunks(folder).items()
