"""How far one driver scales, with a stand-in backbone that only waits. All else is real: Ray, Tune, Optuna,
the scorer, the folder and MLflow on SQLite.

    python benchmarks/scaling.py workers    # throughput with 8 workers against 1
    python benchmarks/scaling.py busy       # how busy a raced sweep keeps 32 workers, with a target
    python benchmarks/scaling.py trials     # the driver's memory and time a trial, 2,000 trials against 200
    python benchmarks/scaling.py overheads  # `maskfront --help` and a trial's orchestration, with targets

Each sweep has a process, a Ray and a MASKFRONT_HOME of its own. The workers hold logical GPUs. Linux only.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil

ROOT = Path(__file__).parents[1]
DECODE_S, ITEMS = 0.05, 128
HELP_TARGET_S, TRIAL_TARGET_MS, BUSY_TARGET = 0.5, 50, 0.85
LLADA_DECODE_S = 0.36
"""A GPU's time for each of LLaDA-8B's decodes of 256 tokens, in a full batch."""
UNDER_WAY = 50
"""By this trial Tune's workers are up, and the sampler has left its random start."""


def mirror_seconds():
    """The processor time of the process that writes to MLflow, which on SQLite is MLflow's whole store."""
    return sum(sync_process().cpu_times()[:2])


@cache
def sync_process():
    (process,) = (
        one for one in psutil.Process().children() if "maskfront.tracking.sync_process" in one.cmdline()
    )
    return process


def tree_seconds():
    """The processor time of the driver, of MLflow's process and of all of Ray's."""
    driver = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (driver, *driver.children(recursive=True)))


def sweep(workers, trials, items, seconds, racing, aim):
    """Runs in the child. For each trial that ends it notes the clock and the driver's processor time."""
    from benchmarks.waiting import TASK, waiting
    from maskfront.callbacks import SweepCallback
    from maskfront.config.spec import read_spec
    from maskfront.sweeps.planning.planner import make_plan
    from maskfront.sweeps.run import run_sweep

    marks, trees, mirrored = {}, [], []

    def mark():
        return time.perf_counter(), time.process_time(), mirror_seconds()

    class Stopwatch(SweepCallback):
        def on_search_progress(self, progress):
            for done in range(len(marks), progress.done + 1):
                marks[done] = mark()
                if done in (UNDER_WAY, trials - 10):  # Tune's workers leave with the last trials.
                    trees.append(tree_seconds())

        def on_stage(self, text):
            if text.startswith("Timing"):  # Tune has returned, and MLflow has caught up.
                mirrored.extend(mark())

    spec = {
        "model": "tiny",
        "task": TASK,
        "items": {"search": items, "holdout": 16, "timing": 2},
        "baseline": {"length": 16},
        "space": {"block": [8, 16], "cache": ["none", "dual"], "rule": ["threshold", "factor", "eb", "axon"]},
        "budget": {"trials": trials},
        "workers": {"min": workers, "max": workers, "gpus": 1},
        "racing": racing,
        "aim": aim,
    }
    plan = make_plan(read_spec(spec), None)
    front = run_sweep(plan, Stopwatch(), waiting(seconds))
    assert front.trials == trials == len(marks) - 1
    assert front.environment.workers == workers
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    times = {"marks": list(marks.values()), "trees": trees, "mirrored": mirrored, "end": time.perf_counter()}
    return times | {"peak": peak, "items": [trial.stopped_at or items for trial in plan.folder.trials()]}


def measured(workers, trials, items, seconds=0.0, racing=False, aim="front"):
    with tempfile.TemporaryDirectory() as home:
        gpus = json.dumps({"GPU": max(8, workers)})
        variables = {"MASKFRONT_HOME": home, "RAY_OVERRIDE_RESOURCES": gpus, "PYTHONPATH": str(ROOT)}
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("RAY_ADD", "MLFLOW_"))
        }
        command = [
            sys.executable,
            __file__,
            "--child",
            json.dumps([workers, trials, items, seconds, racing, aim]),
        ]
        printed = subprocess.run(
            command, env=inherited | variables, stdout=subprocess.PIPE, check=True
        ).stdout
    result = json.loads(printed.splitlines()[-1])
    result["clock"], result["cpu"], result["mirror"] = np.array(result["marks"]).T
    return result


