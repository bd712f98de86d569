"""A sweep against the stock recipe: a Tune trainable that loads the model and decodes one prompt at a time.

    python -m benchmarks.stock                                  # every comparison: 65 minutes on 2 cores
    python -m benchmarks.stock --model tiny --recipes all --runs 3
    python -m benchmarks.stock sharing --lengths 24 64 128      # how much the memo saves, by length
    python -m benchmarks.stock report --out stock.jsonl         # what an earlier command measured

Both sides decode the same recipes on the same items in float32 on all the cores, with the same scorer. Each
is timed from the launch of its process until its search has returned. The models are downloaded
beforehand. Every measurement is added to `--out` as it ends, and the medians are of all that this file holds.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

from .sides import SIDES, measure
from .summary import print_comparison, print_sharing
from .workload import MODELS, RECIPES, SETS, job_of, spec_of


def add(path, row):
    with path.open("a") as file:
        print(json.dumps(row), file=file)


def compare(options):
    for model, recipes in product(options.model or MODELS, options.recipes or SETS):
        spec = spec_of(model, recipes, options.trials, options.items)
        job = job_of(spec)
        for _, side in product(range(options.runs), options.sides):
            measured = measure(side, job)
            add(options.out, _heading(model, recipes, spec) | {"side": side, **measured})
            print(f"{model}, {recipes}, {side}: {measured['seconds']:.1f} s", flush=True)


def share(options):
    from .sharing import count

    for model, recipes, length in product(
        options.model or ["modernbert"], options.recipes or ["threshold"], options.lengths
    ):
        spec = spec_of(model, recipes, options.trials, options.items or 1, length)
        add(options.out, _heading(model, recipes, spec) | {"side": None, "length": length, **count(spec)})


def report(options):
    groups = {}
    for row in map(json.loads, options.out.read_text().splitlines()):
        groups.setdefault((row["model"], row["recipes"], row["trials"], row["items"]), []).append(row)
    for (model, recipes, trials, items), rows in groups.items():
        print(f"\n{model}, {trials} recipes ({recipes}), {items} items")
        is_full = (model, trials, items) == ("modernbert", RECIPES, MODELS[model]["items"]["search"])
        print_comparison({side: [r for r in rows if r["side"] == side] for side in SIDES}, recipes, is_full)
        for length, counts in sorted({row["length"]: row for row in rows if not row["side"]}.items()):
            print_sharing(length, counts)


def _heading(model, recipes, spec):
    sizes = {"trials": spec["budget"]["trials"], "items": spec["items"]["search"]}
    return {"model": model, "recipes": recipes, **sizes}


def main():
    studies = {"compare": compare, "sharing": share, "report": lambda options: None}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", nargs="?", choices=studies, default="compare")
    parser.add_argument("--model", nargs="+", choices=MODELS)
    parser.add_argument("--recipes", nargs="+", choices=SETS)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--runs", type=int, default=1, help="Of each side, in turns.")
    parser.add_argument("--trials", type=int, default=RECIPES, help="Fewer, for a quick look.")
    parser.add_argument("--items", type=int)
    parser.add_argument("--lengths", nargs="+", type=int, default=[24, 64, 128], help="For `sharing`.")
    parser.add_argument("--out", type=Path, help="By default a new temporary file.")
    options = parser.parse_args()
    if options.study == "report" and not (options.out and options.out.is_file()):
        parser.error("`report` needs the file of an earlier command. Give it with --out.")
    if not options.out:
        options.out = Path(tempfile.mkdtemp(prefix="stock-")) / "measurements.jsonl"
        print(f"Measurements go to {options.out}", flush=True)
    studies[options.study](options)
    report(options)


if __name__ == "__main__":
    main()
