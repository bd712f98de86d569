"""`maskfront status`."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from maskfront.cli.options import Json

if TYPE_CHECKING:
    from maskfront.records.status import Status, TrialSummary

STATES = {"running": "running", "stopped": "not running; its command resumes it", "finished": "finished"}


def status(
    folder: Annotated[str, typer.Argument(help="The folder or URI of a sweep or a study.")],
    as_json: Json = False,
) -> None:
    """Show a running or stopped sweep: its progress, its workers and the best recipe so far."""
    from maskfront.records.status import read_status
    from maskfront.studies.folder import StudyFolder

    study = StudyFolder(folder)
    if study.exists():
        from maskfront.cli.study import show_status

        show_status(study, as_json)
        return
    found = read_status(folder)
    lines = (f"{label:9} {text}" for label, text in _lines(found))
    typer.echo(found.model_dump_json(indent=2) if as_json else "\n".join(lines))


def _lines(status: "Status") -> Iterator[tuple[str, str]]:
    yield "Sweep", f"{status.name}: {status.model} on {status.task}"
    yield "State", STATES[status.state]
    if status.stage:
        yield "Stage", status.stage
    names = {"stopped": "stopped early", "running": "running" if status.state == "running" else "unfinished"}
    counts = ", ".join(f"{count} {names.get(kind, kind)}" for kind, count in status.trials.items() if count)
    done = sum(status.trials.values()) - status.trials["running"]
    progress = f"{done} of {max(done, status.budget)} done"
    if status.budget_decodes:
        progress = f"{done} done, with {status.budget_decodes:,} decodes allowed for the search"
    yield "Trials", progress + f" ({counts})" * bool(counts)
    kinds = Counter(one.hardware or "loading the model" for one in status.workers if not one.ended)
    yield "Workers", ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) or "none"
    spent = f"{sum(worker.decodes for worker in status.workers):,} decodes"
    yield "Spent", spent + f", {status.gpu_hours:.3g} GPU-hours" * bool(status.gpu_hours)
    if status.advice:
        yield "Result", status.advice
        return
    if status.baseline:
        yield "Baseline", _figures(status.baseline)
    if status.best:
        yield "Best", f"{_figures(status.best)}, on the search items and not yet confirmed"
        yield "", json.dumps(status.best.recipe)


def _figures(trial: "TrialSummary") -> str:
    from maskfront.cli.tables import duration

    return f"trial {trial.trial}: quality {trial.quality:.3f}, est. latency {duration(trial.latency_est_s)}"
