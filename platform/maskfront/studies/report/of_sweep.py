"""The tables and charts of one sweep, and the ablations of one grid over its seeds."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from maskfront.records.ablations import ablations
from maskfront.records.front import Front, Point
from maskfront.records.rows import Trial
from maskfront.studies.report.content import Chart, Column, Mark, Spread, Table, Value
from maskfront.tracking.params import flatten

QUALITY, SPEEDUP, LATENCY = Column("Quality (%)", 1), Column("Speed-up", 2), Column("Latency (s)")
STEPS, PASSES = Column("Steps", 1), Column("Passes", 1)
_AXES = {"quality": "Quality (%) on the search items", "latency_est_s": "Estimated latency (s)"}
_UNDER_LOAD = {
    "p95_s": "p95 latency (s)",
    "requests_per_s": "Requests a second",
    "cost_per_million_tokens": "Cost of a million tokens",
}
Sweep = tuple[Front, Sequence[Trial]]


def figures_of(front: Front, point: Point) -> dict[Column, float | None]:
    """What was measured of a finalist, with the objectives and constraints that are the task's own."""
    figures: dict[Column, float | None] = {
        QUALITY: 100 * point.quality,
        SPEEDUP: front.speedup(point),
        LATENCY: point.cost("latency"),
        STEPS: point.metrics.get("steps"),
        PASSES: point.metrics.get("passes"),
    }
    for name in (*front.objectives, *front.constraints):
        is_own = name in point.metrics and name not in ("steps", "passes")
        if is_own and any(one.metrics.get(name) != one.quality for one in front.points):
            figures[Column(name)] = point.metrics[name]
    if point.under_load:
        loaded = {Column(title): getattr(point.under_load, key) for key, title in _UNDER_LOAD.items()}
        figures |= {column: value for column, value in loaded.items() if value is not None}
    elif point.throughput_rps is not None:
        figures[Column(_UNDER_LOAD["requests_per_s"])] = point.throughput_rps
    return figures


def finalist_row(front: Front, point: Point) -> dict[Column, Value]:
    items = point.items or (front.holdout.items if front.holdout else front.search_items)
    low, high = point.quality_interval
    return {
        Column("Trial", 0): point.trial,
        Column("Recipe"): point.label,
        QUALITY: None,
        Column("Quality from", 1): 100 * low,
        Column("Quality to", 1): 100 * high,
        **figures_of(front, point),
        Column("Items", 0): items,
        Column("Verdict"): verdict(front, point),
    }


def verdict(front: Front, point: Point) -> str:
    words = [front.verdict_of(point)]
    words += ["recommended"] * (point.trial == front.recommended.trial)
    return ", ".join(words + [f"breaks {name}" for name in point.broken_constraints])


def conditions(fronts: Sequence[Front]) -> str:
    """What the qualities and the latencies of a table were taken on."""
    holdouts = [front.holdout for front in fronts if front.holdout]
    hardware = dict.fromkeys(f"{one.environment.hardware}, {one.environment.dtype}" for one in fronts)
    traffic = dict.fromkeys(
        f"at {one.traffic}" if one.traffic else "for one request at a time" for one in fronts
    )
    items = "held-out items" if holdouts else "the search items, which flatters the recipes chosen on them"
    items += ", or on the search items where a sweep held none out" * (0 < len(holdouts) < len(fronts))
    reused = " Held-out items were used more than once, so verdicts are exploratory."
    return (
        f"Quality is on {items}. Latency is measured {' or '.join(traffic)}, on {'; or '.join(hardware)}."
        + reused * any(holdout.exploratory for holdout in holdouts)
    )


