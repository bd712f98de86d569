"""Tune every method with the same budget, run its front on held-out items, and check the papers' claims.

    python -m benchmarks.methods --scratch /tmp/methods --figure docs/images/methods.png
    python -m benchmarks.methods tiny --scratch /tmp/methods --trials 4 --holdout 50

Results stay in the scratch folder, so the same command resumes a run or redraws the figure. Empty the folder
after changing a method's code.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.methods.claims import CLAIMS, Gain, check
from benchmarks.methods.decisions import likeness
from benchmarks.methods.lab import Lab, Result
from benchmarks.methods.studies import ARMS, STUDIES
from benchmarks.methods.tuning import Point, around, finalists, tune

_SIZES = {
    "trials": "trials for each arm",
    "search": "search items",
    "holdout": "held-out items",
    "longer": "held-out items at each longer length",
    "points": "the most points of a front that are run on held-out items",
}


def held_out(lab: Lab, fronts: Mapping[str, Sequence[Point]]) -> dict[str, list[Result]]:
    """Each arm's finalists, and whichever other points of its front a claim rests on."""
    points = {name: finalists(front, lab.study.points) for name, front in fronts.items()}
    for claim in CLAIMS:
        for arm in (claim.method.arm, claim.rival.arm):
            points[arm] += around(fronts[arm], claim.budget)
    chosen = {
        name: [point.recipe for point in front if point in points[name]] for name, front in fronts.items()
    }
    results = iter(lab.on_holdout([recipe for recipes in chosen.values() for recipe in recipes]))
    return {name: [next(results) for _ in recipes] for name, recipes in chosen.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(*(f"| {' | '.join(cells)} |" for cells in lines), sep="\n", end="\n\n", flush=True)


def point_cells(result: Result, baseline: Result) -> list[str]:
    counts = sum((Counter(output["counts"]) for output in result.outputs), Counter())
    return [
        f"{100 * result.mean('quality'):.1f}",
        f"{result.mean('passes'):.1f}",
        f"{result.cost(baseline):.2f}",
        result.recipe.label,
        ", ".join(f"{name} {count / len(result.outputs):.2f}" for name, count in sorted(counts.items())),
    ]


def gain_cell(gain: Gain | None) -> str:
    if gain is None:
        return ""
    costs = " / ".join(dict.fromkeys(f"{cost:.2f}" for cost in (gain.cost, gain.rival_cost)))
    difference = f"{100 * gain.quality:+.1f}"
    difference = f"**{difference}**" if gain.low > 0 or gain.high < 0 else difference
    return f"{difference} ({100 * gain.low:.1f} to {100 * gain.high:.1f}) at {costs}"


def report(lab: Lab) -> tuple[Result, dict[str, list[Result]]]:
    """Print a study's tables. Return plain decoding and each arm's points, on the held-out items."""
    fronts = tune(lab, [name for name, arm in ARMS.items() if arm.runs_on(lab.model.info)])
    baseline, arms = lab.baseline(lab.study.length), held_out(lab, fronts)
    print(f"## {lab.study.model}\n")
    print_table(
        ["Arm", "Quality", "Passes", "Cost", "Recipe", "Counts for each decode"],
        [
            [name, *point_cells(result, baseline)]
            for name, results in {"plain": [baseline], **arms}.items()
            for result in results
        ],
    )
    gains = {length: check(lab, fronts, length) for length in lab.study.tasks}
    print_table(
        ["Claim", *(f"Length {length}" for length in gains)],
        [[claim.title, *(gain_cell(one.get(claim.title)) for one in gains.values())] for claim in CLAIMS],
    )
    like = likeness(lab, fronts["tracelock"])
    print_table(
        ["Threshold most like TRACELOCK", "Steps", "Same commits", "Overlap", "TRACELOCK's fallbacks"],
        [[f"{like.tau:.4g}", str(like.steps), *(f"{share:.0%}" for share in like[2:])]],
    )
    return baseline, arms


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", nargs="?", choices=list(STUDIES), help="by default, all")
    parser.add_argument("--scratch", type=Path, required=True, help="where results are kept")
    parser.add_argument("--figure", type=Path, help="where to draw the held-out fronts")
    for size, meaning in _SIZES.items():
        parser.add_argument(f"--{size}", type=int, help=meaning)
    options = parser.parse_args(arguments)
    sizes = {size: value for size in _SIZES if (value := getattr(options, size)) is not None}
    if small := [size for size, value in sizes.items() if value < 2]:
        parser.error(f"--{small[0]} must be at least 2")
    studies = [STUDIES[options.study]] if options.study else STUDIES.values()
    panels = {study.model: report(Lab(replace(study, **sizes), options.scratch)) for study in studies}
    if options.figure:
        from benchmarks.methods.figure import draw

        draw(panels, options.figure)


if __name__ == "__main__":
    main()
