"""Draws charts as PDF and SVG with matplotlib, which needs neither a browser nor a display."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from maskfront.studies.report.content import Chart, Mark, one_line

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3b4048")
"""Okabe and Ito's, as on the pages."""
_MARKERS = "osD^v"
_STYLE = {
    "text.parse_math": False,  # A dollar sign in a label is a dollar sign.
    "svg.fonttype": "none",
    "svg.hashsalt": "maskfront",
    "pdf.fonttype": 42,  # Many publishers refuse the default, Type 3.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e2e6eb",
    "legend.frameon": False,
}
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""Without dates, the same results give the same files."""
_LEGEND_WIDTH, _LINE_INCHES = 34, 0.19


def draw(chart: Chart) -> dict[str, bytes]:
    """The file's contents, by suffix."""
    files = {}
    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        figure = _figure(chart)
        for suffix, metadata in _METADATA.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, metadata=metadata, bbox_inches="tight")
            files[suffix] = buffer.getvalue()
    if any("missing from font" in str(one.message) for one in caught):
        warnings.warn(
            "some labels have characters that the PDF's font lacks. The SVG files keep them.", stacklevel=2
        )
    return files


def _figure(chart: Chart) -> Figure:
    labels = [_wrapped(name, _LEGEND_WIDTH) for name in chart.series]
    lines = sum(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(4.4, max(3.0, _LINE_INCHES * lines)))
    axes = figure.add_subplot()
    handles = [
        _plot(axes, marks, index, chart.has_lines) for index, marks in enumerate(chart.series.values())
    ]
    axes.set_title(_wrapped(chart.title, 60), loc="left", fontsize="medium")
    axes.set(xlabel=_wrapped(chart.x_label, 60), ylabel=_wrapped(chart.y_label, 40))
    if chart.is_logarithmic:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))  # The default writes mathematics.
        axes.xaxis.set_minor_formatter(NullFormatter())
    if any(labels):
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), fontsize="small")
    return figure


def _plot(axes: Axes, marks: list[Mark], index: int, has_lines: bool) -> Any:
    colour = _COLOURS[index % len(_COLOURS)]
    xs: list[Any] = [one_line(mark.x) if isinstance(mark.x, str) else mark.x for mark in marks]
    for x, mark in zip(xs, marks, strict=True):
        if mark.x_bounds:
            axes.plot(mark.x_bounds, [mark.y] * 2, color=colour, linewidth=0.8)
        if mark.y_bounds:
            axes.plot([x] * 2, mark.y_bounds, color=colour, linewidth=0.8)
    style: dict[str, Any] = {
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": "-" if has_lines else "none",
    }
    return axes.plot(xs, [mark.y for mark in marks], color=colour, markersize=4.5, **style)[0]


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, max_lines=4, placeholder=" ...")
