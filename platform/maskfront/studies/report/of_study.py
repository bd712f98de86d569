"""The tables and charts of a study: methods by models by tasks, with the spread over the seeds."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from maskfront.records.folder import SweepFolder
from maskfront.records.front import Front, Point
from maskfront.studies.report.content import Chart, Column, Mark, Spread, Table, Value
from maskfront.studies.report.of_sweep import (
    LATENCY,
    PASSES,
    QUALITY,
    SPEEDUP,
    STEPS,
    ablation_contents,
    conditions,
    figures_of,
    finalist_row,
)
from maskfront.studies.result import Candidate, Cell, StudyResult, Transfer
from maskfront.studies.spec import PaperFigure

MODEL, TASK, METHOD = Column("Model"), Column("Task"), Column("Method")
_BASELINE, _RECOMMENDED = "baseline", "recommended"
_PAPERS = {
    "quality": Column("Paper's quality (%)", 2),
    "speedup": Column("Paper's speed-up", 2),
    "steps": Column("Paper's steps", 1),
    "latency_s": Column("Paper's latency (s)", 2),
}


@dataclass
class Entry:
    """One method on one model and task, with its point in each seed."""

    model: str
    task: str
    method: str
    seeds: list[tuple[Front, Point]] = field(default_factory=list)
    paper: PaperFigure | None = None

    @property
    def figures(self) -> dict[Column, Spread | None]:
        return _mean_figures([figures_of(front, point) for front, point in self.seeds])

    @property
    def papers_figures(self) -> dict[Column, Value]:
        given = self.paper.model_dump(exclude_none=True) if self.paper else {}
        return {
            column: given[key] * (100 if key == "quality" else 1)
            for key, column in _PAPERS.items()
            if key in given
        }

    @property
    def confirmed(self) -> str | None:
        """In how many of the seeds."""
        tested = [point for front, point in self.seeds if front.holdout]
        if not tested or self.method == _BASELINE:
            return None
        passed = sum(one.verdict == "confirmed" and not one.broken_constraints for one in tested)
        return f"{passed} of {len(tested)}"


class StudyContent:
    def __init__(self, study: StudyResult) -> None:
        self.study = study
        self.finished = [(cell, cell.front) for cell in study.cells if cell.front]
        self.tasks = list(dict.fromkeys(cell.task for cell, _ in self.finished))
        self.causal_models = {cell.model for cell in study.cells if cell.is_autoregressive}
        self.compares_methods = any(front.methods for _, front in self.finished)
        self.entries = self._entries()

    def _entries(self) -> list[Entry]:
        entries: dict[tuple[str, str, str], Entry] = {}
        for cell, front in self.finished:
            for method, point in _shown_points(cell, front).items():
                key = cell.model, cell.task, method
                entries.setdefault(key, Entry(*key)).seeds.append((front, point))
        swept = {(cell.model, cell.task) for cell in self.study.cells}
        for figure in self.study.paper.figures if self.study.paper else ():
            key = figure.model, figure.task, figure.method
            if key[:2] in swept:
                entries.setdefault(key, Entry(*key)).paper = figure
        models, tasks = ([getattr(cell, name) for cell in self.study.cells] for name in ("model", "task"))
        return sorted(entries.values(), key=lambda one: (models.index(one.model), tasks.index(one.task)))

    @property
    def margins(self) -> str:
        """A sentence, unless nothing was held out."""
        known = sorted(100 * front.holdout.margin for _, front in self.finished if front.holdout)
        sizes = " to ".join(dict.fromkeys(f"{one:.3g}" for one in (*known[:1], *known[-1:])))
        return sizes and f"The margin is {sizes} points of quality."

    @property
    def notes(self) -> str:
        """How to read the figures, and whose the paper's are."""
        notes, paper = [conditions([front for _, front in self.finished])], self.study.paper
        notes += filter(None, [self.margins])
        if any(len(entry.seeds) > 1 for entry in self.entries):
            notes.insert(0, "Figures are the mean ± the standard deviation over the seeds.")
        seeds = Counter((cell.model, cell.task) for cell in self.study.cells)
        if any(0 < len(entry.seeds) < seeds[entry.model, entry.task] for entry in self.entries):
            notes.append("Some figures lack a seed, whose sweep or method did not finish.")
        if paper:
            notes.append(
                f"Columns marked Paper's are from {paper.source}. They are not ours, and are empty where we "
                f"have no source. {paper.note}"
            )
        return " ".join(notes).strip()

    def all(self) -> Iterator[Table | Chart]:
        yield from (self.main_table(), self.results_table(), self.sweeps_table())
        yield from filter(None, [self.autoregressive_table(), *map(transfer_table, self.study.transfers)])
        for task in self.tasks:
            yield from self.charts(task)
        grids = defaultdict(list)
        for cell, front in self.finished:
            if front.grid:
                trials = SweepFolder(self.study.location_of(cell.folder)).trials()
                grids[cell.model, cell.task].append((front, trials))
        for (model, task), seeds in grids.items():
            yield from ablation_contents(seeds, f"{model} on {task}", f"{model} {task} ")

    def main_table(self) -> Table:
        """As papers lay it out: a row for each model and method, and a group of columns for each task."""
        rows: dict[tuple[str, str], dict[Column, Value]] = {}
        quoted = {(one.task, column) for one in self.entries for column in one.papers_figures}
        columns = [MODEL, METHOD]
        for entry in self.entries:
            row = rows.setdefault((entry.model, entry.method), {MODEL: entry.model, METHOD: entry.method})
            figures = {**entry.figures, **entry.papers_figures}
            shown = [
                column for column in figures if column not in (LATENCY, STEPS, PASSES, *_PAPERS.values())
            ]
            shown += [STEPS] * ((entry.task, _PAPERS["steps"]) in quoted)
            shown += [LATENCY] * ((entry.task, _PAPERS["latency_s"]) in quoted)
            shown += [_PAPERS["quality"]] * bool(self.study.paper)
            shown += [column for column in _PAPERS.values() if (entry.task, column) in quoted]
            for column in shown:
                columns.append(Column(column.name, column.decimals, entry.task))
                row[columns[-1]] = figures.get(column)
        groups = [column.group for column in columns]
        columns = sorted(dict.fromkeys(columns), key=lambda column: groups.index(column.group))
        values = [[row.get(column) for column in columns] for row in rows.values()]
        return Table(
            "main", f"Quality, and speed beside each model's baseline. {self.notes}", columns, values
        )

    def results_table(self, task: str | None = None) -> Table:
        rows = [
            {
                MODEL: entry.model,
                **({} if task else {TASK: entry.task}),
                METHOD: entry.method,
                Column("Seeds", 0): len(entry.seeds),
                **entry.figures,
                Column("Confirmed"): entry.confirmed,
                **({_PAPERS["quality"]: None} if self.study.paper else {}),
                **entry.papers_figures,
            }
            for entry in self.entries
            if task in (None, entry.task)
        ]
        return Table.of(
            "results", f"Confirmed counts the seeds in which it kept within the margin. {self.notes}", rows
        )

    def sweeps_table(self) -> Table:
        rows: list[dict[Column, Value]] = []
        for cell in sorted(self.study.cells, key=lambda cell: cell.front is None):
            keys: dict[Column, Value] = {MODEL: cell.model, TASK: cell.task, Column("Seed", 0): cell.seed}
            if cell.front:
                holdout = cell.front.holdout
                margin = {Column("Margin (points)", 1): 100 * holdout.margin if holdout else None}
                points = _shown_points(cell, cell.front).items()
                rows += [
                    {**keys, METHOD: name, **finalist_row(cell.front, one), **margin} for name, one in points
                ]
            else:
                rows.append({**keys, Column("Verdict"): cell.state + f": {cell.error}" * bool(cell.error)})
        return Table.of("sweeps", "Each seed's recipes, with the 95% interval of their quality.", rows)

    def autoregressive_table(self) -> Table | None:
        """Each recommendation beside each causal LM, over the seeds that both have finished."""
        pairs = defaultdict(list)
        for cell, front in self.finished:
            for other, causal in self.finished if not cell.is_autoregressive else ():
                if other.is_autoregressive and (other.task, other.seed) == (cell.task, cell.seed):
                    pairs[cell.model, cell.task, other.model].append((front, causal))
        rows: list[dict[Column, Value]] = [
            {
                MODEL: model,
                TASK: task,
                Column("Causal LM"): causal_model,
                **_mean_figures([_beside_causal(*pair) for pair in seeds]),
            }
            for (model, task, causal_model), seeds in pairs.items()
        ]
        caption = (
            "Each model's recommended recipe beside a causal LM that writes one token a pass, on the same "
            "engine. Each has its own prompt format, and the difference in quality is not tested. There is "
            "no speed-up between different hardware or traffic."
        )
        return Table.of("autoregressive", caption, rows) if rows else None

    def charts(self, task: str) -> Iterator[Chart]:
        """Quality against latency: of the models together or, where methods are compared, of each."""
        entries = [entry for entry in self.entries if entry.task == task and entry.seeds]
        models = dict.fromkeys(one.model for one in entries if one.model not in self.causal_models)
        for model in (self.compares_methods and list(models)) or [""]:
            chart = Chart(
                f"{model} {task}",
                f"{model} on {task}" if model else task,
                "Measured latency (s)",
                QUALITY.name,
            )
            for entry in entries:
                latency, quality = entry.figures[LATENCY], entry.figures[QUALITY]
                if latency and quality and (model in ("", entry.model) or entry.model in self.causal_models):
                    name = entry.method if model == entry.model else f"{entry.model}, {entry.method}"
                    chart.series[name] = [Mark.of(latency, quality)]
            yield chart


