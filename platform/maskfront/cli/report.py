"""`maskfront report`."""

from pathlib import Path
from typing import Annotated

import typer

from maskfront.errors import UserError

_NOT_WRITABLE = "Copy it to one that you can write to."


def report(
    folder: Annotated[
        list[str], typer.Argument(help="The folder or URI of a sweep or a study. Several are joined.")
    ],
    export: Annotated[
        str | None,
        typer.Option(
            metavar="OUT",
            help="A folder for the tables as CSV, Markdown and LaTeX, and the figures as PDF and SVG.",
        ),
    ] = None,
) -> None:
    """Write a finished sweep's or study's report.html again, or export its tables. Prints what it wrote."""
    from maskfront.studies.folder import StudyFolder

    if len(folder) == 1 and not StudyFolder(folder[0]).exists():
        written = _of_sweep(folder[0], export)
    else:
        written = _of_study(folder, export)
    typer.echo("\n".join(map(str, written)))


def _of_sweep(path: str, export: str | None) -> list[Path] | list[str]:
    from maskfront.records.folder import finished_sweep
    from maskfront.records.report import write_report
    from maskfront.storage.home import writable_folder

    sweep = finished_sweep(path)
    if export is not None:
        from maskfront.studies.report.export import export_folder, export_sweep

        return export_sweep(sweep, export_folder(export))
    sweep.check_complete()
    writable_folder(sweep.path, _NOT_WRITABLE)
    write_report(sweep)
    return [f"{sweep.location}/{sweep.report.name}"]


def _of_study(paths: list[str], export: str | None) -> list[Path] | list[str]:
    from maskfront.fingerprints import fingerprint
    from maskfront.storage.home import home, writable_folder
    from maskfront.studies.folder import StudyFolder
    from maskfront.studies.join import read_results
    from maskfront.studies.report.page import write_joined_report, write_study_report

    study = read_results(paths)
    missing = [cell for cell in study.cells if not cell.front]
    if len(missing) == len(study.cells):
        raise UserError(f"no sweep of {paths[0]} has finished. `maskfront status` shows how far it is.")
    for cell in missing:
        typer.echo(f"warning: {cell.title} is {cell.state}, so the tables lack it.", err=True)
    if export is not None:
        from maskfront.studies.report.export import export_folder, export_study

        out = export_folder(export)
        return export_study(study, out) + ([] if study.folder else [write_joined_report(study, out)])
    if study.folder is None:
        out = home() / "reports" / fingerprint([cell.folder for cell in study.cells])[:8]
        return [write_joined_report(study, writable_folder(out, "Give --export another."))]
    folder = StudyFolder(study.folder)
    writable_folder(folder.path, _NOT_WRITABLE)
    write_study_report(study, folder)
    return [f"{folder.location}/{folder.report.name}"]
