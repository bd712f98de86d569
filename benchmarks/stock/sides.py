"""Runs one side in a process, a Ray and a MASKFRONT_HOME of its own, and times it from its launch."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
SIDES = ("stock", "memo", "no-memo")


def measure(side, job):
    if side == "no-memo":
        job = job | {"spec": job["spec"] | {"workers": job["spec"]["workers"] | {"memo_mb": 0}}}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "job.json").write_text(json.dumps(job))
        module = f"benchmarks.stock.{'theirs' if side == 'stock' else 'ours'}"
        with (folder / "log").open("w") as log:
            launched = time.time()
            command = [sys.executable, "-m", module, scratch]
            status = subprocess.run(command, env=_environment(folder), stdout=log, stderr=log).returncode
        if status:
            sys.exit(f"The {side} side failed:\n{(folder / 'log').read_text()[-4000:]}")
        result = json.loads((folder / "result.json").read_text())
    measured = {
        "seconds": result["ended"] - launched,
        "texts": [trial["texts"] for trial in result["trials"]],
        "qualities": [trial["quality"] for trial in result["trials"]],
        "passes": sum(trial["passes"] for trial in result["trials"]),
    }
    if side == "stock":
        return measured | _where_the_time_went(result, launched)
    return measured | {"timeline": {stage: at - launched for stage, at in result["timeline"].items()}}


def _environment(folder):
    """Neither side asks the hub about its cached models, or inherits a cluster or a count of threads."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_ADDRESS", "RAY_JOB", "MLFLOW_", "OMP_NUM", "MKL_NUM"))
    }
    own = {"MASKFRONT_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
    return inherited | own


def _where_the_time_went(result, launched):
    """`resident_s` is the least that the stock side could take if its processes and models stayed up.

    That is one start, and then its decoding and scoring packed on the cores without a gap.
    """
    moments = [trial["moments"] for trial in result["trials"]]
    load, decode, score = (sum(one[at + 1] - one[at] for one in moments) for at in range(3))
    first_ready = min(one[1] for one in moments) - launched
    at_once, seconds = result["at_once"], result["ended"] - launched
    means = {
        "start": seconds * at_once - load - decode - score,
        "load": load,
        "decode": decode,
        "score": score,
    }
    return {
        "trial_s": {part: total / len(moments) for part, total in means.items()},
        "resident_s": first_ready + (decode + score) / at_once,
    }
