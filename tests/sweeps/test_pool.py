"""The pool on real Ray, with actors that load no model and so start quickly."""

import asyncio
import errno
import os
import signal
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from benchmarks.waiting import TASK, steps_of
from maskfront.engine.request import DecodeError, Request
from maskfront.errors import UserError
from maskfront.methods import Part, Recipe
from maskfront.records.manifest import Manifest
from maskfront.runtime import placement, waiting
from maskfront.runtime.pool import Pool
from maskfront.runtime.workers import Workers
from maskfront.search.coordinator import Coordinator
from maskfront.search.observer import Observer
from maskfront.search.plan import make_plan
from maskfront.search.spec import read_spec
from maskfront.search.sweep import run_sweep
from tests.sweeps import mishaps

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture
def on_a_cluster(monkeypatch):
    """The tests' Ray, taken for one that others share and that may grow."""
    monkeypatch.setattr(placement, "is_our_own", lambda: False)


def with_pool(scenario, **workers):
    with closing(Pool("tiny", "float32", Workers(**{"gpus": 0} | workers), mishaps.Accident)) as pool:
        return asyncio.run(asyncio.wait_for(scenario(pool), 300))


def requests(count, length=16, part=None):
    return [Request([at], Recipe(length=length), (at,), part) for at in range(count)]


async def decoded(pool, some):
    found = [pair async for chunk in pool.stream(some) for pair in chunk]
    assert sorted((at, one.counts["seed"]) for at, one in found) == [(at, at) for at in range(len(some))]
    return [one.counts for _, one in found]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.05)


@pytest.mark.usefixtures("on_a_cluster")
def test_the_pool_grows_with_the_queue_replaces_the_dead_and_shrinks_to_nothing():
    part = Part("any", "any", {"weights": np.zeros(1 << 20)})

    async def scenario(pool):
        await decoded(pool, requests(4, mishaps.SLOW))
        assert len(pool.crew.members) == 1, "a few decodes need no second worker"
        counts = []
        while len({one["pid"] for one in counts}) < 2:
            counts = await decoded(pool, requests(100, mishaps.SLOW, part))
        assert {(one["parts_received"], one["sent"], one["held"]) for one in counts} == {(1, 0, 1)}

        before, work = sum(shift["decodes"] for shift in pool.shifts), []
        async for chunk in pool.stream(requests(1000, mishaps.SLOW)):
            if not work:
                os.kill(victim := chunk[0][1].counts["pid"], signal.SIGKILL)
            work += [at for at, _ in chunk]
        assert sorted(work) == list(range(1000))
        assert sum(shift["decodes"] for shift in pool.shifts) - before == 1000
        assert [shift["pid"] for shift in pool.shifts if shift["ended"] == "lost"] == [victim]

        await until(lambda: not pool.crew.members)
        assert {shift["ended"] for shift in pool.shifts} == {"lost", "idle"}
        await until(lambda: not any(psutil.pid_exists(shift["pid"]) for shift in pool.shifts))
        await decoded(pool, requests(1))

    with_pool(scenario, min=0, max=2, idle_seconds=2)


@pytest.mark.parametrize(
    ("deadly", "reason"), [(mishaps.CRASHES, "took down its worker"), (mishaps.POISONS, "CUDA")]
)
def test_a_shortage_of_memory_shrinks_the_batch_and_a_deadly_recipe_fails_alone(deadly, reason):
    async def scenario(pool):
        lengths = (mishaps.GREEDY, mishaps.TOO_GREEDY, deadly, 16)
        work = (decoded(pool, requests(40, length)) for length in lengths)
        return await asyncio.gather(*work, return_exceptions=True), pool.shifts

    (greedy, too_greedy, crashing, innocent), shifts = with_pool(scenario, max=1)
    assert (len(greedy), len(innocent)) == (40, 40)
    assert (type(too_greedy), type(crashing)) == (DecodeError, DecodeError)
    assert "out of memory, even with one decode alone" in str(too_greedy)
    assert reason in str(crashing)
    assert sum(shift["ended"] == "lost" for shift in shifts) <= 3


def test_a_fit_outlives_a_worker_that_collects_and_the_one_that_fits(tmp_path):
    token, setting = tmp_path / "first.npy", {"prompts": [], "length": 16, "block": 16, "seed": 0}

    async def scenario(pool):
        await pool.describe()
        await until(lambda: len(pool.actors) == 2)
        return await pool.fit(mishaps.Sabotaged(token=str(token)), setting, lambda *_: None)

    assert with_pool(scenario, max=2).tensors["seeds"].tolist() == list(range(200))
    assert np.load(token).tolist() == [*range(200), True]


