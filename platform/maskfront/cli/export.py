"""`maskfront export`."""

import json
import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from maskfront.cli.options import Json, Stored
from maskfront.cli.publish import MovedModel


def export(
    name: Stored,
    to: Annotated[str, typer.Option(help="sglang or vllm.")],
    out: Annotated[
        str | None, typer.Option(help="The folder for the files.", show_default="NAME-ENGINE")
    ] = None,
    model: MovedModel = None,
    allow_unconfirmed: Annotated[
        bool, typer.Option("--allow-unconfirmed", help="Export the recipe even if it is not confirmed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the launch command and the config file that run a recipe on SGLang or vLLM."""
    from maskfront.export import bundle

    done = bundle.export(name, to, out, model=model, allow_unconfirmed=allow_unconfirmed)
    if as_json:
        typer.echo(json.dumps(asdict(done), indent=2))
        return
    lines = [
        ("Recipe", f"{done.name}: {done.label}"),
        ("Engine", done.engine),
        ("Files", f"{' and '.join(done.files)} in {done.folder}"),
        ("Launch", shlex.join(done.command)),
        ("Requests", json.dumps(done.request)),
        ("Then", shlex.join(done.verify)),
        *(("Note", note) for note in done.notes),
    ]
    for label, text in lines:
        typer.echo(f"{label:9} {text}")
