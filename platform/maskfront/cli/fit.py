"""`maskfront fit`. Its subcommands are whatever is registered under `maskfront.fit`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from maskfront import plugins
from maskfront.cli.options import Model, Task, task_settings


def fit(context: typer.Context) -> None:
    """Train the tiny model, or what a method must learn about a backbone."""
    from maskfront.fitting import Fitter

    commands = typer.Typer(
        help=fit.__doc__,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    commands.callback()(lambda: None)
    for kind in plugins.names("fit"):
        found = plugins.load("fit", kind)
        if isinstance(found, type) and issubclass(found, Fitter):
            keys = (
                f"{key}={field.default}: {field.description}" for key, field in found.model_fields.items()
            )
            epilog = "\b\nKeys for --set:\n  " + "\n  ".join(keys)
            commands.command(kind, help=found.__doc__, epilog=epilog)(_part_command(kind))
        else:
            commands.command(kind)(found)
    commands(context.args, prog_name="maskfront fit")


def _part_command(kind: str) -> Callable[..., None]:
    def command(
        model: Model,
        task: Task,
        length: Annotated[
            int | None, typer.Option(min=1, help="The canvas length.", show_default="the task's")
        ] = None,
        block: Annotated[int, typer.Option(min=1, help="The widest block that it must serve.")] = 32,
        out: Annotated[
            Path | None, typer.Option(help="The file to write.", show_default="where recipes find it")
        ] = None,
        overrides: Annotated[
            list[str] | None,
            typer.Option(
                "--set", metavar="KEY=VALUE", help="A key below, or a spec's dtype, items, workers or seed."
            ),
        ] = None,
    ) -> None:
        from maskfront.cli.view import watching
        from maskfront.search.comparison import plain_spec
        from maskfront.search.fits import fit_alone

        of_spec = ("dtype", "items", "workers", "seed", "task")
        assignments = [
            one if one.partition("=")[0].split(".")[0] in of_spec else f"fit.{kind}.{one}"
            for one in overrides or ()
        ]
        spec = plain_spec("fit", model, task_settings(task), assignments)
        with watching() as view:
            path, part = fit_alone(kind, spec, length or spec.task.length, block, out, view)
            for line in spec.fitter(kind).findings(part):
                view.stage(line)
        typer.echo(path)

    return command
