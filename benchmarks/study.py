"""Time a study of 2 models, 3 tasks and 2 seeds against the same 12 sweeps, run one after another.

    python benchmarks/study.py --scratch runs/study

Each side is the `maskfront sweep` command as a user runs it, with the same items and budget for every sweep,
and an MLflow store that exists already. Only the study also runs the winners on each other's tasks.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import maskfront

TARGET = 0.5
SEEDS = [0, 1]
SHARED = {
    "items": {"search": 24, "holdout": 60, "timing": 3},
    "margin": 0.15,
    "budget": {"decodes": 160},
    "finalists": 2,
    "workers": {"max": 2, "gpus": 0},
}
# Each bundled model knows only its own tasks.
MODELS = {
    "tiny": {
        "task": [
            {"name": "puzzles", "kinds": [kind], "count": 600} for kind in ("shuffle", "replace", "sudoku")
        ],
        "baseline": {"rule": {"name": "quota", "per_step": 1}, "length": 16},
        "space": {"rule": ["threshold", "factor", "eb"]},
    },
    "tiny-block": {
        "task": [{"name": "chains", "shots": shots, "count": 600} for shots in (0, 1, 2)],
        "space": {"block": [4, 8, 16], "rule": ["threshold", "factor", "eb"]},
    },
}


def run(spec: dict, out: Path) -> float:
    """The seconds that the whole command takes."""
    file = out.with_suffix(".yaml")
    file.write_text(json.dumps(spec))
    began = time.perf_counter()
    with out.with_suffix(".log").open("w") as log:
        command = [sys.executable, "-m", "maskfront", "sweep", file, "--out", out]
        subprocess.run(command, check=True, stdout=log, stderr=log)
    seconds = time.perf_counter() - began
    print(f"{out.name}: {seconds:.1f} s", file=sys.stderr, flush=True)
    return seconds


def row(side: str, seconds: float, folders: list[Path]) -> str:
    fronts = [cell.front for cell in maskfront.load_results(*folders).cells]
    loads = sum(worker.loads for front in fronts for worker in front.shifts)
    speedup = geometric_mean(front.recommended.speedup for front in fronts)
    trials = sum(front.trials for front in fronts)
    return f"| {side} | {seconds:.0f} | {loads} | {trials} | {speedup:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scratch", type=Path, required=True, help="where the folders and logs are kept")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="run-", dir=options.scratch)).resolve()  # Or it would resume.
    os.environ["MASKFRONT_HOME"] = str(scratch / "home")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    from maskfront.tracking.client import connect

    connect()
    models = [{"name": model, "with": own} for model, own in MODELS.items()]
    study_s = run({**SHARED, "model": models, "seed": SEEDS}, scratch / "study")
    sweeps = {
        scratch / f"{model}-{index}-{seed}": {**SHARED, **own, "model": model, "task": task, "seed": seed}
        for model, own in MODELS.items()
        for index, task in enumerate(own["task"])
        for seed in SEEDS
    }
    sweeps_s = sum(run(spec, out) for out, spec in sweeps.items())
    print(
        "| | Seconds | Workers that loaded a model | Trials | Recommended speed-up |\n|---|---|---|---|---|"
    )
    print(row("12 sweeps", sweeps_s, list(sweeps)))
    print(row("The study, with its transfer", study_s, [scratch / "study"]))
    share, size = study_s / sweeps_s, (scratch / "study" / "report.html").stat().st_size
    print(f"\nIt takes {share:.2f} of the time: target {TARGET} {'met' if share <= TARGET else 'MISSED'}.")
    print(f"Its report has {size / 1e6:.1f} MB: target 10 {'met' if size < 10e6 else 'MISSED'}.")


if __name__ == "__main__":
    main()
