"""Fits steering on ModernBERT-base, measures how far it steers, and compares the five methods.

    python -m benchmarks.steering --scratch runs/steering [--data FOLDER] [--profile growth]

Results are kept in the scratch folder, so a run can be interrupted. `--data` holds copies of the corpora
(sst2/, ag_news/test.csv, formality/); without it they come from the hub.
"""

import argparse
from pathlib import Path

from benchmarks.steering import comparison, reach
from benchmarks.steering.fit import fit
from benchmarks.steering.lab import Lab
from maskfront_workloads.steering import SteeringFitter

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--scratch", type=Path, required=True)
parser.add_argument("--data", type=Path)
parser.add_argument("--profile", choices=["variance", "growth"], default="variance")
options = parser.parse_args()
(scratch := options.scratch.resolve()).mkdir(parents=True, exist_ok=True)

cost = fit(options.data, part := scratch / f"{options.profile}.safetensors", options.profile)
lab = Lab(options.data, part, scratch)
print(f"The fit took {cost['seconds']:.0f} s and {cost['bytes'] / 1e9:.1f} GB.")
for lines in (
    SteeringFitter().findings(lab.part),
    reach.table(lab),
    comparison.table(lab),
    comparison.predictions(lab),
):
    print(*lines, sep="\n", end="\n\n", flush=True)
