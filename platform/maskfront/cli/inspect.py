"""`maskfront ui` and `maskfront list`."""

import json
from typing import Annotated

import typer

from maskfront import plugins
from maskfront.cli.options import Json


def ui(
    folder: Annotated[
        str | None, typer.Argument(help="A sweep folder, or its URI.", show_default="the latest sweep")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 5000,
) -> None:
    """Start MLflow's light server, and print a link to a chart of the finalists."""
    from maskfront.records.folder import finished_sweep
    from maskfront.tracking.server import comparison_page, tracking_server

    sweep = finished_sweep(folder) if folder else None
    with tracking_server(port) as (address, wait):
        path = comparison_page(sweep)
        chart = "The finalists' quality against their latency. Clear the search box to see every trial:"
        typer.echo(chart if path else "No sweep has finished yet. MLflow's home page:", err=True)
        typer.echo(address + (path or "/"))
        wait()


def list_names(as_json: Json = False) -> None:
    """List the installed methods of each kind, and the tasks, backbones, specs and studies."""
    from maskfront.backbones.registry import families
    from maskfront.config.spec import shipped_specs

    names = {
        "rules": plugins.names("rules"),
        "guidance": plugins.names("guidance"),
        "steering": plugins.names("steering"),
        "suffix": plugins.names("suffix"),
        "tasks": plugins.names("tasks"),
        "backbones": [*families(), *plugins.names("backbones")],
        "specs": list(shipped_specs()),
        "studies": list(shipped_specs("studies")),
    }
    lines = (f"{group:10} {', '.join(members)}" for group, members in names.items())
    typer.echo(json.dumps(names) if as_json else "\n".join(lines))
