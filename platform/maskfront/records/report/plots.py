"""Plots, as the plain data that plotly.js draws. `assets/plots.js` gives them their look.

It reads three things that plotly does not. A colour may be `var(--name)`, from `theme.css`. The points of a
trace with `trials`, their numbers, can be selected. And `labels` are placed so that none overlap.
"""

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from maskfront.records.report.steering import Profile

Plot = dict[str, Any]
"""`data` and `layout`, and perhaps `labels`: each has `x`, `y`, a trace's name as `series`, and `texts`, of
which the first that fits is shown. Earlier labels get the better places."""

COLOURS = tuple(f"var(--series-{number})" for number in range(1, 8))
INK, FAINT = "var(--ink)", "var(--faint)"
_SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down")


def marker(index: int) -> dict[str, str]:
    """The marker of a plot's nth series. The first 35 differ in colour or in shape."""
    return {"color": COLOURS[index % len(COLOURS)], "symbol": _SHAPES[index % len(_SHAPES)]}


def plain(text: str) -> str:
    """Escape users' text for a name, a title or a tooltip, in which plotly reads tags and links."""
    return html.escape(text, quote=False)


def tooltip(title: str, lines: Sequence[str]) -> str:
    wrapped = (plain(piece) for line in lines for piece in textwrap.wrap(line, 40))
    return "<br>".join([f"<b>{plain(title)}</b>", *wrapped])


def progress(hypervolumes: Mapping[int, float]) -> Plot:
    trace = {
        "x": list(hypervolumes),
        "y": list(hypervolumes.values()),
        "mode": "lines",
        "line": {"color": COLOURS[0], "shape": "hv"},
        "hovertemplate": "Trial %{x}: %{y:.1%}<extra></extra>",
    }
    layout = {
        "showlegend": False,
        "xaxis": {"title": {"text": "Trial"}, **({"dtick": 1} if len(hypervolumes) < 10 else {})},
        "yaxis": {
            "title": {"text": "Share of the final hypervolume"},
            "tickformat": ".0%",
            "range": [0, 1.05],
        },
    }
    return {"data": [trace], "layout": layout}


def timetable(profile: Profile) -> Plot:
    bins, peak = len(profile.commitment), max(profile.commitment)
    bars = {
        "type": "bar",
        "name": "commitment",
        "x": [(index + 0.5) / bins for index in range(bins)],
        "y": [share / peak for share in profile.commitment],
        "customdata": list(profile.commitment),
        "marker": {"color": FAINT},
        "hovertemplate": "%{customdata:.1%} of it forms here<extra></extra>",
    }
    lines = [
        {
            "name": f"schedule of trial {trial}",
            "x": [index / len(weights) for index in range(len(weights) + 1)],
            "y": [*weights, weights[-1]],
            "mode": "lines",
            "line": {"color": colour, "shape": "hv", "dash": dash},
            "hovertemplate": "Weight %{y:.2f}<extra></extra>",
        }
        for (trial, weights), colour, dash in zip(
            profile.schedules.items(), COLOURS, ("solid", "dot"), strict=False
        )
    ]
    layout = {
        "xaxis": {"title": {"text": "Positions visible"}, "tickformat": ".0%", "range": [0, 1]},
        "yaxis": {"rangemode": "tozero"},
    }
    return {"data": [bars, *lines], "layout": layout}
