"""The held-out fronts, a panel for each model."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.methods.lab import Result

# Okabe and Ito's colours. A family shares one, and its first arm is drawn in bold.
_FAMILIES = {
    "#000000": ("threshold", "factor", "eb", "klass"),
    "#56b4e9": ("hierarchy", "credit"),
    "#8a8a8a": ("quota", "dream", "prophet"),
    "#0072b2": ("axon", "dawn", "localleap"),
    "#d55e00": ("asrd", "wino", "saber"),
    "#009e73": ("tracelock", "learn2pd"),
    "#cc79a7": ("focore", "focore_a", "cfg"),
    "#e69f00": ("focore+axon", "focore+threshold"),
}
_BOLD_MARKERS, _THIN_MARKERS = "o*sD^PXv", "s^D"
_COSTS = (0.125, 0.25, 0.5, 1, 2)


def _styles() -> Iterator[tuple[str, dict[str, Any]]]:
    for (colour, (first, *others)), marker in zip(_FAMILIES.items(), _BOLD_MARKERS, strict=True):
        yield first, {"color": colour, "marker": marker, "linewidth": 1.9, "markersize": 6, "zorder": 3}
        for name, thin in zip(others, _THIN_MARKERS, strict=False):
            line = {"linewidth": 0.8, "linestyle": ":", "markersize": 5, "markerfacecolor": "none"}
            yield name, {"color": colour, "marker": thin, **line}


def draw(panels: Mapping[str, tuple[Result, Mapping[str, Sequence[Result]]]], path: Path) -> None:
    """`panels` has, by model, plain decoding and the points of each arm."""
    figure = Figure(figsize=(1.8 + 5.2 * len(panels), 5.4), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (model, (baseline, arms)) in zip(row, panels.items(), strict=True):
        for name, style in _styles():
            points = sorted((one.cost(baseline), 100 * one.mean("quality")) for one in arms.get(name, ()))
            axes.plot(*zip(*points, strict=True), label=name, **style)
        level = 100 * baseline.mean("quality")
        axes.axhline(level, color="black", linewidth=0.8, linestyle="--", label="plain decoding", zorder=1)
        axes.set_title(f"{model}, {len(baseline.outputs)} held-out items")
        axes.set(
            xscale="log", xlabel="Cost: token rows, as a share of plain decoding's", ylabel="Quality (%)"
        )
        axes.set_xticks(_COSTS, [f"{cost:g}" for cost in _COSTS])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(color="#ececec")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
