"""The state machine. Each run of a sweep is a forked process, so it can be killed and imports code anew."""

import asyncio
import json
import multiprocessing
import os
import shutil
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

from maskfront import plugins
from maskfront.callbacks import SweepCallback
from maskfront.config.spec import read_spec
from maskfront.errors import UserError
from maskfront.evaluation.evaluator import Evaluator
from maskfront.records.folder import finished_sweep
from maskfront.sweeps.planning.planner import make_plan
from maskfront.sweeps.prepare import prepare
from maskfront.sweeps.resume import open_manifest
from maskfront.sweeps.run import run_sweep
from tests.histories.fakes import LOST, FakeBackend, LocalScorers, without_ray

CODE = {
    "hasty.py": "import pace\nfrom maskfront.methods import Move, Range, Rule, parameter\n"
    "class Hasty(Rule):\n    haste: float = parameter(0.5, 'unused', search=Range(0, 1))\n"
    "    def pace(self):\n        return {0}, pace.PACE\n"
    "    def step(self, canvas, seen):\n        return Move(canvas.masked)\n",
    "pace.py": "PACE = {0}\n",
    "mark.py": "import worth\ndef mark(output, answer):\n    assert {0} != 2 or len(output) != 2\n"
    "    return 1 if output == answer else (worth.NEAR + {0} / 10) * (len(output) == 1)\n",
    "worth.py": "NEAR = {0} / 5\n",
}
"""The user's files, each with a place for its version. Version 2 of the scorer fails on some outputs."""
_WRITES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "open")


class History:
    def __init__(self, seed, root):
        self._random, self._root, self._out = Random(seed), root, root / "sweep"
        self._versions, self._budget, self._hardware = dict.fromkeys(CODE, 0), 4, 1
        self._aim = ("ship", "front")[seed % 2]
        self._may_refuse = set()
        """What has happened that justifies a refusal."""
        self.events, self.counts = [], Counter()
        _write_items(root)
        for name in CODE:
            self._write(name, 0)

    def play(self):
        moves = [self.run, self.kill, self.lose_workers, self.damage, self.edit, self.extend]
        self._random.choice(moves[:3])()
        for move in self._random.choices(moves, [2, 3, 1, 4, 2, 2], k=self._random.randint(2, 6)):
            move()
        if self._versions["mark.py"] == 2:
            self._write("mark.py", 1)
        outcome = self.run()
        assert outcome in ("finished", "refused"), outcome
        self.counts[f"histories that end {outcome}"] += 1

    def run(self, kill_at=None, mishap=None):
        before = self._manifest_inode()
        outcome, message = _forked(self._sweep, self._random.random(), kill_at, mishap) or ("killed", "")
        self.events.append(f"run (kill at write {kill_at}, mishap {mishap}): {outcome} {message}")
        self.counts[f"runs {outcome}"] += 1
        assert outcome != "crashed", message
        if outcome == "refused":
            assert str(self._out) in message
            assert self._may_refuse, "nothing has happened that calls for a refusal"
            if self._random.random() < 0.7:
                self._write("hasty.py", 0)
                self._write("pace.py", 0)
        elif outcome == "finished" or self._manifest_inode() != before:
            verdict, message = _forked(self._check)
            assert verdict == "true" or (verdict == "unfinished" and outcome != "finished"), message
            self.counts["records checked"] += verdict == "true"
        return outcome

    def kill(self):
        self.run(kill_at=int(150 ** self._random.random()))

    def lose_workers(self):
        self._hardware += self._random.random() < 0.5
        self.run(mishap=self._random.choice(["pool", "hardware"]))

    def damage(self):
        found = sorted(self._out.glob("[!.]*"))
        for path in self._random.sample(found, min(len(found), self._random.randint(1, 3))):
            if path.name == "sweep.json":
                if self._random.random() < 0.7:  # It ends the history, which should be rare.
                    continue
                self._may_refuse.add("manifest")
            files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
            if path.is_dir() and self._random.random() < 0.2:
                self.events.append(f"delete {path.name}")
                shutil.rmtree(path)
                continue
            for file in self._random.sample(files, min(len(files), self._random.randint(1, 4))):
                size = self._random.choice([None, 0, self._random.randint(0, file.stat().st_size)])
                self.events.append(f"{'delete' if size is None else f'cut to {size}'} {file.name}")
                file.unlink() if size is None else os.truncate(file, size)

    def edit(self):
        (name,) = self._random.choices(list(CODE), [1, 1, 3, 2])
        self._write(name, self._random.choice([one for one in range(3) if one != self._versions[name]]))
        if name in ("hasty.py", "pace.py"):
            self._may_refuse.add("rule")

    def extend(self):
        self._budget += self._random.randint(1, 3)
        self.events.append(f"budget {self._budget}")

    def _write(self, name, version):
        self._versions[name] = version
        self.events.append(f"{name} at version {version}")
        (self._root / name).write_text(CODE[name].format(version))

    def _manifest_inode(self):
        path = self._out / "sweep.json"
        return path.exists() and (path.stat().st_ino, path.stat().st_mtime_ns)

    def _plan(self, out):
        os.chdir(self._root)
        spec = {
            "model": "tiny",
            "task": {"name": "function", "data": "items.csv", "function": "mark.py:mark"},
            "items": {"search": 24, "holdout": 12, "timing": 2},
            "baseline": {"length": 16},
            "space": {"rule": ["threshold", "hasty:Hasty"], "block": 16, "cache": "none"},
            "budget": {"trials": self._budget},
            "racing": {"first": 8, "risk": 0.5},
            "margin": 0.5,
            "aim": self._aim,
        }
        return make_plan(read_spec(spec), out)

    def _sweep(self, seed, kill_at, mishap):
        if kill_at:
            _die_at_write(kill_at, self._out)
        random = Random(seed)
        try:
            with without_ray(FakeBackend(self._hardware, random, mishap), random):
                run_sweep(self._plan(self._out), SweepCallback())
        except (UserError, AssertionError) as error:
            if str(error) == LOST or (self._versions["mark.py"] == 2 and "mark" in traceback.format_exc()):
                return "failed", str(error)
            if isinstance(error, AssertionError):
                raise
            return "refused", str(error)
        return "finished", ""

    def _check(self):
        """What `publish` and `report` would read, against a fresh run of each recipe in a new folder."""
        try:
            folder = finished_sweep(self._out)
        except UserError as error:
            return "unfinished", str(error)
        shutil.rmtree(self._root / "fresh", ignore_errors=True)
        plan = self._plan(self._root / "fresh")
        with plan.folder.locked():
            backend = FakeBackend(int(folder.front().environment.hardware), Random(0))
            fresh = Evaluator(plan, open_manifest(plan), backend, LocalScorers(plan.spec.task))
            asyncio.run(_compare(folder, fresh))
        return "true", ""


