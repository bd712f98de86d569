"""`aim: ship` against other searches at equal items, replayed over 20 seeds of each stored table.

    python -m benchmarks.racing.ship searches --scratch runs/racing
    python -m benchmarks.racing.ship warm --scratch runs/racing
    python -m benchmarks.racing.ship false --scratch runs/racing

The first run builds the tables. Nothing here is timed.
"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.racing.__main__ import spread
from benchmarks.racing.index import Index
from benchmarks.racing.replay import Replay
from benchmarks.racing.shipping import Shipping, best_speed
from benchmarks.racing.table import load
from maskfront.config.spec import Budget
from maskfront.sweeps.planning.aim import default_decodes

TABLES = ("tiny-16", "tiny-32", "tiny-block", "modernbert")
SHARE = 0.97


@cache
def _table(scratch, name):
    warnings.simplefilter("ignore")
    table = load(scratch, 1, name)
    return table, Index(table)


@cache
def _replay(scratch, name):
    return Replay(_table(scratch, name)[0])


def _front(scratch, name, seed):
    course = _replay(scratch, name).search(seed, Budget().trials, "tpe", raced=True)
    return course.speedup, course.items[-1]


def _rivals(scratch, name, budget, seed):
    table, index = _table(scratch, name)
    search = Shipping(table, index, seed)
    outcomes = {"`aim: ship`": search.ship(budget)}
    outcomes |= {f"Constrained TPE, {n} items a trial": search.constrained_tpe(budget, n) for n in (16, 48)}
    outcomes |= {f"Random with halving from {n} items": search.halving(budget, n) for n in (4, 12)}
    seconds = table.seconds.mean(1)
    return {
        label: (
            search.speed_within_margin(one.finalists),
            one.items,
            one.trials,
            seconds[0] / seconds[search.confirmed(one.finalists)[0]],
        )
        for label, one in outcomes.items()
    }


def searches(over_seeds, scratch, names):
    print("| Table | Search | Trials | Items | Speed within the margin | Of the best | Confirmed speed |")
    print("|---|---|---|---|---|---|---|")
    verdicts = []
    for name in names:
        table, _ = _table(scratch, name)
        best = best_speed(table, range(len(table.recipes)))
        speeds, items = np.transpose(over_seeds(_front, scratch, name))
        print(f"| {name}, best {best:.2f}x | `aim: front` | 64 | {np.median(items):,.0f} ", end="")
        print(f"| {spread(speeds, '.2f')} | {np.median(speeds) / best:.1%} | |")
        runs, medians, picks = over_seeds(_rivals, scratch, name, int(np.median(items)) // 4), {}, []
        for label in runs[0]:
            speeds, items, trials, confirmed = np.transpose([run[label] for run in runs])
            medians[label] = np.median(speeds)
            picks.append(np.median(confirmed))
            print(f"| | {label} | {np.median(trials):.0f} | {np.median(items):,.0f} ", end="")
            print(f"| {spread(speeds, '.2f')} | {medians[label] / best:.1%} | {np.median(confirmed):.2f} |")
        ours, *theirs = medians.values()
        verdicts.append((ours >= SHARE * best, f"{name}: {SHARE:.0%} of the best, on a quarter of the items"))
        verdicts.append((ours > max(theirs), f"{name}: ahead of every rival"))
        verdicts.append((picks[0] > max(picks[1:]), f"{name}: ahead of every rival in confirmed speed"))
    print("", *(f"{'met' if is_met else 'MISSED'}: {text}" for is_met, text in verdicts), sep="\n")


def _warm(scratch, seed):
    """The earlier sweep searches other weights, on the same items. It hands on its ladder."""
    (table, index), (drifted, _) = _table(scratch, "tiny-16"), _table(scratch, "tiny-16-drifted")
    items = drifted.quality.shape[1]
    # The drifted table has the first items only, so those are searched and the rest are held out.
    searched, budget = np.random.default_rng(seed).permutation(items), default_decodes(items)
    before = Shipping(drifted, index, seed, (searched, searched)).ship(budget)
    search = Shipping(table, index, seed, (searched, np.arange(items, table.quality.shape[1])))
    cold = search.ship(budget)
    warm = search.ship(cold.items // 3, before.finalists[::-1], before.estimates)
    short = search.ship(cold.items // 3)
    return [(search.speed_within_margin(one.finalists), one.items) for one in (cold, short, warm)]


def warm(over_seeds, scratch, names):
    results = np.array(over_seeds(_warm, scratch))
    print("| Search | Items | Speed within the margin |\n|---|---|---|")
    for at, label in enumerate(("From nothing", "From nothing, on a third", "With `start_from`, on a third")):
        print(f"| {label} | {np.median(results[:, at, 1]):,.0f} | {spread(results[:, at, 0], '.2f')} |")
    cold, _, warmed = np.median(results[..., 0], axis=0)
    print(f"\n{'met' if warmed >= cold else 'MISSED'}: the same result for a third of the items")


def _false(scratch, seed):
    """A whole sweep on the costs of a real table, in which every recipe is just beyond the margin."""
    table, index = _table(scratch, "tiny-16")
    random, shape, margin = np.random.default_rng(seed), table.quality.shape, table.plan.margin
    baseline = random.random(shape[1]) < 0.9
    quality = np.where(baseline, random.random(shape) > (margin + 0.0101) / 0.9, random.random(shape) < 0.1)
    search = Shipping(replace(table, quality=np.r_[[baseline], quality[1:]].astype(float)), index, seed)
    finalists = search.ship(default_decodes(shape[1] // 2), samples=False).finalists
    winner, decoded = search.confirmed(finalists)
    return winner != 0, len(finalists), decoded / max(1, len(finalists)) / (shape[1] // 2)


def false(over_seeds, scratch, names):
    wrong, finalists, share = np.mean(results := over_seeds(_false, scratch), axis=0)
    error = np.sqrt(wrong * (1 - wrong) / len(results))
    print(f"False confirmations: {wrong:.1%} ± {100 * error:.1f} of {len(results)} sweeps.")
    print(f"A ladder had {finalists:.1f} rungs, which ran {share:.0%} of the held-out items.")


def main():
    studies = {"searches": searches, "warm": warm, "false": false}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--scratch", type=Path, required=True, help="where the tables are kept")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="for `searches`")
    parser.add_argument("--seeds", type=int, help="20, or 1,000 for `false`")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    needed = {"searches": options.tables, "warm": ["tiny-16", "tiny-16-drifted"], "false": ["tiny-16"]}
    for name in needed[options.study]:
        load(options.scratch, options.processes, name)
    seeds = range(options.seeds or (1000 if options.study == "false" else 20))
    with ProcessPoolExecutor(options.processes) as pool:

        def over_seeds(function, *arguments):
            return list(pool.map(partial(function, *arguments), seeds))

        studies[options.study](over_seeds, options.scratch, options.tables)


if __name__ == "__main__":
    main()
