"""Racing and the samplers on `tiny`, replayed over 20 seeds from a stored table of per-item results.

    python -m benchmarks.racing racing --scratch runs/racing
    python -m benchmarks.racing samplers --scratch runs/racing

The first run builds the table, in about 20 minutes of processor time. Nothing here is timed.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.racing.replay import Replay
from benchmarks.racing.table import load
from maskfront.config.spec import EDGE, SAMPLERS, Budget, Spec

TRIALS, RANDOM_TRIALS, SHARE = 200, 500, 0.99
DEFAULT = Spec.model_fields["sampler"].default


@cache
def _replay(scratch):
    return Replay(load(scratch, 1))


def _search(scratch, *settings):
    return _replay(scratch).search(*settings)


def spread(values, form):
    """The median and the quartiles. A seed that never got there counts as infinite."""
    low, high = np.quantile(values, [0.25, 0.75], method="nearest")
    return f"{np.median(values):{form}} ({low:{form}} to {high:{form}})"


def racing(searches):
    unraced, random = searches(TRIALS, "tpe", False), searches(RANDOM_TRIALS, "random", False)
    raced = searches(TRIALS, DEFAULT, True)
    print("| Search | Stopped | Items decoded | Held-out hypervolume | Speed within the margin |")
    print("|---|---|---|---|---|")
    for name, courses in {"Raced": raced, "TPE, unraced": unraced, "Random, unraced": random}.items():
        cells = [
            f"{name}, {len(courses[0].items)} trials",
            f"{np.median([one.stopped for one in courses]):.0f}",
            spread([one.items[-1] for one in courses], ",.0f"),
            spread([one.volumes[-1] for one in courses], ".4f"),
            spread([one.speedup for one in courses], ".2f"),
        ]
        print(f"| {' | '.join(cells)} |")
    stopped, wrongly = (sum(getattr(one, key) for one in raced) for key in ("stopped", "wrongly_stopped"))
    print(f"\nOf {stopped} stopped trials, {wrongly} led every rival by more than the tolerance.\n")
    print(
        f"The starting points alone hold {spread([one.volumes[one.starts - 1] for one in unraced], '.4f')}.\n"
    )
    print(f"| Against | Search | Share of its items to {SHARE:.0%} | Hypervolume held at the target |")
    print("|---|---|---|---|")
    verdicts = []
    for name, others, target in (("Unraced TPE", unraced, 1 / 3), ("Random", random, 1 / 10)):
        for label, courses in {"Raced": raced, "Unraced TPE": unraced}.items():
            pairs = [
                (ours, theirs.volumes[-1], theirs.items[-1])
                for ours, theirs in zip(courses, others, strict=True)
            ]
            shares = [ours.items_to_reach(SHARE * volume) / items for ours, volume, items in pairs]
            held = [ours.volume_after(target * items) / volume for ours, volume, items in pairs]
            print(f"| {name} | {label} | {spread(shares, '.3f')} | {spread(held, '.1%')} |")
            if courses is raced:
                # The curve is noisy, so touching the mark once is not enough.
                is_met = np.median(shares) <= target and np.median(held) >= SHARE
                verdicts.append(f"{'met' if is_met else 'MISSED'}: {name}, with {target:.0%} of its items")
    print("", *verdicts, sep="\n")


def samplers(searches):
    budget = Budget().trials
    print(
        f"| Sampler | Hypervolume, {budget} trials | Items | {TRIALS} trials | Items |\n|---|---|---|---|---|"
    )
    for name in (name for name in SAMPLERS if name != EDGE):
        trials = budget if name == "gp" else TRIALS  # Its cost grows with the cube of the trials.
        courses, cells = searches(trials, name, True), [f"`{name}`"]
        for at in (budget - 1, TRIALS - 1):
            if at < trials:
                volumes = [one.volumes[at] for one in courses]
                cells.append(f"{np.median(volumes):.4f} ± {1.25 * np.std(volumes) / len(volumes) ** 0.5:.4f}")
                cells.append(f"{np.median([one.items[at] for one in courses]):,.0f}")
        print(f"| {' | '.join((*cells, '', '')[:5])} |", flush=True)


def main():
    studies = {"racing": racing, "samplers": samplers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--scratch", type=Path, required=True, help="where the table is kept")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    load(options.scratch, options.processes)
    with ProcessPoolExecutor(options.processes) as pool:

        def searches(*settings):
            started = [
                pool.submit(_search, options.scratch, seed, *settings) for seed in range(options.seeds)
            ]
            return [one.result() for one in started]

        studies[options.study](searches)


if __name__ == "__main__":
    main()
