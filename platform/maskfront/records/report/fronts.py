"""The plots of the front: the finalists as they were measured, and every trial as the search saw it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import moocore

from maskfront.records.front import Bounds, Front
from maskfront.records.report.finalists import Finalist, finalists
from maskfront.records.report.numbers import duration, figure, points
from maskfront.records.report.objectives import Objective, losses, objectives, pairs
from maskfront.records.report.plots import FAINT, INK, Plot, marker, plain, tooltip
from maskfront.records.report.recipes import method_names, rule_name, steering_name
from maskfront.records.rows import Trial

_BY_VERDICT = {
    "confirmed": {"color": "var(--good)", "symbol": "circle"},
    "not confirmed": {"color": "var(--muted)", "symbol": "diamond"},
    "worse": {"color": "var(--bad)", "symbol": "triangle-down"},
    "baseline": {"color": INK, "symbol": "square"},
}
_SECONDS = {"tickformat": "~s", "ticksuffix": "s"}
_LOG_FROM = 10
"""The axis of a cost, or of a metric that should fall, is logarithmic from this ratio of its values."""
_NEAR = 3
"""A point that is up to this many margins below the baseline is shown in the first view."""


@dataclass(frozen=True)
class _Dot:
    trial: int
    series: str
    x: float
    y: float
    notes: list[str]
    labels: Sequence[str] = ()
    y_bounds: Bounds | None = None
    is_faint: bool = False


class FrontPlots:
    """Each method returns plots by their names. Measurements and estimates never share an axis."""

    def __init__(self, front: Front, trials: Sequence[Trial]) -> None:
        self._front, self._finalists, self._pairs = front, finalists(front), pairs(objectives(front))
        self._defaults = {trial.trial for trial in trials if trial.origin == "default"}
        recipes = [*(point.recipe for point in front.points), *(json.loads(trial.recipe) for trial in trials)]
        self._method = steering_name if any("steering" in recipe for recipe in recipes) else rule_name
        self._by_method = {
            name: marker(index) for index, name in enumerate(sorted(set(map(self._method, recipes))))
        }

    def measured_views(self) -> dict[str, Plot]:
        """If a margin decided, the first shows what was tested: each point's difference from the baseline."""
        views = {_view_name(x, y): self._measured(x, y) for x, y in self._pairs}
        costs = [x for x, y in self._pairs if x.is_cost and y.is_quality]
        if not (self._front.holdout and self._front.recommend == "fastest" and costs):
            return views
        if len(views) == 1:
            views = {"Whole front": views.popitem()[1]}
        return {"Around the margin": self._around_margin(costs[0], 100 * self._front.holdout.margin), **views}

    def estimated_views(self, complete: Sequence[Trial], stopped: Sequence[Trial]) -> dict[str, Plot]:
        if not complete:
            return {}
        return {_view_name(x, y): self._estimated(complete, stopped, x, y) for x, y in self._pairs}

    def load_curves(self) -> Plot | None:
        """Each finalist's p95 against its throughput, as the number of clients grows."""
        data, labels = [], []
        for index, finalist in enumerate(self._finalists):
            point, name = finalist.point, plain(self._labels(finalist)[0])
            if not (point.under_load and point.under_load.curve):
                continue
            dots = [
                _Dot(
                    point.trial,
                    name,
                    level.requests_per_s,
                    level.p95_s,
                    [
                        f"Clients: {level.clients}",
                        f"Requests a second: {figure(level.requests_per_s)}",
                        f"p50 {duration(level.p50_s)}, p95 {duration(level.p95_s)}",
                    ],
                )
                for level in point.under_load.curve
            ]
            style = marker(index)
            line = {"color": style["color"], "width": 1.5}
            data.append(_trace(dots, name, mode="lines+markers", marker={**style, "size": 8}, line=line))
            labels.append({"x": dots[-1].x, "y": dots[-1].y, "series": name, "texts": [str(point.trial)]})
        layout = {
            "xaxis": {"title": {"text": "Requests a second, of one replica"}, "rangemode": "tozero"},
            "yaxis": {"title": {"text": "p95 latency"}, "rangemode": "tozero", **_SECONDS},
        }
        return {"data": data, "layout": layout, "labels": labels} if data else None

    def _around_margin(self, x: Objective, margin: float) -> Plot:
        dots = []
        for finalist in self._finalists:
            paired, y, bounds = finalist.point.comparison, 0.0, None
            if paired:
                y, bounds = 100 * paired.difference, (100 * paired.interval[0], 100 * paired.interval[1])
            dots.append(self._dot(finalist, x, y, bounds, f"Difference: {points(y / 100)} points"))
        near = [dot for dot in dots if dot.y >= -_NEAR * margin and math.isfinite(dot.x)]
        plot = _scatter(near, _BY_VERDICT, size=12)
        ends = [end for dot in near for end in (dot.y, *(dot.y_bounds or ())) if math.isfinite(end)]
        low, high = max(min(0, *ends, -1.25 * margin), -(_NEAR + 0.5) * margin), max(0, *ends, 0.25 * margin)
        room = (high - low) / 12
        plot["layout"] = {
            "xaxis": _axis(x, x.final_title, [dot.x for dot in near]),
            "yaxis": {
                "title": {"text": "Quality against the baseline (points)"},
                "range": [low - room, high + room],
                "zeroline": True,
            },
            "shapes": _margin_shapes(-margin, high + room, f"margin, {points(-margin / 100)}"),
        }
        plot["note"] = "Bars are the test's 90% intervals. To be confirmed, a bar must clear the margin."
        if hidden := len(dots) - len(near):
            plot["note"] += f" {hidden} more {'is' if hidden == 1 else 'are'} far below it."
        return plot

    def _measured(self, x: Objective, y: Objective) -> Plot:
        dots = []
        for finalist in self._finalists:
            value = y.of_point(finalist.point)
            note = f"{y.final_title}: {y.shown(value)}"
            dots.append(self._dot(finalist, x, value, y.interval(finalist.point), note))
        dots = [dot for dot in dots if math.isfinite(dot.x + dot.y)]
        plot = _scatter(dots, _BY_VERDICT, size=12)
        plot["layout"] = {
            "xaxis": _axis(x, x.final_title, [dot.x for dot in dots]),
            "yaxis": _axis(y, y.final_title, [dot.y for dot in dots]),
        }
        if any(dot.y_bounds for dot in dots):
            plot["note"] = "Bars are 95% intervals."
        return plot

    def _estimated(
        self, complete: Sequence[Trial], stopped: Sequence[Trial], x: Objective, y: Objective
    ) -> Plot:
        """The `stopped` trials are faint, and never on the line of the unbeaten."""
        roles = {one.point.trial: [f"{one.point.trial} {one.role}"] for one in self._finalists if one.role}
        dots = []
        for trial in (*complete, *stopped):
            recipe, place = json.loads(trial.recipe), (x.of_trial(trial), y.of_trial(trial))
            is_stopped = trial.status == "stopped"
            notes = [method_names(recipe) + " at its defaults" * (trial.trial in self._defaults)]
            notes += [f"{goal.search_title}: {goal.shown(goal.of_trial(trial))}" for goal in (y, x)]
            notes += [f"Stopped: {trial.reason}"] * is_stopped
            labels = roles.get(trial.trial, ())
            dots.append(_Dot(trial.trial, self._method(recipe), *place, notes, labels, is_faint=is_stopped))
        plot = _scatter(dots, self._by_method, size=9)
        if defaults := [dot for dot in dots if dot.trial in self._defaults]:
            ring = {"symbol": "circle-open", "size": 17, "color": FAINT, "line": {"width": 1}}
            plot["data"].append(_backdrop(defaults, "method's defaults", mode="markers", marker=ring))
        edge = sorted(
            compress(dots, moocore.is_nondominated(losses(complete, (x, y)))), key=lambda dot: dot.x
        )
        line = {"color": FAINT, "width": 1.5, "shape": "hv" if x.sign == 1 else "vh"}
        plot["data"].insert(0, _backdrop(edge, "unbeaten", mode="lines", line=line))
        plot["layout"] = {
            "xaxis": _axis(x, x.search_title, [dot.x for dot in dots]),
            "yaxis": _axis(y, y.search_title, [dot.y for dot in dots]),
        }
        return plot

    def _dot(self, finalist: Finalist, x: Objective, y: float, bounds: Bounds | None, note: str) -> _Dot:
        point, cost = finalist.point, x.of_point(finalist.point)
        series = finalist.verdict if finalist.verdict in _BY_VERDICT else "not confirmed"
        notes = [point.label, note, f"{x.final_title}: {x.shown(cost)}", f"Verdict: {finalist.verdict}"]
        return _Dot(point.trial, series, cost, y, notes, self._labels(finalist), bounds)

    def _labels(self, finalist: Finalist) -> list[str]:
        trial = finalist.point.trial
        return [f"{trial} {finalist.role or self._method(finalist.point.recipe)}", str(trial)]


