"""Prints the medians of what has been measured, and each target as met or missed."""

from itertools import chain
from statistics import median

TARGETS = {("threshold", "memo"): 15, ("all", "memo"): 4, ("threshold", "no-memo"): 3, ("all", "no-memo"): 3}
"""On ModernBERT-base, at the full size."""
_NAMES = {"memo": "Ours", "no-memo": "Ours, memo off"}


def print_comparison(runs, recipes, has_targets):
    """`runs` holds a list of measurements for each side."""
    seconds = {side: median(run["seconds"] for run in some) for side, some in runs.items() if some}
    stock = runs["stock"]
    if stock:
        resident = median(run["resident_s"] for run in stock)
        parts = (
            f"{part} {median(run['trial_s'][part] for run in stock):.1f}" for part in stock[0]["trial_s"]
        )
        print(f"  Stock: {_times(stock)}; {stock[0]['passes']} passes; seconds a trial: {', '.join(parts)}")
        print(f"  Stock with its models kept loaded: at least {resident:.1f} s")
    for side in filter(seconds.__contains__, _NAMES):
        print(f"  {_NAMES[side]}: {_times(runs[side])}")
        print("    " + "; ".join(f"{at:.1f} {stage}" for stage, at in runs[side][-1]["timeline"].items()))
        if not stock:
            continue
        ratio, target = seconds["stock"] / seconds[side], TARGETS[recipes, side]
        verdict = f" (target {target}x: {'met' if ratio >= target else 'MISSED'})" * has_targets
        print(
            f"    {ratio:.2f}x the stock side{verdict}; {resident / seconds[side]:.2f}x one that stays loaded"
        )
        print(f"    {_differences(stock[0], runs[side])}")
    if len(seconds) == len(runs):
        print(
            f"  Residency {seconds['stock'] / resident:.2f}x, batching and kernels "
            f"{resident / seconds['no-memo']:.2f}x, the memo {seconds['no-memo'] / seconds['memo']:.2f}x"
        )


def print_sharing(length, counts):
    print(
        f"  Length {length}: {counts['asked']} passes asked for and {counts['run']} run, "
        f"{counts['asked'] / counts['run']:.1f}x; "
        f"{counts['distinct']} of {counts['outputs']} outputs are distinct"
    )


def _times(runs):
    times = sorted(run["seconds"] for run in runs)
    spread = f"median of {len(times)}, {times[0]:.1f} to {times[-1]:.1f}" if len(times) > 1 else "one run"
    return f"{median(times):.1f} s ({spread})"


def _differences(stock, runs):
    theirs = list(chain(*stock["texts"]))
    differing = max(sum(a != b for a, b in zip(theirs, chain(*run["texts"]), strict=True)) for run in runs)
    gap = max(abs(a - b) for run in runs for a, b in zip(stock["qualities"], run["qualities"], strict=True))
    return f"{differing} of {len(theirs)} outputs differ, and a trial's quality by at most {gap:.1g}"
