"""A study's `report.html`. It holds the summaries, and links to each sweep's own report for the rest."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from maskfront.records.report import plots
from maskfront.records.report.document import render_page
from maskfront.storage import locations
from maskfront.storage.atomic import write_atomically
from maskfront.studies.folder import StudyFolder
from maskfront.studies.report.content import Chart, Mark
from maskfront.studies.report.of_study import StudyContent, origin, overall
from maskfront.studies.result import StudyResult

_MOST_WARNINGS = 8


def write_study_report(study: StudyResult, folder: StudyFolder) -> None:
    folder.write_report(_render(study, None))


def write_joined_report(study: StudyResult, folder: Path) -> Path:
    write_atomically(folder / "report.html", _render(study, folder))
    return folder / "report.html"


def _render(study: StudyResult, base: Path | None) -> bytes:
    """`base` is the folder of the page, if that is not the study's own."""

    def link(folder: str) -> str | None:
        if locations.is_uri(folder):
            return None
        return f"./{quote(Path(os.path.relpath(folder, base) if base else folder).as_posix())}/report.html"

    content = StudyContent(study)
    failures = [f"{cell.title} failed: {cell.error}" for cell in study.cells if cell.error]
    warnings = [*study.warnings, *failures]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"And {len(warnings) - _MOST_WARNINGS} more; see the sweeps below."]
    context = {
        "study": study,
        "content": content,
        "headline": _headline(content),
        "warnings": warnings,
        "plots": {task: {one.title: _plot(one) for one in content.charts(task)} for task in content.tasks},
        "link": link,
        "origin": origin,
        "overall": overall,
        "as_json": json.dumps,
    }
    return render_page("study.html.jinja", context, package=__package__).encode(errors="replace")


def _headline(content: StudyContent) -> tuple[str, str]:
    """What to do, and what the study found."""
    transfers, finished = content.study.transfers, content.finished
    tuned = [front for cell, front in finished if not cell.is_autoregressive]
    speedups = [
        front.speedup(front.recommended) for front in tuned if front.recommended.trial != front.baseline.trial
    ]
    found = f"{len(speedups)} of {len(tuned)} sweeps recommend another recipe than their baseline"
    if speedups:
        found += ", at " + " to ".join(dict.fromkeys(f"{one:.1f}" for one in (min(speedups), max(speedups))))
        found += " times its speed"
    serving = [transfer for transfer in transfers if transfer.recommended]
    if not finished:
        return "No sweep has finished", ""
    if len(transfers) == 1 and (only := transfers[0].recommended):
        return f"Use {only.label} for all {len(transfers[0].tasks)} tasks", f"{found}."
    if serving:
        return f"One recipe serves every task on {len(serving)} of {len(transfers)} models", f"{found}."
    if any(not transfer.error for transfer in transfers):
        return "No one recipe was confirmed on every task", f"{found}."
    return f"{'Methods' if content.compares_methods else 'Recommendations'} by model and task", f"{found}."


def _plot(chart: Chart) -> plots.Plot:
    traces = [
        {
            "name": plots.plain(name),
            "mode": "markers",
            "x": [mark.x for mark in marks],
            "y": [mark.y for mark in marks],
            "marker": {**plots.marker(index), "size": 10},
            "text": [plots.tooltip(name, [f"{mark.y:.1f}% at {mark.x:.3g} s"]) for mark in marks],
            "hovertemplate": "%{text}<extra></extra>",
            **_error_bars(marks, plots.marker(index)["color"]),
        }
        for index, (name, marks) in enumerate(chart.series.items())
    ]
    layout = {
        "xaxis": {"title": {"text": chart.x_label}, "type": "log" if chart.is_logarithmic else "linear"},
        "yaxis": {"title": {"text": chart.y_label}},
    }
    return {"data": traces, "layout": layout}


def _error_bars(marks: list[Mark], colour: str) -> dict[str, Any]:
    bounds = {"error_x": [mark.x_bounds for mark in marks], "error_y": [mark.y_bounds for mark in marks]}
    style = {"color": colour, "thickness": 1, "width": 0}
    return {
        key: {"array": [one and (one[1] - one[0]) / 2 for one in own], **style} for key, own in bounds.items()
    }