def sweep_tables(front: Front, trials: Sequence[Trial]) -> Iterator[Table]:
    about = f"{front.environment.model} on {front.environment.task.get('name')}"
    rows = [
        ({Column("Method"): point.method} if front.methods else {}) | finalist_row(front, point)
        for point in front.points
    ]
    margin = f" Confirmed means {front.holdout.within} of the baseline." if front.holdout else ""
    caption = f"The finalists of {about}, with 95% intervals.{margin} {conditions([front])}"
    yield Table.of("finalists", caption, rows)
    if front.search_items:
        caption = f"The trials of {about}, on the search items. A stopped trial has run only some of them."
        yield Table.of("trials", caption, [_trial_row(trial, front) for trial in trials])


def _trial_row(trial: Trial, front: Front) -> dict[Column, Value]:
    quality = trial.figures.get("quality")
    settings = flatten(json.loads(trial.recipe))
    return {
        Column("Trial", 0): trial.trial,
        Column("Status"): trial.status,
        Column("Items", 0): front.search_items if trial.status == "complete" else trial.stopped_at,
        QUALITY: None if quality is None else 100 * quality,
        Column(_AXES["latency_est_s"]): trial.figures.get("latency_est_s"),
        PASSES: trial.figures.get("passes"),
        Column("Settings"): ", ".join(f"{name}={value}" for name, value in settings.items()),
    }


def sweep_charts(front: Front, trials: Sequence[Trial]) -> Iterator[Chart]:
    about = f"{front.environment.model} on {front.environment.task.get('name')}"
    measured = Chart("front", f"{about}: finalists, with 95% intervals", "Measured latency (s)", QUALITY.name)
    for point in front.points:
        low, high = point.quality_interval
        bounds = None if point.under_load else point.latency_interval
        mark = Mark(point.cost("latency"), 100 * point.quality, bounds, (100 * low, 100 * high))
        measured.series[f"{point.trial}: {point.method or point.label} ({verdict(front, point)})"] = [mark]
    yield measured
    searched = Chart("search", f"{about}: complete trials", _AXES["latency_est_s"], _AXES["quality"])
    for trial in trials:
        if trial.status == "complete" and "latency_est_s" in trial.figures:
            mark = Mark(trial.figures["latency_est_s"], 100 * trial.figures["quality"])
            searched.series.setdefault(trial.method, []).append(mark)
    if searched.series:
        yield searched


def ablation_contents(seeds: Sequence[Sweep], about: str, prefix: str = "") -> Iterator[Table | Chart]:
    """A chart of each metric against each parameter of a grid, and one table of their figures."""
    samples = defaultdict[tuple[str, str], dict[tuple[str, float | str], list[float]]](
        lambda: defaultdict(list)
    )
    averaged = {}
    for ablation in (one for front, trials in seeds for one in ablations(front, trials)):
        averaged[ablation.parameter] = ", ".join(ablation.averaged_over)
        for curve in ablation.curves:
            for metric, figures in curve.metrics.items():
                for value, figure in zip(curve.values, figures, strict=True):
                    x = value if ablation.is_numeric else str(value)
                    samples[ablation.parameter, metric][curve.label, x].append(
                        figure * (100 if metric == "quality" else 1)
                    )
    rows: dict[tuple[object, ...], dict[Column, Value]] = {}
    for (parameter, metric), curves in samples.items():
        title = about + f", averaged over {averaged[parameter]}" * bool(averaged[parameter])
        axis = _AXES.get(metric, metric)
        chart = Chart(f"{prefix}ablation {parameter} {metric}", title, parameter, axis, has_lines=True)
        for (label, x), figures in curves.items():
            spread = Spread.of(figures)
            keys: dict[Column, Value] = {
                Column("Parameter"): parameter,
                Column("Others"): label,
                Column("Value"): x,
            }
            rows.setdefault((parameter, label, x), keys)[Column(axis, 1 if metric == "quality" else None)] = (
                spread
            )
            if spread:
                chart.series.setdefault(label, []).append(Mark.of(x, spread))
        yield chart
    if rows:
        spreads = " Mean and standard deviation over the seeds." * (len(seeds) > 1)
        yield Table.of(
            f"{prefix}ablations", f"The grid of {about}, on the search items.{spreads}", list(rows.values())
        )
