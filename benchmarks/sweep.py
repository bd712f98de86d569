"""A whole sweep as a user runs it: its wall time, the peak memory of all its processes, and its pick.

    python benchmarks/sweep.py demo --seeds 5
    python benchmarks/sweep.py modernbert-text --out runs/text

It starts from an empty MASKFRONT_HOME. Download any models first, or the time includes that. It also times
how quickly three bad specs are refused.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

MASKFRONT = [sys.executable, "-m", "maskfront"]
DEMO_GAIN, DEMO_DECODES, DEMO_SECONDS, DEMO_SHARE = 1.08, 6000, 90, 0.8
BAD_SPECS = {
    "a misspelt key": "budget.trails=3",
    "an unknown rule": "space.rule=treshold",
    "an empty range": "space.rule={threshold: {tau: {low: 0.9, high: 0.5}}}",
}


def memory_of(process):
    """Proportional set size where the system gives it, so that shared libraries count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                info = member.memory_full_info()
                total += getattr(info, "pss", info.rss)
    return total


def measured(command, environment):
    """The seconds that a command takes, and its peak memory."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=environment)
    while True:
        try:
            if process.wait(3):
                sys.exit("The command failed.")
            return time.perf_counter() - began, peak
        except psutil.TimeoutExpired:
            peak = max(peak, memory_of(process))


def swept(spec, seed, out):
    """Prints a row, and returns whether it meets the demo's targets."""
    with tempfile.TemporaryDirectory() as home:
        out = Path(out or f"{home}/sweep")
        if out.exists():
            sys.exit(f"{out} exists, and a resumed sweep would look fast. Give a new folder.")
        command = [*MASKFRONT, "sweep", spec, "--out", str(out), "--set", f"seed={seed}"]
        seconds, peak = measured(command, os.environ | {"MASKFRONT_HOME": home})
        front = json.loads((out / "front.json").read_text())
    point, gain = front["recommended"], front["gain_over_defaults"] or 1
    decodes = sum(worker["decodes"] for worker in front["shifts"])
    print(
        f"\n| {spec} | {seed} | {front['trials']} | {decodes:,} | {seconds:.0f} s | {peak / 1e9:.1f} GB "
        f"| {point['label']} | {point['quality']:.3f} against {front['baseline']['quality']:.3f} "
        f"| {point['speedup']:.1f}x | {gain:.2f}x |\n",
        flush=True,
    )
    return gain >= DEMO_GAIN and decodes <= DEMO_DECODES and seconds < DEMO_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("spec")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", help="A new folder, to keep the sweep of seed 0.")
    options = parser.parse_args()
    met = sum(swept(options.spec, seed, None if seed else options.out) for seed in range(options.seeds))
    if options.spec == "demo":
        print(
            f"{'met' if met >= DEMO_SHARE * options.seeds else 'MISSED'}: {met} of {options.seeds} seeds "
            f"gain {DEMO_GAIN}x on the best default, within {DEMO_DECODES:,} decodes and {DEMO_SECONDS} s"
        )
    for fault, assignment in BAD_SPECS.items():
        began = time.perf_counter()
        status = subprocess.run([*MASKFRONT, "sweep", options.spec, "--set", assignment], capture_output=True)
        print(f"Refusing {fault}: exit {status.returncode} in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