def _mean_figures(seeds: list[dict[Column, float | None]]) -> dict[Column, Spread | None]:
    return {column: Spread.of(one.get(column) for one in seeds) for own in seeds for column in own}


def _beside_causal(front: Front, causal: Front) -> dict[Column, float | None]:
    ours, theirs = front.recommended, causal.baseline
    are_alike = (front.environment.hardware, front.traffic) == (causal.environment.hardware, causal.traffic)
    return {
        QUALITY: 100 * ours.quality,
        Column("Causal LM's quality (%)", 1): 100 * theirs.quality,
        LATENCY: ours.cost("latency"),
        Column("Causal LM's latency (s)"): theirs.cost("latency"),
        Column("Speed-up over it", 2): theirs.cost("latency") / ours.cost("latency") if are_alike else None,
    }


def _shown_points(cell: Cell, front: Front) -> dict[str, Point]:
    best = {point.method: point for point in front.points}
    shown = {method.name: best[method.name] for method in front.methods if method.name in best}
    if not (front.methods or cell.is_autoregressive):
        shown[_RECOMMENDED] = front.recommended
    return {_BASELINE: front.baseline, **shown}


def origin(candidate: Candidate) -> str:
    roles = {"winner": candidate.winner_of, "safer finalist": candidate.finalist_of}
    return "; ".join(f"{role} of {', '.join(tasks)}" for role, tasks in roles.items() if tasks)


def overall(candidate: Candidate, transfer: Transfer) -> str:
    if candidate == transfer.recommended:
        return _RECOMMENDED
    return "confirmed" if candidate.confirmed else "not confirmed"


def transfer_table(transfer: Transfer) -> Table | None:
    rows = []
    for candidate in transfer.candidates:
        row: dict[Column, Value] = {Column("Recipe"): candidate.label, Column("From"): origin(candidate)}
        for task in transfer.tasks:
            result = candidate.results.get(task)
            row[Column("Change (points)", 1, task)] = 100 * result.difference if result else None
            row[Column(SPEEDUP.name, SPEEDUP.decimals, task)] = result.speedup if result else None
            row[Column("Test", group=task)] = result.verdict if result else "cannot run"
        rows.append(
            {**row, SPEEDUP: candidate.speedup, Column("On every task"): overall(candidate, transfer)}
        )
    caption = (
        f"The recipes of {transfer.model} on each task's held-out items, with seed {transfer.seed}: the "
        "change in quality and the speed-up beside that task's baseline. Each test stands alone; only the "
        f"last column controls the error over the choice. {transfer.advice}"
    )
    return Table.of(f"transfer {transfer.model}", caption, rows) if rows else None