def test_a_request_that_this_machine_cannot_meet_is_refused_at_once():
    with pytest.raises(UserError, match="1 of them with 64 H100 GPUs each need more than this machine has"):
        Pool("tiny", "auto", Workers(gpus=64, accelerator="H100"))


@pytest.mark.usefixtures("on_a_cluster")
def test_a_request_that_no_node_meets_and_no_autoscaler_answers_says_so(monkeypatch):
    monkeypatch.setattr(waiting, "_HOPELESS_S", 0.5)
    began = time.monotonic()
    with pytest.raises(UserError, match=r"no node of the cluster has 64 GPUs .* no autoscaler began"):
        with_pool(lambda pool: pool.describe(), gpus=64)
    assert time.monotonic() - began < 60


def test_a_sweep_outlives_its_hardware_a_trials_worker_and_a_finalist(tmp_path):
    class Saboteur(Observer):
        killed, warnings = False, []

        def standing(self, standing):
            if standing.done and not self.killed:
                for process in psutil.Process().children(recursive=True):
                    if process.name().startswith("ray::Desk") and process.status() != psutil.STATUS_ZOMBIE:
                        process.kill()
                        self.killed = True

        def warn(self, text):
            self.warnings.append(text)

    spec = {
        "model": "tiny",
        "task": TASK,
        "items": {"search": 30, "holdout": 30, "timing": 2},
        "baseline": {"length": 16},
        "space": {
            "rule": {
                "threshold": {"tau": 0.5},
                "factor": {"factor": [1, 2, 3], "strict": True},
                "eb": {"gamma": [0.1, 0.2, 0.3]},
            }
        },
        "budget": {"trials": 8},
        "racing": False,
        "workers": {"gpus": 0},
    }
    plan, observer = make_plan(read_spec(spec), tmp_path / "out"), Saboteur()
    front = run_sweep(plan, observer, type("Motley", (mishaps.Motley,), {"token": tmp_path / "token"}))

    trials, (lost, last) = plan.folder.trials(), front.shifts
    assert observer.killed
    assert len(trials) == 8
    assert (lost.ended, front.environment.hardware) == ("lost", last.hardware)
    assert any("All latencies are taken again" in warning for warning in observer.warnings)
    assert trials[0].figures["latency_est_s"] == pytest.approx(2 * steps_of(plan.baseline) / 100)
    assert 8 * 30 <= lost.decodes <= (8 + 2) * 30, "only the two trials in flight may be decoded again"
    failed = [trial for trial in trials if trial.status != "complete"]
    assert {trial.reason for trial in failed} == {
        "on a held-out item: DecodeError: the logits hold NaN",
        "while it was timed: OutOfMemoryError",
    }
    assert {point.recipe["rule"]["name"] for point in front.front} <= {"quota", "threshold"}


def test_decodes_are_stored_before_a_slow_scorer_answers_and_a_full_disk_stops_them(tmp_path, monkeypatch):
    spec = {
        "model": "tiny",
        "task": TASK,
        "items": {"search": 900, "holdout": 0},
        "baseline": {"length": mishaps.SLOW},
    }
    plan = make_plan(read_spec(spec), tmp_path)

    class Slow:
        answer = asyncio.Event()

        async def score(self, items, outputs):
            await self.answer.wait()
            return [{"quality": 1.0}] * len(items)

        score_once = score

    def full(outputs):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def scenario(pool):
        manifest = Manifest(name="", spec={}, model="", model_identity="", task="", search_fingerprint="")
        coordinator = Coordinator(plan, manifest, pool, Slow())
        trial = coordinator.enter(plan.baseline, "baseline")
        running = asyncio.ensure_future(coordinator.outputs(trial, "search", plan.items.search[:70]))
        await until(lambda: len(plan.folder.outputs(0, "search")) == 70)
        Slow.answer.set()
        await running
        assert [output.scores for output in plan.folder.outputs(0, "search")] == [{"quality": 1.0}] * 70

        monkeypatch.setattr(plan.folder, "write_chunk", full)
        with pytest.raises(OSError, match="No space left"):
            await coordinator.outputs(trial, "holdout", plan.items.search)
        assert pool.shifts[0]["decodes"] < 70 + 900

    with plan.folder.locked():
        with_pool(scenario)
