"""Sweeps whose workers, hardware or disk fail."""

import asyncio
import errno

import psutil
import pytest

from benchmarks.waiting import TASK, steps_of
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.manifest import Manifest
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.run import run_sweep
from tests.runtime import mishaps
from tests.runtime.test_pool import until, with_pool

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_a_sweep_outlives_its_hardware_a_trials_worker_and_a_finalist(tmp_path):
    class Saboteur(SweepCallback):
        killed, warnings = False, []

        def on_search_progress(self, progress):
            if progress.done and not self.killed:
                for process in psutil.Process().children(recursive=True):
                    if (
                        process.name().startswith("ray::Evaluation")
                        and process.status() != psutil.STATUS_ZOMBIE
                    ):
                        process.kill()
                        self.killed = True

        def on_warning(self, text):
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
    plan, callback = make_plan(read_spec(spec), tmp_path / "out"), Saboteur()
    front = run_sweep(plan, callback, type("Motley", (mishaps.Motley,), {"token": tmp_path / "token"}))

    trials, (lost, last) = plan.folder.trials(), front.shifts
    assert callback.killed
    assert len(trials) == 8
    assert (lost.ended, front.environment.hardware) == ("lost", last.hardware)
    assert any("All latencies are taken again" in warning for warning in callback.warnings)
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
        evaluator = Evaluator(plan, manifest, pool, Slow())
        trial = evaluator.baseline
        running = asyncio.ensure_future(evaluator.outputs.get(trial, "search", plan.items.search[:70]))
        await until(lambda: len(plan.folder.outputs(0, "search")) == 70)
        Slow.answer.set()
        await running
        assert [output.scores for output in plan.folder.outputs(0, "search")] == [{"quality": 1.0}] * 70

        monkeypatch.setattr(plan.folder, "write_chunk", full)
        with pytest.raises(OSError, match="No space left"):
            await evaluator.outputs.get(trial, "holdout", plan.items.search)
        assert pool.usage().workers[0]["decodes"] < 70 + 900

    with plan.folder.locked():
        with_pool(scenario)