def _view_name(x: Objective, y: Objective) -> str:
    return f"{y.heading} by {x.name}"


def _scatter(dots: Sequence[_Dot], markers: Mapping[str, Mapping[str, str]], size: int) -> Plot:
    data = []
    for name, style in markers.items():
        if own := [dot for dot in dots if dot.series == name]:
            opacity = [0.45 if dot.is_faint else 1 for dot in own]
            look = {**style, "size": size, "opacity": opacity, "line": {"color": "var(--paper)", "width": 1}}
            bars = {"color": style["color"], "thickness": 1.5, "width": 0, **_errors(own)}
            data.append(_trace(own, plain(name), mode="markers", marker=look, error_y=bars))
    labels = [
        {"x": dot.x, "y": dot.y, "series": plain(dot.series), "texts": list(map(plain, dot.labels))}
        for dot in dots
        if dot.labels
    ]
    return {"data": data, "labels": labels}


def _trace(dots: Sequence[_Dot], name: str, **style: Any) -> dict[str, Any]:
    """Points that can be selected."""
    texts = [tooltip(f"Trial {dot.trial}", dot.notes) for dot in dots]
    trials = [dot.trial for dot in dots]
    return _backdrop(dots, name, **style) | {"trials": trials, "hoverinfo": "text", "hovertext": texts}


