"""Kills the driver, an actor, a node and the tracking server at seeded moments, and audits what is left.

    python benchmarks/faults.py

Each sweep is the `maskfront` command on `tiny`, on an autoscaling cluster of this one machine, mirrored to a
real MLflow server. A moment is a number of outputs stored. Every kill is a SIGKILL. A dead driver's command
is given again, and the server comes back after a few seconds. It exits with 1 if any check fails.
"""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random
from statistics import fmean

import psutil
import pyarrow.parquet as pq

import maskfront
from maskfront.records.folder import SweepFolder
from maskfront.runtime.rehearsal.cluster import rehearsal
from maskfront.tracking import server
from maskfront.tracking.client import connect

VICTIMS = ("driver", "actor", "node", "tracking server")
SEARCH, HOLDOUT, FINALISTS = 96, 400, 3
DEADLINE_S = 1200
PATIENT = {"AUTOSCALER_HEARTBEAT_TIMEOUT_S": "30"}  # As on a real cluster: a busy node is not a dead one.


class Tracking:
    def __init__(self, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._store, self._process, self._due = f"sqlite:///{folder}/server.db", None, 0

    def is_up(self):
        """It also starts the server, when that is due."""
        if self._process is None and time.monotonic() >= self._due:
            self._process = server._start(self._store, self.port, subprocess.DEVNULL)
        return server._listening(self.port)

    def wait(self):
        while not self.is_up():
            assert not self._process or self._process.poll() is None, "MLflow's server did not start"
            time.sleep(0.2)

    def kill(self, for_seconds=0):
        if self._process:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process, self._due = None, time.monotonic() + for_seconds


class Ordeal:
    """One sweep and its faults."""

    def __init__(self, cluster, tracking, out, seed, trials):
        self.cluster, self.tracking, self.out, self.trials = cluster, tracking, out, trials
        self.random, self.name = Random(seed), f"faults-{seed}"
        settings = {
            "name": self.name,
            "seed": seed,
            "dtype": "float32",
            "items": f"{{search: {SEARCH}, holdout: {HOLDOUT}, timing: 8}}",
            "aim": "front",  # Its trials run long enough for the kills to be spread over the outputs.
            "finalists": FINALISTS,
            "space.rule": "[threshold, factor, eb]",
            "space.guidance": "none",
            "budget.trials": trials,
            "workers": "{min: 0, max: 2, gpus: 1}",
        }
        self.command = [sys.executable, "-m", "maskfront", "sweep", "--out", str(out)]
        self.command += [f"--set={key}={value}" for key, value in settings.items()]
        self.seen, self.rows, self.landed, self.runs = {}, 0, Counter(), 0

    def run(self, each):
        victims = [*VICTIMS] * each
        self.random.shuffle(victims)
        at_least = self.trials * SEARCH + 2 * HOLDOUT
        moments = sorted(self.random.uniform(0, at_least) for _ in victims)
        due, deadline = list(zip(moments, victims, strict=True)), time.monotonic() + DEADLINE_S
        self._start()
        try:
            while self.driver.poll() is None and time.monotonic() < deadline:
                self._look()
                self.tracking.is_up()
                for moment, victim in due:  # One whose victim is not back yet waits, and holds up no other.
                    if self.rows >= moment and self._kill(victim):
                        print(f"  killed {victim} at {self.rows} outputs", flush=True)
                        self.landed[victim] += 1
                        due.remove((moment, victim))
                        break
                time.sleep(0.05)
        finally:
            self.driver.kill()
        self.tracking.wait()
        if self.driver.wait() == 0 and "Run the same command again" in self.log.read_text():
            print("  it ended while the tracking server was down, so the command is given once more")
            self._start()
        return self.driver.wait() == 0

    def _start(self):
        self.runs += 1
        self.log = self.out.with_name(f"{self.name}-{self.runs}.log")
        with self.log.open("w") as log:
            self.driver = subprocess.Popen(
                self.command, env=self.cluster.environment(), stdout=log, stderr=log
            )

    def _look(self):
        for path in self.out.glob("outputs/[!.]*.parquet"):
            if path not in self.seen:
                self.seen[path] = decodes_in(path)
                self.rows += len(self.seen[path])

    def _kill(self, victim):
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
            self._look()
            self._start()
            return True
        if victim == "tracking server":
            if is_up := self.tracking.is_up():
                self.tracking.kill(self.random.uniform(1, 10))
            return is_up
        if not (actors := titled(self.cluster, "ray::Worker")):
            return False
        with contextlib.suppress(psutil.NoSuchProcess):
            actor = self.random.choice(actors)
            node = [raylet for raylet in self.cluster.workers() if raylet in actor.parents()]
            for process in (
                [actor] if victim == "actor" else [*node, *(node[0].children(True) if node else ())]
            ):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return victim == "actor" or bool(node)
        return False

    def audit(self):
        """Counts of what went wrong."""
        folder = SweepFolder(self.out)
        trials, front, rows = folder.trials(), folder.front(), pq.read_table(self.out / "outputs").to_pylist()
        units = Counter((row["trial"], row["split"], row["item"], row["repeat"]) for row in rows)
        searched = [folder.outputs(trial.trial, "search") for trial in trials]
        held_out = [folder.outputs(point.trial, "holdout") for point in front.points]
        changed = (not path.exists() or decodes_in(path) != first for path, first in self.seen.items())
        means = (fmean(output.scores["quality"] for output in outputs) for outputs in searched)
        return {
            "finished chunks lost or decoded again": sum(changed),
            "items stored twice": sum(count - 1 for count in units.values()),
            "items missing": sum(
                max(0, (one.stopped_at or SEARCH) - len(some))
                for one, some in zip(trials, searched, strict=True)
            )
            + sum(max(0, HOLDOUT - len(some)) for some in held_out),
            "trials not ended": self.trials - sum(one.status in ("complete", "stopped") for one in trials),
            "figures that are not the outputs' mean": sum(
                abs(trial.figures["quality"] - mean) > 1e-9 for trial, mean in zip(trials, means, strict=True)
            ),
            "sampled outputs unlike a local decode": self._unlike(folder, trials, rows),
            "trials without exactly one MLflow run": self._misfiled(),
            "actors left behind": len(strays(self.cluster)),
        }

    def _unlike(self, folder, trials, rows):
        model, items = maskfront.load("tiny", device="cpu", dtype="float32"), folder.items()
        sample = self.random.sample(rows, 300)
        again = model.generate_many(
            model.request(items[row["item"]]["prompt"], json.loads(trials[row["trial"]].recipe))
            for row in sample
        )
        return sum(decoded.ids != row["ids"] for decoded, row in zip(again, sample, strict=True))

    def _misfiled(self):
        client = connect()
        runs = client.search_runs([client.get_experiment_by_name(f"maskfront/{self.name}").experiment_id])
        of_trial = Counter(run.data.tags.get("maskfront.trial") for run in runs)
        wanted = {None, *map(str, range(self.trials))}  # The parent has no number.
        unfinished = sum(run.info.status not in ("FINISHED", "KILLED") for run in runs)
        return sum(of_trial[key] != (key in wanted) for key in wanted | set(of_trial)) + unfinished


def decodes_in(chunk):
    """A decode that ran again would have taken another time. Scores may come later."""
    return pq.read_table(chunk, columns=["item", "ids", "rule_s"]).to_pylist()


def titled(cluster, *titles):
    found = []
    for process in cluster.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith(titles)
    return found


def strays(cluster):
    deadline = time.monotonic() + 30
    while (
        left := titled(cluster, "ray::Worker", "ray::EvaluationQueue", "ray::RecipeTrainable")
    ) and time.monotonic() < deadline:
        time.sleep(0.5)
    return left


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sweeps", type=int, default=3)
    parser.add_argument("--each", type=int, default=2, help="Kills of each kind in a sweep.")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0, help="Of the first sweep.")
    parser.add_argument("--keep", type=Path, help="A new folder, to keep the sweeps and their logs.")
    options = parser.parse_args()
    landed, faults, chunks = Counter(), Counter(), 0
    with contextlib.ExitStack() as stack:
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        folder.mkdir(parents=True, exist_ok=not options.keep)
        tracking = Tracking(folder)
        os.environ.update(MASKFRONT_HOME=str(folder), MLFLOW_TRACKING_URI=f"http://127.0.0.1:{tracking.port}")
        connect()
        stack.callback(tracking.kill)
        tracking.wait()
        cluster = stack.enter_context(rehearsal(2, idle_s=60, environment=PATIENT))
        for seed in range(options.seed, options.seed + options.sweeps):
            print(f"Sweep with seed {seed}", flush=True)
            ordeal, began = (
                Ordeal(cluster, tracking, folder / f"sweep-{seed}", seed, options.trials),
                time.monotonic(),
            )
            finished = ordeal.run(options.each)
            faults.update({"sweeps that did not finish": int(not finished)})
            if finished:
                faults.update(ordeal.audit())
                print(f"  finished in {time.monotonic() - began:.0f} s and {ordeal.runs} runs of the command")
            else:
                print(ordeal.log.read_text()[-3000:])
            landed, chunks = landed + ordeal.landed, chunks + len(ordeal.seen)
    print(f"\n{landed.total()} kills ({', '.join(f'{victim} {landed[victim]}' for victim in VICTIMS)})")
    print(f"{options.sweeps} sweeps of {options.trials} trials, {chunks} chunks")
    for check, count in faults.items():
        print(f"{count:6} {check}")
    sys.exit(int(faults.total() > 0))


if __name__ == "__main__":
    main()
