"""The `maskfront` command. Progress goes to stderr and results to stdout.

Each command imports what it needs when it runs, so that `--help` and a refused spec come back at once.
"""

import sys
import warnings
from typing import Annotated, Any

import typer

from maskfront.cli import (
    compare,
    export,
    fit,
    generate,
    inspect,
    publish,
    rehearse,
    report,
    score,
    serve,
    status,
    sweep,
    verify,
)
from maskfront.errors import UserError

app = typer.Typer(
    help="Find the way of decoding to ship for your diffusion language model, task and hardware.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from maskfront import checkout

        typer.echo(f"maskfront {checkout.distribution().version}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


app.command()(sweep.sweep)
app.command()(status.status)
app.command()(generate.generate)
app.command("eval")(compare.evaluate)
app.command()(score.score)
app.command()(compare.check)
app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)(fit.fit)
app.command()(publish.publish)
app.command()(publish.rollback)
app.command()(publish.versions)
app.command()(serve.serve)
app.command()(verify.verify)
app.command()(export.export)
app.command()(report.report)
app.command()(inspect.ui)
app.command()(rehearse.rehearse)
app.command("list")(inspect.list_names)


def main() -> None:
    """Exits with 0, with 2 for input that the user can mend, and with 1 for anything else."""
    warnings.showwarning = _show_warning
    try:
        app()
    except UserError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
    if category is UserWarning:  # The others are libraries talking to their developers.
        print(f"warning: {message}", file=sys.stderr)
