"""Compares steering's schedules at equal fluency, where the attributes are known to form at different times.

    OMP_NUM_THREADS=1 python -m benchmarks.steering.timing --scratch runs/timing

Each seed trains a model and fits steering on it. Finished seeds are kept, so a run can be interrupted.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from benchmarks.steering.timing import curves, tables
from maskfront.storage.atomic import write_atomically

FIRST_SEED = 100
"""The formula was settled on lower seeds."""

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--scratch", type=Path, required=True)
parser.add_argument("--seeds", type=int, default=5)
options = parser.parse_args()
if options.seeds < 2:
    parser.error("a standard error needs --seeds 2 or more.")

formation, results = curves.true_formation(), []
for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
    record = options.scratch / f"{seed}.json"
    if not record.exists():
        began = time.process_time()
        result = curves.measure(seed, formation, options.scratch / f"model-{seed}")
        write_atomically(record, json.dumps(result).encode())
        print(f"Seed {seed} took {time.process_time() - began:.0f} s of CPU.", file=sys.stderr, flush=True)
    results.append(json.loads(record.read_bytes()))
for lines in (
    tables.profiles(results, formation),
    tables.comparison(results, "perplexity"),
    tables.comparison(results, "divergence"),
    tables.remarks(results, formation),
):
    print(*lines, sep="\n", end="\n\n")