def by_workers(scale, aim):
    print(f"{ITEMS} items a trial, {1000 * DECODE_S:.0f} ms a decode. Decodes a second:")
    rates = []
    for workers, trials in ((1, max(4, round(10 * scale))), (8, max(18, round(160 * scale)))):
        clock = measured(workers, trials, ITEMS, DECODE_S, aim=aim)["clock"]
        under_way = workers + 2  # The first wave waits for all of Tune's workers to start.
        whole = trials * ITEMS / (clock[-1] - clock[0])
        rates.append((whole, (trials - under_way) * ITEMS / (clock[-1] - clock[under_way])))
        print(f"{workers} worker(s), {trials} trials: {whole:.1f} in all, {rates[-1][1]:.1f} under way")
    print(
        "8 against 1: {:.2f}x over the whole search, {:.2f}x once under way".format(*np.divide(*rates[::-1]))
    )


def busy(scale, aim, workers=32, items=300):
    """Busy is the time that the search's decodes take, as a share of all workers' time during the search."""
    trials = max(2 * workers, round(256 * scale))
    run = measured(workers, trials, items, LLADA_DECODE_S, racing=True, aim=aim)
    seconds, stopped = run["clock"][-1] - run["clock"][0], sum(taken < items for taken in run["items"])
    share = sum(run["items"]) * LLADA_DECODE_S / (workers * seconds)
    print(
        f"{workers} workers, {trials} trials of which {stopped} were stopped, {sum(run['items']):,} decodes "
        f"in {seconds:.0f} s: {share:.0%} busy, with the start of Tune's workers and the last trials "
        f"(target {BUSY_TARGET:.0%}: {'met' if share >= BUSY_TARGET else 'MISSED'})"
    )


def by_trials(scale, aim):
    print("One worker, 16 items a trial, no wait. Over the last 100 trials:")
    rows = []
    for trials in (200, max(200, round(2000 * scale))):
        run = measured(1, trials, 16, aim=aim)
        clock, cpu, mirror = (10 * (run[kind][-1] - run[kind][-101]) for kind in ("clock", "cpu", "mirror"))
        rows.append((clock, cpu, run["peak"]))
        print(
            f"{trials} trials: {clock:.1f} ms a trial; the driver's CPU {cpu:.1f} ms, and MLflow's "
            f"{mirror:.1f}; peak memory {run['peak'] / 1e6:.0f} MB; the whole search "
            f"{run['clock'][-1] - run['clock'][0]:.0f} s, and {run['end'] - run['clock'][-1]:.0f} s after it"
        )
    print("Ratios: time {:.2f}, CPU {:.2f}, memory {:.2f}".format(*np.divide(*rows[::-1])))


def overheads(scale, aim, runs=3):
    """Orchestration is the wall time of a trial whose decodes take none: proposing it, Tune, sending its 16
    decodes and scoring them, the folder, and MLflow. The clock runs until MLflow has the last trial."""
    helps = []
    for _ in range(9):
        began = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("maskfront"), "--help"], check=True, capture_output=True
        )
        helps.append(time.perf_counter() - began)
    seconds = np.median(helps)
    print(f"maskfront --help: {seconds:.2f} s, the median of 9 {verdict(seconds, HELP_TARGET_S, 's')}")
    trials, rows = UNDER_WAY + max(50, round(250 * scale)), []
    for _ in range(max(1, round(runs * scale))):
        run = measured(1, trials, 16, racing=True, aim=aim)
        steady = np.subtract(run["mirrored"], run["marks"][UNDER_WAY]) / (trials - UNDER_WAY)
        whole = (run["mirrored"][0] - run["clock"][0]) / trials
        rows.append([*steady, np.ptp(run["trees"]) / (trials - 10 - UNDER_WAY), whole])
    clock, driver, mirror, tree, whole = 1000 * np.median(rows, 0)
    print(
        f"Orchestration: {clock:.1f} ms a trial, from trial {UNDER_WAY} to {trials}, "
        f"the median of {len(rows)} {verdict(clock, TRIAL_TARGET_MS, 'ms')}\n"
        f"  Over the whole search, with the start of Tune's workers: {whole:.1f} ms\n"
        f"  Processor time: {tree:.1f} ms in all processes; {driver:.1f} in the driver, "
        f"{mirror:.1f} for MLflow"
    )


def verdict(figure, target, unit):
    return f"(target under {target} {unit}: {'met' if figure < target else 'MISSED'})"


def main():
    studies = {"workers": by_workers, "busy": busy, "trials": by_trials, "overheads": overheads}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--scale", type=float, default=1.0, help="Below 1, fewer trials, for a quick look.")
    parser.add_argument("--aim", choices=["front", "ship"], default="front")
    options = parser.parse_args()
    studies[options.study](options.scale, options.aim)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(sweep(*json.loads(sys.argv[2]))))
    else:
        main()
