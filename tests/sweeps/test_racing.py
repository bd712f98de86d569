"""A raced sweep, and what becomes of its stopped trials when the question changes."""

import asyncio
import operator
import shutil

import pytest

import maskfront
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.folder import SweepFolder
from maskfront.search.tune.scheduler import review
from maskfront.search.tune.searcher import Exploration
from maskfront.sweeps.cautions import cautions
from maskfront.sweeps.plan import make_plan
from maskfront.tracking.client import connect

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


class NoPool:
    """Taking stock must decode nothing."""

    async def decode(self, requests, chunk):
        assert not requests
        for _ in requests:
            yield


def reviewed(folder, tmp_path, changes):
    plan = make_plan(read_spec(SPEC | changes), shutil.copytree(folder.path, tmp_path / "copy"))
    evaluator = Evaluator(plan, plan.stored_manifest(), NoPool(), None)
    asyncio.run(review(evaluator))
    return evaluator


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
    assert "that lost a race" in folder.report.read_text()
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
def test_a_resume_reprieves_them_only_if_they_no_longer_lose(raced, tmp_path, changes, runs_on):
    assert reviewed(raced[0], tmp_path, changes).reprieved == raced[2] * runs_on


@pytest.mark.parametrize("hours", [1e-9, 1])
def test_they_run_on_only_within_the_budget_of_hours(raced, tmp_path, hours):
    evaluator = reviewed(raced[0], tmp_path, {"racing": False, "budget": {"trials": 1, "hours": hours}})
    exploration = Exploration(evaluator, SweepCallback(), operator.call, lambda: None)
    assert exploration.has_work == (hours == 1)
    assert [one["trial"] for one in iter(exploration.propose, None)] == [one.trial for one in raced[2]] * (
        hours == 1
    )


def test_a_winner_that_fails_later_is_warned_of_and_stops_nobody_on_a_resume(raced, tmp_path):
    evaluator = reviewed(raced[0], tmp_path, {})
    evaluator.fail(evaluator.trials[raced[2][0].stopped_by], "on a held-out item")
    front = raced[1]
    assert "failed later" in " ".join(cautions(evaluator.trials, front.points, front.recommended))
    asyncio.run(review(evaluator))
    assert raced[2][0] in evaluator.reprieved


def test_they_run_on_from_where_they_were_if_their_winner_breaks_a_new_constraint(raced, tmp_path):
    folder = SweepFolder(shutil.copytree(raced[0].path, tmp_path / "copy"))
    maskfront.sweep(SPEC | {"constraints": {"passes": {"min": 99}}}, out=folder.path)
    assert {(trial.status, trial.stopped_by) for trial in folder.trials()} == {("complete", None)}
    assert {len(folder.outputs(trial.trial, "search")) for trial in folder.trials()} == {ITEMS}
    assert chunks(raced[0]).items() < chunks(folder).items()
