"""Plots a grid's metrics against its parameters."""

from collections.abc import Sequence

from maskfront.records.ablations import Ablation, ablations
from maskfront.records.front import Front
from maskfront.records.report.plots import Plot, marker, plain
from maskfront.records.rows import Trial

_TITLES = {"quality": "Quality", "latency_est_s": "Estimated latency (s)"}


def grid_views(front: Front, trials: Sequence[Trial]) -> list[tuple[Ablation, dict[str, Plot]]]:
    """For each parameter, its plots by the metric's title."""
    return [
        (one, {_TITLES.get(metric, metric): _plot(one, metric) for metric in one.curves[0].metrics})
        for one in ablations(front, trials)
    ]


def _plot(ablation: Ablation, metric: str) -> Plot:
    traces = [
        {
            "name": plain(curve.label),
            "x": curve.values if ablation.is_numeric else [plain(str(value)) for value in curve.values],
            "y": curve.metrics[metric],
            "mode": "lines+markers",
            "marker": marker(index),
            "line": {"color": marker(index)["color"]},
            "hovertemplate": "%{x}: %{y:.3g}",
        }
        for index, curve in enumerate(ablation.curves)
    ]
    layout = {
        "xaxis": {
            "title": {"text": plain(ablation.parameter)},
            "type": "linear" if ablation.is_numeric else "category",
        },
        "yaxis": {"title": {"text": plain(_TITLES.get(metric, metric))}},
    }
    return {"data": traces, "layout": layout}
