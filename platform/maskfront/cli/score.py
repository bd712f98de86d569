"""`maskfront score`."""

import json
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from maskfront.cli.options import Json, task_settings


def score(
    task: Annotated[str, typer.Argument(help="A task's name, or its settings as inline YAML.")],
    file: Annotated[Path, typer.Argument(help="A table of items, as in a sweep, with a column of outputs.")],
    allow_code_execution: Annotated[
        bool, typer.Option("--allow-code-execution", help="Let the scorer run the outputs as programs.")
    ] = False,
    as_json: Json = False,
    output_column: Annotated[
        str | None, typer.Option(help="The column or dotted path to grade.", show_default="output")
    ] = None,
) -> None:
    """Grade outputs that were made elsewhere. Prints a line for each row, and the mean on stderr."""
    from maskfront.tasks.grading import grade, task_for_file

    scores = grade(task_for_file(task_settings(task), file, allow_code_execution), file, output_column)
    for marks in scores:
        others = {name: value for name, value in marks.items() if name != "quality"}
        typer.echo(json.dumps({"score": marks["quality"], **others}) if as_json else f"{marks['quality']:g}")
    quality, unreadable = (
        fmean(marks.get(name, 0) for marks in scores) for name in ("quality", "unreadable")
    )
    typer.echo(
        f"Mean score {quality:.4f} over {len(scores)} rows; {unreadable:.1%} hold no readable answer.",
        err=True,
    )
