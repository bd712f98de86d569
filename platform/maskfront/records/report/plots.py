"""The report's plots, as the plain data that plotly.js draws. `assets/plots.js` gives them their look."""

import html
import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import moocore

from maskfront.records.front import Bounds, Front
from maskfront.records.report.numbers import figure
from maskfront.records.report.objectives import Objective, losses
from maskfront.records.report.recipes import method_names, parameters, rule_name, steering_name
from maskfront.records.report.steering import Profile
from maskfront.records.rows import Trial

Plot = dict[str, Any]

# Okabe and Ito's colours without the yellow. With five shapes, 35 rules differ in at least one of the two.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3b4048")
_SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down")
_INK, _FAINT = "#1c2330", "#a9b1bd"
_LOG_FROM = 30
"""The axis of a cost, or of a metric that should fall, is logarithmic from this ratio of its values."""


@dataclass(frozen=True)
class _Dot:
    trial: int
    series: str
    x: float
    y: float
    notes: list[str]
    x_bounds: Bounds | None = None
    y_bounds: Bounds | None = None
    is_faint: bool = False


class Fronts:
    """The measured front and the search's trials. They share each method's marker, and never an axis."""

    def __init__(self, front: Front, trials: Sequence[Trial]) -> None:
        self._front = front
        self._defaults = {trial.trial for trial in trials if trial.origin == "default"}
        recipes = [*(point.recipe for point in front.points), *(json.loads(trial.recipe) for trial in trials)]
        self._series = steering_name if any("steering" in recipe for recipe in recipes) else rule_name
        self._markers = {
            name: {"color": _COLOURS[index % len(_COLOURS)], "symbol": _SHAPES[index % len(_SHAPES)]}
            for index, name in enumerate(sorted(set(map(self._series, recipes))))
        }
        self._roles = {front.recommended.trial: "recommended", front.baseline.trial: "baseline"}

    def measured(self, x: Objective, y: Objective) -> Plot:
        front = self._front
        dots = [
            _Dot(
                point.trial,
                self._series(point.recipe),
                x.of_point(point),
                y.of_point(point),
                [point.label, f"Verdict: {self._verdict(point.trial, point.verdict)}"],
                x.interval(point),
                y.interval(point),
            )
            for point in front.points
        ]
        dots = [dot for dot in dots if math.isfinite(dot.x + dot.y)]
        plot = self._scatter(dots, x, y, (x.final_title, y.final_title), size=11)
        names = {dot.trial: f"{dot.trial} {self._roles.get(dot.trial, '')}".strip() for dot in dots}
        plot["layout"]["annotations"] = _callouts(dots, names, plot["layout"])
        if front.holdout and y.is_quality:
            floor = front.baseline.quality - front.holdout.margin
            line = {"color": _FAINT, "width": 1.5, "dash": "dash"}
            span = {"xref": "paper", "x0": 0, "x1": 1, "y0": floor, "y1": floor}
            plot["layout"]["shapes"] = [{"type": "line", "line": line, "layer": "below", **span}]
        return plot

    def estimated(
        self, trials: Sequence[Trial], x: Objective, y: Objective, stopped: Sequence[Trial] = ()
    ) -> Plot:
        """The `stopped` trials are faint, and never on the line of the unbeaten."""
        dots = []
        for trial in (*trials, *stopped):
            recipe = json.loads(trial.recipe)
            settings = ", ".join(f"{name}={value}" for name, value in parameters(recipe).items())
            is_faint = trial.status == "stopped"
            notes = [method_names(recipe), settings] + [f"Stopped: {trial.reason}"] * is_faint
            place = x.of_trial(trial), y.of_trial(trial)
            dots.append(_Dot(trial.trial, self._series(recipe), *place, notes, is_faint=is_faint))
        plot = self._scatter(dots, x, y, (x.search_title, y.search_title), size=8)
        plot["layout"]["annotations"] = _callouts(dots, self._roles, plot["layout"])
        unbeaten = moocore.is_nondominated(losses(trials, (x, y)))
        edge = sorted(compress(dots, unbeaten), key=lambda dot: dot.x)
        line = {"color": _FAINT, "width": 1.5, "shape": "hv" if x.sign == 1 else "vh"}
        plot["data"].insert(0, _trace(edge, "unbeaten", mode="lines", line=line, legendrank=2000))
        return plot

    def _verdict(self, trial: int, verdict: str) -> str:
        return "baseline" if trial == self._front.baseline.trial else verdict

    def _scatter(
        self, dots: Sequence[_Dot], x: Objective, y: Objective, titles: tuple[str, str], size: int
    ) -> Plot:
        data = []
        for name, marker in self._markers.items():
            if own := [dot for dot in dots if dot.series == name]:
                bar = {"color": marker["color"], "thickness": 1, "width": 0}
                trace = _trace(
                    own,
                    name,
                    marker={
                        **marker,
                        "size": size,
                        "line": {"color": "white", "width": 0.5},
                        "opacity": [0.25 if dot.is_faint else 1 for dot in own],
                    },
                    hoverinfo="text",
                    hovertext=[_hover(dot, titles) for dot in own],
                    error_x=bar | _errors([(dot.x, dot.x_bounds) for dot in own]),
                    error_y=bar | _errors([(dot.y, dot.y_bounds) for dot in own]),
                )
                data.append(trace)
        if defaults := [dot for dot in dots if dot.trial in self._defaults]:
            ring = {"symbol": "circle-open", "size": size + 9, "color": _INK, "line": {"width": 1}}
            data.append(_trace(defaults, "method's defaults", marker=ring))
        layout = {
            "xaxis": _axis(x, titles[0], [dot.x for dot in dots]),
            "yaxis": _axis(y, titles[1], [dot.y for dot in dots]),
        }
        return {"data": data, "layout": layout}


