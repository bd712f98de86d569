"""What `maskfront sweep` and `maskfront status` do with a study."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from maskfront.cli.status import STATES
from maskfront.cli.sweep import resumable
from maskfront.cli.tables import duration, print_table
from maskfront.cli.view import watching
from maskfront.errors import UserError
from maskfront.records.status import read_status
from maskfront.studies.folder import StudyFolder
from maskfront.studies.result import Cell, StudyResult, TaskResult, Transfer
from maskfront.studies.spec import StudySpec

if TYPE_CHECKING:
    from maskfront.studies.forecast import StudyForecast
    from maskfront.studies.plan import StudyPlan


def sweep_study(spec: StudySpec, out: str | None, dry_run: bool, as_json: bool) -> None:
    """Exits with 1 if a sweep failed, once the others have run."""
    from maskfront.studies.plan import plan_study

    plan = plan_study(spec, out)
    if dry_run:
        _print_forecast(plan, as_json)
        return
    from maskfront.studies.run import run_study

    with resumable(plan.folder.location), watching() as view:
        result = run_study(plan, view)
        for cell in result.cells:
            for warning in cell.front.warnings if cell.front else ():
                view.on_warning(f"{cell.model} on {cell.task}: {warning}")
    if as_json:
        typer.echo(result.model_dump_json(indent=2))
    else:
        _print_result(result)
    raise typer.Exit(int(result.has_failures))


def _print_result(result: StudyResult) -> None:
    from maskfront.studies.report.of_study import StudyContent

    content = StudyContent(result)
    for table in (content.results_table(), content.autoregressive_table()):
        if table and table.rows:
            heads = [column.title for column in table.columns]
            prose = [
                head for head, is_numeric in zip(heads, table.are_numeric, strict=True) if not is_numeric
            ]
            print_table(heads, table.texts, prose)
            typer.echo(f"{table.caption}\n")
    for transfer in result.transfers:
        _print_transfer(transfer)
    for cell in result.cells:
        if cell.error:
            typer.echo(f"Failed: {cell.title}: {cell.error}")
    typer.echo(f"Report: {result.folder}/report.html")


def _print_transfer(transfer: Transfer) -> None:
    from maskfront.studies.report.of_study import origin, overall

    def outcome(result: TaskResult | None) -> str:
        return (
            f"{100 * result.difference:+z.1f} points at {result.speedup:.1f}x, {result.verdict}"
            if result
            else "cannot run"
        )

    heads = ["recipe", "from", *transfer.tasks, "on every task"]
    rows = [
        [
            one.label,
            origin(one),
            *(outcome(one.results.get(task)) for task in transfer.tasks),
            overall(one, transfer),
        ]
        for one in transfer.candidates
    ]
    if rows:
        print_table(heads, rows, heads)
    recipe = f"\n{json.dumps(transfer.recommended.recipe)}" if transfer.recommended else ""
    typer.echo(f"{transfer.advice}{recipe}\n")


def _print_forecast(plan: "StudyPlan", as_json: bool) -> None:
    """Exits with 2 if a sweep cannot run."""
    from maskfront.studies.forecast import forecast_study
    from maskfront.sweeps.cautions import cautions_before
    from maskfront.sweeps.hooks import load_hooks

    plans = [(cell.record, cell.plan) for cell in plan.cells if cell.plan]
    for _, own in plans:
        load_hooks(own.spec)
    ahead = forecast_study(plan)
    if as_json:
        typer.echo(json.dumps(asdict(ahead), indent=2))
    else:
        _print_schedule(ahead)
    cautions = (
        f"{cell.model} on {cell.task}: {text}" for cell, own in plans for text in cautions_before(own)
    )
    for caution in dict.fromkeys(cautions):
        typer.echo(f"warning: {caution}", err=True)
    for cell in plan.result.cells:
        if cell.error:
            typer.echo(f"error: {cell.title}: {cell.error}", err=True)
    raise typer.Exit(2 * plan.result.has_failures)


def _print_schedule(ahead: "StudyForecast") -> None:
    rows = [
        [
            cell.model,
            cell.task,
            str(cell.seed),
            f"{sweep.search_items} + {sweep.holdout_items}",
            f"{sweep.margin:g}",
            f"{sweep.search_decodes * (not cell.is_finished):,}",
            "finished" if cell.is_finished else duration(cell.seconds),
            ", ".join(sweep.methods or sweep.rules),
        ]
        for cell in ahead.cells
        if (sweep := cell.sweep)
    ]
    heads = ["model", "task", "seed", "search + held out", "margin", "decodes", "time", "methods"]
    print_table(heads, rows, ["model", "task", "methods"])
    sweeps = [cell.sweep for cell in ahead.cells if cell.sweep and not cell.is_finished]
    typer.echo(f"\nFolder    {ahead.folder}")
    typer.echo(f"Sweeps    {len(ahead.cells)}, of which {len(sweeps)} are to run")
    if not sweeps:
        return
    fits = ", ".join(dict.fromkeys(kind for sweep in sweeps for kind in sweep.parts_to_fit))
    time = f"roughly {duration(ahead.seconds)}"
    time += f", of which {duration(ahead.transfer_seconds)} for the transfer" * bool(ahead.transfer_seconds)
    time += f", plus the fits of {fits}" * bool(fits)
    typer.echo(f"Models    {ahead.model_loads} to load")
    typer.echo(f"Decodes   up to {ahead.search_decodes:,} more for the searches")
    typer.echo(f"Time      {time}, from {sweeps[0].seconds_basis}")


def show_status(folder: StudyFolder, as_json: bool) -> None:
    study = folder.read()
    if as_json:
        typer.echo(study.model_dump_json(indent=2))
        return
    counts = ", ".join(
        f"{count} {state}" for state, count in Counter(one.state for one in study.cells).items()
    )
    heads = ["folder", "state", "result"]
    typer.echo(f"Study     {study.name}\nState     {STATES[study.state]}\nSweeps    {counts}\n")
    print_table(heads, ([one.folder, one.state, _news(one, study)] for one in study.cells), heads)
    for transfer in study.transfers:
        typer.echo(transfer.advice)


def _news(cell: Cell, study: StudyResult) -> str:
    if cell.front:
        return cell.front.advice
    if cell.state in ("running", "stopped"):
        with suppress(UserError):  # It has not written its folder yet.
            status = read_status(study.location_of(cell.folder))
            return f"{status.stage or 'Starting'}; {sum(status.trials.values())} trials so far"
    return cell.error or ""
