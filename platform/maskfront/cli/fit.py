"""`maskfront fit`. Its subcommands are whatever is registered under `maskfront.fit`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from maskfront import plugins
from maskfront.cli.options import Model, Task, task_settings
from maskfront.errors import UserError

Length = Annotated[
    int | None, typer.Option(min=1, help="The number of tokens to generate.", show_default="the task's")
]
Block = Annotated[int, typer.Option(min=1, help="The largest block size that the result will be used with.")]
File = Annotated[Path | None, typer.Option(help="The file to write.", show_default="where recipes find it")]
AllowWorse = Annotated[
    bool,
    typer.Option("--allow-worse", help="Replace the part that ships with the model, even by a worse one."),
]
Keys = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A key below, or a spec's dtype, items, workers or seed."
    ),
]


def fit(context: typer.Context) -> None:
    """Train a tiny model, or the small component (a part) that a method needs for a model."""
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
            command = (_labelled_command if found.reads_labels else _part_command)(kind)
            commands.command(kind, help=found.__doc__, epilog=epilog)(command)
        else:
            commands.command(kind)(found)
    commands(context.args, prog_name="maskfront fit")


def _part_command(kind: str) -> Callable[..., None]:
    def command(
        model: Model,
        task: Task,
        length: Length = None,
        block: Block = 32,
        out: File = None,
        allow_worse: AllowWorse = False,
        overrides: Keys = None,
    ) -> None:
        _fit(kind, model, task_settings(task), length, block, out, allow_worse, overrides or [])

    return command


def _labelled_command(kind: str) -> Callable[..., None]:
    def command(
        model: Model,
        attributes: Annotated[
            list[str] | None,
            typer.Option(
                "--attribute",
                metavar="NAME[=FILE]",
                help="Texts with the columns `text` and `label`, or only the name of a preset.",
            ),
        ] = None,
        task: Annotated[
            str | None, typer.Option(help="In place of --attribute, a task's settings as inline YAML.")
        ] = None,
        length: Length = None,
        block: Block = 32,
        out: File = None,
        allow_worse: AllowWorse = False,
        overrides: Keys = None,
    ) -> None:
        if bool(attributes) == bool(task):
            raise UserError("give the labelled texts either as --attribute NAME=FILE or within --task.")
        settings = task_settings(task) if task else _labelled_task(attributes or [])
        _fit(kind, model, settings, length, block, out, allow_worse, overrides or [])

    return command


def _labelled_task(attributes: list[str]) -> dict[str, Any]:
    sources: dict[str, Any] = {}
    for name, _, source in (one.partition("=") for one in attributes):
        if name in sources:
            raise UserError(f"--attribute {name} is given twice. Put all of its classes in one file.")
        sources[name] = source or {}
    return {"name": plugins.name_of("tasks", plugins.load("defaults", "labelled")), "attributes": sources}


def _fit(
    kind: str,
    model: str,
    task: Any,
    length: int | None,
    block: int,
    out: Path | None,
    allow_worse: bool,
    overrides: list[str],
) -> None:
    from maskfront.cli.view import watching
    from maskfront.sweeps.comparison import plain_spec
    from maskfront.sweeps.parts.fit import fit_alone

    of_spec = ("dtype", "items", "workers", "seed", "task")
    assignments = [
        one if one.partition("=")[0].split(".")[0] in of_spec else f"fit.{kind}.{one}" for one in overrides
    ]
    spec = plain_spec("fit", model, task, assignments)
    with watching() as view:
        path = fit_alone(kind, spec, length or spec.task.length, block, out, view, allow_worse=allow_worse)
    typer.echo(path)
