"""How often a verdict is wrong, how often an equal recipe is confirmed, and how many items that takes.

    python benchmarks/verdict.py

Prints its tables in docs/performance.md. Figures with a standard error are simulated; the rest are exact.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, ndtri
from scipy.stats import binom

from maskfront.statistics import items_needed, testing_order
from maskfront.statistics.paired import weigh
from maskfront.statistics.scores import Floats

ALPHA, POWER, MOST_WASTE = 0.05, 0.8, 1.3
SEED = 0
RECIPES, SWEEPS, SEARCH_ITEMS = 100, 1000, 200
BELL_HOLDOUTS = 500
JUST_BEYOND = 1e-4

Counts = NDArray[np.int64]
Draw = Callable[[np.random.Generator, int, int, float], tuple[Floats, Floats]]
"""Scores of some recipes and of the baseline on some items, where each recipe is worse by some loss."""


def passes(differences: Floats, margin: float) -> bool:
    """`compare(...).non_inferior`, without the interval, which costs twenty times as much."""
    return weigh(differences).p_value(-margin) < ALPHA


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def simulated(hits: Sequence[bool]) -> str:
    share = float(np.mean(hits))
    return f"{share:.1%} ± {100 * math.sqrt(share * (1 - share) / len(hits)):.1f}"


# Whole sweeps


def flips(rng: np.random.Generator, recipes: int, items: int, loss: float) -> tuple[Floats, Floats]:
    baseline = rng.random(items) < 0.5
    flipped = rng.random((recipes, items)) < np.where(baseline, 0.15 + loss, 0.15 - loss)
    return (baseline ^ flipped).astype(np.float64), baseline.astype(np.float64)


def noise(rng: np.random.Generator, recipes: int, items: int, loss: float) -> tuple[Floats, Floats]:
    baseline = rng.uniform(0.45, 0.65, items)
    return baseline - loss + rng.uniform(-0.35, 0.35, (recipes, items)), baseline


def collapses(rng: np.random.Generator, recipes: int, items: int, loss: float) -> tuple[Floats, Floats]:
    baseline = rng.uniform(0.9, 1, items)
    return baseline * (rng.random((recipes, items)) >= loss / 0.95), baseline


def false_confirmations(draw: Draw, margin: float, holdout_items: int) -> tuple[str, str]:
    """The share of sweeps that confirm a recipe: on a fresh holdout, and if the search items were reused."""
    rng = np.random.default_rng(SEED)
    fresh, reused = [], []
    for _ in range(SWEEPS):
        search, baseline = draw(rng, RECIPES, SEARCH_ITEMS, margin + JUST_BEYOND)
        quality = search.mean(axis=1)  # Take the recipes to be listed from fastest to slowest.
        front = search[quality > np.maximum.accumulate(np.append(-1, quality[:-1]))]
        # A sweep confirms something exactly when the first point in its order passes.
        first = front[testing_order(list(front), baseline, margin)[0]]
        reused.append(passes(first - baseline, margin))
        held_out, baseline = draw(rng, 1, holdout_items, margin + JUST_BEYOND)
        fresh.append(passes(held_out[0] - baseline, margin))
    return simulated(fresh), simulated(reused)


# Exact chances


def outcomes(items: int, kinds: int) -> Counts:
    """Every way to count `items` into `kinds`."""
    counts = np.indices([items + 1] * (kinds - 1)).reshape(kinds - 1, -1).T
    counts = counts[counts.sum(axis=1) <= items]
    return np.column_stack([counts, items - counts.sum(axis=1)])


def chances(counts: Counts, shares: Floats) -> Floats:
    """The multinomial chance of each row of `counts` (last axis) under each row of `shares` (first axis)."""
    ways = gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)
    return np.exp(ways + np.log(np.maximum(shares, 1e-300)) @ counts.T)


def on_the_margin(values: Sequence[float], margin: float, steps: int) -> Floats:
    """A grid over the distributions on `values` whose mean is minus the margin."""
    corners = []
    for (i, low), (j, high) in itertools.permutations(enumerate(values), 2):
        if low < -margin <= high:
            corners.append(np.zeros(len(values)))
            corners[-1][[i, j]] = np.array([high + margin, -margin - low]) / (high - low)
    weights = outcomes(steps, len(corners)) ** 2 if len(corners) > 1 else np.ones((1, 1))
    return weights / weights.sum(axis=1, keepdims=True) @ np.array(corners)


def fewest_wins(items: int, step: float, margin: float, disagreements: range) -> Counts:
    """For each number of differences of plus or minus `step` among ties, the fewest wins that pass."""

    def enough(wins: int, count: int) -> bool:
        return passes(np.repeat([step, -step, 0], [wins, count - wins, items - count]), margin)

    frontier, wins = [], max(0, int((disagreements[0] - items * margin / step / 3) / 2))
    for count in disagreements:
        while wins > 0 and enough(wins - 1, count):
            wins -= 1
        while wins <= count and not enough(wins, count):
            wins += 1
        frontier.append(wins)
    return np.array(frontier)


def worst_pass_fail_error(items: int, margin: float) -> float:
    counts = outcomes(items, 3)
    passing = counts[:, 0] >= fewest_wins(items, 1, margin, range(items + 1))[counts[:, 0] + counts[:, 1]]
    return chances(counts[passing], on_the_margin([1, -1, 0], margin, 200)).sum(axis=1).max()


def worst_error(values: Sequence[float], items: int, margin: float) -> float:
    counts = outcomes(items, len(values))
    passing = np.array([passes(np.repeat(values, each), margin) for each in counts])
    nulls = on_the_margin(values, margin, 200 if len(values) == 3 else 16)
    return chances(counts[passing], nulls).sum(axis=1).max()


def chance_to_pass(items: int, step: float, spread: float, margin: float, loss: float = 0) -> float:
    """For differences that are ties or plus or minus `step`. Too low by at most 0.0002."""
    rate = (spread / step) ** 2
    disagreeing, win_share = binom(items, rate), 0.5 - loss / step / rate / 2
    counts = range(int(disagreeing.ppf(1e-4)), int(disagreeing.isf(1e-4)) + 1)
    return disagreeing.pmf(counts) @ binom.sf(fewest_wins(items, step, margin, counts) - 1, counts, win_share)


def bell_power(items: int, spread: float, margin: float) -> str:
    holdouts = np.random.default_rng(SEED).normal(0, spread, (BELL_HOLDOUTS, items)).clip(-1, 1)
    return simulated([passes(differences, margin) for differences in holdouts])


def power_ceiling(items: int, rate: float, margin: float) -> float:
    """The most power that any valid test has on ties and whole wins and losses (Neyman and Pearson)."""
    counts = outcomes(items, 3)
    equal = chances(counts, np.array([[rate / 2, rate / 2, 1 - rate]]))[0]
    counts, equal = counts[equal > 1e-12], equal[equal > 1e-12]
    ceiling = 1.0
    for null in chances(counts, on_the_margin([1, -1, 0], margin, 200)):
        order = np.argsort(null / equal)
        error, power = (np.append(0, np.cumsum(each[order])) for each in (null, equal))
        ceiling = min(ceiling, float(np.interp(ALPHA, error, power)))
    return ceiling


def plan(margin: float, spread: float, binary: bool) -> list[object]:
    items = items_needed(margin, spread, binary=binary)
    normal = ((ndtri(POWER) - ndtri(ALPHA)) * spread / margin) ** 2
    powers = [f"{chance_to_pass(items, 1 if binary else 0.999, spread, margin):.1%}"]
    if not binary:
        powers += [f"{chance_to_pass(items, 0.5, spread, margin):.1%}", bell_power(items, spread, margin)]
    allowed = int(MOST_WASTE * normal)
    ceiling = f"{power_ceiling(allowed, spread**2, margin):.1%}" if items > allowed else ""
    return [items, f"{items / normal:.2f}", *powers, ceiling]


def main() -> None:
    sweeps = [
        ("pass/fail, 15% disagreement", flips, 0.03, 1043),
        ("pass/fail, 15% disagreement", flips, 0.1, 100),
        ("continuous, spread 0.2", noise, 0.03, 300),
        ("continuous, ties and rare collapses", collapses, 0.07, 48),
    ]
    print_table(
        f"Sweeps that confirm one of {RECIPES} recipes just beyond the margin, of {SWEEPS}",
        ["Scores", "Margin", "Holdout", "Fresh holdout", "Search items reused"],
        ([name, margin, n, *false_confirmations(draw, margin, n)] for name, draw, margin, n in sweeps),
    )
    exact = chance_to_pass(1043, 1, math.sqrt(0.15), 0.03, loss=0.03 + JUST_BEYOND)
    print(f"\nThe first row's chance on a fresh holdout is exactly {exact:.1%}.")

    margins = [0, 0.02, 0.05, 0.1]
    hard_cases = [([-1, 0, 0.3], 48), ([-0.99, 0, 1], 48), ([-1, -0.5, 0, 1], 16)]
    print_table(
        "The highest chance of confirming a recipe on the margin, over distributions on these differences",
        ["Differences", "Items", *(f"Margin {margin}" for margin in margins)],
        itertools.chain(
            (
                ["pass/fail", n, *(f"{worst_pass_fail_error(n, margin):.3%}" for margin in margins)]
                for n in (10, 30, 100, 300)
            ),
            (
                [", ".join(map(str, values)), n, *(f"{worst_error(values, n, m):.3%}" for m in margins)]
                for values, n in hard_cases
            ),
        ),
    )

    grid = itertools.product([0.02, 0.03, 0.05, 0.1], [0.02, 0.05, 0.15, 0.3])
    print_table(
        "Pass/fail: the size that items_needed asks for, and the power there",
        ["Margin", "Disagreement", "Items", "Ratio", "Power", "Ceiling at 1.3"],
        ([margin, f"{rate:.0%}", *plan(margin, math.sqrt(rate), True)] for margin, rate in grid),
    )
    grid = itertools.product([0.02, 0.05, 0.1], [0.05, 0.1, 0.2, 0.3, 0.4])
    print_table(
        "Continuous: the size that items_needed asks for, and the power there for three shapes",
        ["Margin", "Spread", "Items", "Ratio", "Ties, ±0.999", "Ties, ±0.5", "Normal", "Ceiling at 1.3"],
        ([margin, spread, *plan(margin, spread, False)] for margin, spread in grid),
    )
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
