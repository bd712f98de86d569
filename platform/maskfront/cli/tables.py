"""Fronts as tables. Every cell is `Text`, so that brackets in a label are never read as markup."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from maskfront.methods import Recipe
from maskfront.records.front import Front, Point, UnderLoad
from maskfront.records.rows import Trial

_LOG_WIDTH = 150


def duration(seconds: float) -> str:
    for limit, unit, name in ((1, 1e-3, "ms"), (120, 1, "s"), (7200, 60, "min")):
        if seconds < limit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds / 3600:.1f} h"


def standing_table(front: Sequence[Trial], objectives: Sequence[str] = ()) -> Table:
    extras = _extras(objectives, [trial.figures for trial in front])
    rows = (
        [
            str(trial.trial),
            f"{trial.figures['quality']:.3f}",
            duration(trial.figures["latency_est_s"]),
            *(_figure(trial.figures[name]) for name in extras),
            f"{trial.figures['passes']:.1f}",
            Recipe.model_validate(json.loads(trial.recipe)).label,
        ]
        for trial in sorted(front, key=lambda trial: trial.figures["latency_est_s"])
    )
    return _table(["trial", "quality", "est. latency", *extras, "passes", "recipe"], rows)


def print_front(front: Front) -> None:
    """Print the finalists with the most useful first, what the columns mean, and the recommendation."""
    columns = _columns(front)
    points = sorted(front.points, key=lambda point: _usefulness(point, front))
    points += filter(None, [_extra_default(front)])
    print_table(list(columns), [[cell(point) for cell in columns.values()] for point in points])
    closing = (front.advice, front.tuning_gain, json.dumps(front.recipe_to_ship))
    for line in (*_notes(front), "", *filter(None, closing), f"Report: {front.folder}/report.html"):
        _console().print(line, soft_wrap=True)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]], prose: Sequence[str] = ()) -> None:
    """`prose` names more columns that are aligned left, and may wrap."""
    console = _console()
    with console.capture() as table:
        console.print(_table(heads, rows, prose))
    print("\n".join(line.rstrip() for line in table.get().splitlines()))


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def _columns(front: Front) -> dict[str, Callable[[Point], str]]:
    """By heading. Every objective and every constrained figure has one."""
    asked = list(dict.fromkeys((*front.objectives, *front.constraints)))
    columns: dict[str, Callable[[Point], str]] = {
        "": lambda point: "use" * (point.trial == front.recommended.trial),
        "trial": lambda point: str(point.trial),
    }
    if front.methods:
        columns["method"] = lambda point: point.method or ""
    columns["quality"] = lambda point: f"{point.quality:.3f}"
    if front.baseline.changed is not None:
        columns["changed"] = lambda point: f"{point.changed:.0%}"
    columns["latency"] = lambda point: duration(point.cost("latency"))
    if loaded := front.baseline.under_load:
        columns |= _load_columns(loaded, asked)
    elif "latency_p95" in asked:
        columns["p95"] = lambda point: duration(point.latency_p95_s)
    columns["speed-up"] = lambda point: f"{front.speedup(point):.1f}x"
    for name in (*_extras(asked, [point.metrics for point in front.points]), "passes"):
        columns[name] = partial(lambda name, point: _figure(point.metrics[name]), name)
    if front.baseline.throughput_rps is not None and (not loaded or "throughput" in asked):
        columns["requests/s"] = lambda point: f"{point.throughput_rps:.3g}"
    if front.baseline.average_rank is not None:
        columns["rank"] = lambda point: f"{point.average_rank:.2f}"
    return columns | {"verdict": partial(_verdict, front=front), "recipe": lambda point: point.label}


def _load_columns(baseline: UnderLoad, asked: Sequence[str]) -> dict[str, Callable[[Point], str]]:
    def column(field: str, show: Callable[[float], str]) -> Callable[[Point], str]:
        return lambda point: show(getattr(point.under_load, field))

    columns = {"p95": column("p95_s", duration)}
    if "latency_p99" in asked:
        columns["p99"] = column("p99_s", duration)
    if "first_token_p95" in asked:
        columns["first token p95"] = column("first_token_p95_s", duration)
    if baseline.replicas is None:
        columns["requests/s"] = column("requests_per_s", _figure)
    else:
        columns["replicas"] = column("replicas", _figure)
    if baseline.cost_per_million_tokens is not None:
        columns["cost/M tokens"] = column("cost_per_million_tokens", _figure)
    return columns


def _extra_default(front: Front) -> Point | None:
    """The best untuned recipe, if it was no finalist."""
    best = front.best_default
    return best if best and all(point.trial != best.trial for point in front.points) else None


def _usefulness(point: Point, front: Front) -> tuple[bool, int, bool, float]:
    rank = ("confirmed", "inconclusive", "worse").index(point.verdict)
    order = point.cost("latency") if point.verdict == "confirmed" else -point.quality
    return point.trial != front.recommended.trial, rank, bool(point.broken_constraints), order


def _extras(objectives: Sequence[str], figures: Sequence[Mapping[str, float]]) -> list[str]:
    """The objectives that need a column of their own. One that only repeats `quality` needs none."""
    return [
        name
        for name in objectives
        if name != "passes" and any(name in own and own[name] != own["quality"] for own in figures)
    ]


def _figure(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 999.5 else f"{value:,.0f}"


def _verdict(point: Point, front: Front) -> str:
    verdict = front.verdict_of(point)
    if point.trial == front.baseline.trial:
        return verdict
    if point is _extra_default(front):
        return f"untuned, {verdict}"
    paired, remarks = point.comparison, [f"breaks {name}" for name in point.broken_constraints]
    if point.replicas_if_not_held:
        remarks.append("cannot hold the rate")
    if paired and paired.better:
        remarks.append("better")
    if point.items:
        remarks.append(f"stopped at {point.items:,} items")
    if paired and paired.tested and paired.items_to_settle:
        remarks.append(f"{paired.items_to_settle:,} new items would settle it")
    return ", ".join([verdict, *remarks])


def _notes(front: Front) -> Iterable[str]:
    where = f"{front.holdout.items} held-out" if front.holdout else f"the {front.search_items} search"
    environment = front.environment
    timed = f"for one request at a time, measured on {front.timed_items} items"
    if front.load and (loaded := front.baseline.under_load):
        timed = (
            f"the mean at {front.traffic}, measured on {loaded.requests} requests to one replica, "
            f"with {front.load['overhead_ms']:g} ms each for the server"
        )
    changed = " Changed is the share of outputs that differ from the baseline's." * (
        front.baseline.changed is not None
    )
    yield (
        f"Quality is the mean score on {where} items.{changed} Latency is {timed} "
        f"({environment.hardware}, {environment.dtype}). A pass is one run of the model."
    )
    if front.holdout:
        yield (
            f"Confirmed: at most {100 * front.holdout.margin:.3g} points of quality (hundredths) below the "
            "baseline, with 95% confidence. Worse: more than that below it. "
            "Inconclusive: too few items to say."
        )
    if front.methods:
        searches = ", ".join(f"{one.name} {one.trials} ({one.decodes:,})" for one in front.methods)
        yield f"Each row is a method's best on the search items. Their trials (and decodes): {searches}."
    if any(point.is_untested for point in front.points):
        yield "Not tested: recipes are tested from the safest on, and the tests stop at the first failure."
    if any(point.items for point in front.points):
        yield "A recipe that was stopped has the quality of its own items, which may be easier or harder."
    if _extra_default(front):
        yield "For comparison: it passed the test alone, but only a finalist can be recommended."
    if front.gpu_hours:
        yield f"The workers held {_figure(front.gpu_hours)} GPU-hours in all."
    yield from front.notes
    if noise := front.noise_floor:
        yield (
            f"Noise floor: in other batches the baseline changed {noise.outputs_changed} of {noise.items} "
            f"outputs, and its quality by {noise.quality_difference:+.3f}."
        )
    if unreadable := front.baseline.metrics.get("unreadable"):
        yield f"{unreadable:.1%} of the baseline's outputs hold no readable answer."


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], prose: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for head in heads:
        is_prose = head in ("method", "recipe", "verdict")
        table.add_column(
            Text(head),
            justify="left" if is_prose or head in prose else "right",
            no_wrap=not (is_prose or head in prose),
            overflow="fold",
        )
    for row in rows:
        table.add_row(*map(Text, row))
    return table