def progress(hypervolumes: Mapping[int, float]) -> Plot:
    trace = {
        "x": list(hypervolumes),
        "y": list(hypervolumes.values()),
        "mode": "lines",
        "line": {"color": _COLOURS[0], "shape": "hv"},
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
        "marker": {"color": _FAINT},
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
            profile.schedules.items(), _COLOURS, ("solid", "dot"), strict=False
        )
    ]
    layout = {
        "xaxis": {"title": {"text": "Positions visible"}, "tickformat": ".0%", "range": [0, 1]},
        "yaxis": {"rangemode": "tozero"},
    }
    return {"data": [bars, *lines], "layout": layout}


def _trace(dots: Sequence[_Dot], name: str, **style: Any) -> dict[str, Any]:
    places = {"x": [dot.x for dot in dots], "y": [dot.y for dot in dots]}
    return {"name": _plain(name), "mode": "markers", "hoverinfo": "skip", **places, **style}


def _errors(values: Sequence[tuple[float, Bounds | None]]) -> dict[str, Any]:
    spans = [
        (value - bounds[0], bounds[1] - value) if bounds and math.isfinite(sum(bounds)) else (None, None)
        for value, bounds in values
    ]
    return {"symmetric": False, "arrayminus": [low for low, _ in spans], "array": [high for _, high in spans]}


def _axis(goal: Objective, title: str, values: Sequence[float]) -> dict[str, Any]:
    axis: dict[str, Any] = {"title": {"text": _plain(title)}}
    if (goal.is_cost or goal.sign == 1) and values and 0 < _LOG_FROM * min(values) < max(values):
        return axis | {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
    return axis | {"type": "linear", "rangemode": "tozero" if goal.is_cost else "normal"}


def _callouts(dots: Sequence[_Dot], names: Mapping[int, str], layout: Mapping[str, Any]) -> list[Plot]:
    def place(value: float, axis: str) -> float:
        return math.log10(value) if layout[axis]["type"] == "log" else value

    return [
        {
            "x": place(dot.x, "xaxis"),
            "y": place(dot.y, "yaxis"),
            "text": names[dot.trial],
            "showarrow": False,
            "xanchor": "right",
            "yanchor": "bottom",
            "xshift": -6,
            "yshift": 5,
        }
        for dot in dots
        if dot.trial in names
    ]


def _hover(dot: _Dot, titles: tuple[str, str]) -> str:
    lines = [*dot.notes, f"{titles[1]}: {figure(dot.y)}", f"{titles[0]}: {figure(dot.x)}"]
    wrapped = (_plain(piece) for line in lines for piece in textwrap.wrap(line, 46))
    return "<br>".join([f"<b>Trial {dot.trial}</b>", *wrapped])


def _plain(text: str) -> str:
    """plotly reads tags and links in every label."""
    return html.escape(text, quote=False)
