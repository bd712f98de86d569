"""A raced sweep, and what becomes of its stopped trials when the question changes."""

import asyncio
import shutil

import pytest

import maskfront
from maskfront.records.folder import SweepFolder
from maskfront.records.tracking import connect
from maskfront.search.coordinator import Coordinator
from maskfront.search.plan import make_plan
from maskfront.search.referee import review
from maskfront.search.spec import read_spec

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

    async def stream(self, requests, chunk):
        assert not requests
        for _ in requests:
            yield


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
    ("changes", "status"),
    [
        ({"budget": {"trials": 99}}, "stopped"),
        ({"objectives": ["quality", "steps"]}, "stopped"),
        ({"racing": False}, "running"),
        ({"racing": {"risk": 1e-99}}, "running"),
    ],
)
def test_a_resume_reopens_them_only_if_they_no_longer_lose(raced, tmp_path, changes, status):
    plan = make_plan(read_spec(SPEC | changes), shutil.copytree(raced[0].path, tmp_path / "copy"))
    asyncio.run(review(Coordinator(plan, plan.stored_manifest(), NoPool(), None)))
    assert {plan.folder.trials()[trial.trial].status for trial in raced[2]} == {status}


def test_they_run_on_from_where_they_were_if_their_winner_breaks_a_new_constraint(raced, tmp_path):
    folder = SweepFolder(shutil.copytree(raced[0].path, tmp_path / "copy"))
    maskfront.sweep(SPEC | {"constraints": {"passes": {"min": 99}}}, out=folder.path)
    assert {(trial.status, trial.stopped_by) for trial in folder.trials()} == {("complete", None)}
    assert {len(folder.outputs(trial.trial, "search")) for trial in folder.trials()} == {ITEMS}
    assert chunks(raced[0]).items() < chunks(folder).items()
