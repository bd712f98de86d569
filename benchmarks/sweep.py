"""A whole sweep as a user runs it: its wall time, the peak memory of all its processes, and its front.

    python benchmarks/sweep.py demo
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("spec")
    parser.add_argument("--out", help="A new folder, to keep the sweep.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        out = Path(options.out or f"{home}/sweep")
        if out.exists():
            sys.exit(f"{out} exists, and a resumed sweep would look fast. Give a new folder.")
        command = [*MASKFRONT, "sweep", options.spec, "--out", str(out)]
        seconds, peak = measured(command, os.environ | {"MASKFRONT_HOME": home})
        front = json.loads((out / "front.json").read_text())
    close = [point for point in front["front"] if point["quality"] >= front["baseline"]["quality"] - 0.02]
    print(f"\n{front['trials']} trials in {seconds:.0f} s, at most {peak / 1e9:.2f} GB")
    print(f"{len(front['front'])} points on the front")
    print(f"Fastest within 2 points of the baseline: {max((p['speedup'] for p in close), default=1):.2f}x")
    for fault, assignment in BAD_SPECS.items():
        began = time.perf_counter()
        status = subprocess.run([*MASKFRONT, "sweep", options.spec, "--set", assignment], capture_output=True)
        print(f"Refusing {fault}: exit {status.returncode} in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