def _backdrop(dots: Sequence[_Dot], name: str, **style: Any) -> dict[str, Any]:
    places = {"x": [dot.x for dot in dots], "y": [dot.y for dot in dots]}
    return {"name": name, "hoverinfo": "skip", **places, **style}


def _errors(dots: Sequence[_Dot]) -> dict[str, Any]:
    spans = [
        (dot.y - dot.y_bounds[0], dot.y_bounds[1] - dot.y)
        if dot.y_bounds and math.isfinite(sum(dot.y_bounds))
        else (None, None)
        for dot in dots
    ]
    return {"symmetric": False, "arrayminus": [low for low, _ in spans], "array": [high for _, high in spans]}


def _margin_shapes(floor: float, top: float, text: str) -> list[dict[str, Any]]:
    across = {"xref": "paper", "x0": 0, "x1": 1, "y0": floor, "layer": "below"}
    label = {"text": text, "textposition": "end", "yanchor": "top", "font": {"color": "var(--good)"}}
    dashes = {"color": "var(--good)", "width": 1, "dash": "dash"}
    return [
        {"type": "rect", "y1": top, "fillcolor": "var(--band)", "line": {"width": 0}, **across},
        {"type": "line", "y1": floor, "line": dashes, "label": label, **across, "layer": "between"},
    ]


def _axis(goal: Objective, title: str, values: Sequence[float]) -> dict[str, Any]:
    axis: dict[str, Any] = {"title": {"text": plain(title)}, **(_SECONDS if goal.is_time else {})}
    if (goal.is_cost or goal.sign == 1) and values and 0 < _LOG_FROM * min(values) < max(values):
        return axis | {"type": "log", **_log_ticks(min(values), max(values), goal.is_time)}
    if goal.is_cost and values:  # From a little below the cheapest, which leaves room for its label.
        room = max(max(values) - min(values), max(values) / 4) / 6
        return axis | {"type": "linear", "range": [max(min(values) - room, 0), max(values) + room / 2]}
    return axis | {"type": "linear"}


def _log_ticks(low: float, high: float, is_time: bool) -> dict[str, Any]:
    """plotly's own leave the unit off all but the powers of ten."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [digit * 10.0**power for power in powers for digit in ((1, 2, 5) if high < 300 * low else (1,))]

    def text(tick: float) -> str:
        if is_time:
            return f"{1000 * tick:g}ms" if tick < 1 else f"{tick:g}s"
        return f"{tick:,g}"

    return {"tickvals": ticks, "ticktext": list(map(text, ticks))}