async def _compare(folder, fresh):
    await prepare(fresh, SweepCallback(), lambda: None)
    plan, trials, front = fresh.plan, {one.trial: one for one in folder.trials()}, folder.front()
    assert len({one.recipe for one in trials.values()}) == len(trials) == front.trials
    assert len(trials) >= plan.spec.budget.trials
    for trial in trials.values():
        assert trial.status in ("complete", "stopped"), trial
        again = await fresh.evaluate(fresh.trials.recipe(trial), trial.stopped_at)
        assert trial.figures == pytest.approx(again.metrics), trial
    baseline = await fresh.outputs.get(fresh.baseline, "holdout", plan.items.holdout)
    for point in front.points:
        stored, again = trials[point.trial], fresh.trials.find(trials[point.trial].recipe)
        assert (point.recipe, point.search_quality) == (json.loads(stored.recipe), stored.figures["quality"])
        outputs = await fresh.outputs.get(again, "holdout", plan.items.holdout[: point.items])
        assert point.metrics == pytest.approx(fresh.means(outputs)), point
        requests = [fresh.outputs.request(fresh.trials.recipe(again), case) for case in plan.timed]
        assert point.latency_s == fmean(seconds for seconds, _ in await fresh.backend.measure(requests)), (
            point
        )
        if point.comparison:
            difference = point.quality - fresh.means(baseline[: point.items])["quality"]
            assert point.comparison.difference == pytest.approx(difference), point


def _die_at_write(number, folder):
    """As `kill -9` would, just before the folder is changed for this many-th time."""
    left = [number]

    def hook(event, arguments):
        is_read = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in _WRITES and not is_read and (event != "open" or str(folder) in str(arguments[0])):
            left[0] -= 1
            if left[0] <= 0:
                os._exit(9)

    sys.addaudithook(hook)


def _forked(function, *arguments):
    """The function's result in a child process, or None if that died."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(False)

    def main():
        try:
            writer.send(function(*arguments))
        except Exception:
            writer.send(("crashed", traceback.format_exc()))

    child = context.Process(target=main)
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(60) else ("crashed", "it hangs")
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def warm_up(root: Path):
    """Import all that a run needs, but none of the user's code, so that the children start at once."""
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    plugins.load("tasks", "function")
    task = {"name": "exact_match", "data": str(_write_items(root))}
    spec = {"model": "tiny", "task": task, "baseline": {"length": 16}, "space": {"rule": "threshold"}}
    with without_ray(FakeBackend(1, Random(0)), Random(0)):
        run_sweep(make_plan(read_spec(spec, ["budget.trials=14"]), root / "warm"), SweepCallback())


def _write_items(folder):
    path = folder / "items.csv"
    path.write_text("prompt,answer\n" + "".join(f"shuffle {number:03},ABCD\n" for number in range(40)))
    return path
