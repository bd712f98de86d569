"""`maskfront generate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maskfront.cli.options import Json, task_settings
from maskfront.errors import UserError

if TYPE_CHECKING:
    import maskfront.model
    from maskfront.engine.request import Decoded, Request


def generate(
    model: Annotated[
        str | None,
        typer.Option(
            help="A hub id, a folder, a LoRA adapter, tiny, tiny-block, or a published name.",
            show_default="a published recipe's",
        ),
    ] = None,
    prompt: Annotated[str | None, typer.Argument(help="The text to answer or continue.")] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="How to decode: a rule's name, inline YAML or JSON, a file, NAME@alias or NAME@version.",
            show_default="a block model's own sampler, else one token a step",
        ),
    ] = None,
    input_file: Annotated[
        Path | None,
        typer.Option(
            "--input", help="A table of prompts, or of `prompt_ids`, with an optional `recipe` and `seed`."
        ),
    ] = None,
    dtype: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    device: Annotated[str, typer.Option(help="auto, cuda, mps or cpu.")] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="The seed, for recipes that sample.")] = 0,
    chat: Annotated[
        bool | None, typer.Option(help="Apply the chat template.", show_default="if the model chats")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Show the canvas filling in, on stderr.")] = False,
    as_json: Json = False,
    task: Annotated[
        str | None,
        typer.Option(help="Make the prompts of --input as this task does. A name, or inline YAML."),
    ] = None,
) -> None:
    """Decode a prompt, or a file of them in shared batches."""
    if (prompt is None) == (input_file is None):
        raise UserError("give either a PROMPT or --input FILE.")
    if task is not None and input_file is None:
        raise UserError("--task says how to read a file. Give it with --input FILE.")
    from maskfront.cli.inputs import Input, read_inputs, read_task_inputs, with_keys
    from maskfront.registry.resolve import load_model, recipe_reference
    from maskfront.tasks.grading import task_for_file

    if model is None:
        if not (recipe and recipe_reference(recipe)):
            raise UserError("give --model, or a published recipe such as --recipe NAME@recommended.")
        model, recipe = recipe, None
    loaded = load_model(model, device, dtype)
    usual = loaded.preset(recipe, "--recipe")
    if input_file is None:
        inputs: list[Input] = [(loaded.request(prompt or "", usual, seed=seed, chat=chat), {})]
    elif task is None:
        inputs = read_inputs(loaded, input_file, usual, seed, chat)
    else:
        chosen = task_for_file(task_settings(task), input_file, origin="--task")
        inputs = read_task_inputs(loaded, input_file, chosen, usual, seed, chat)
    requests = [request for request, _ in inputs]
    results = (_watch(loaded, one) for one in requests) if live else loaded.generate_many(requests)
    for decoded, (_, keys) in zip(results, inputs, strict=True):
        if as_json:
            row = {"ids": decoded.ids, "text": decoded.text, "steps": decoded.steps, "passes": decoded.passes}
            work = {"calls": decoded.calls, "mechanisms": decoded.counts}
            typer.echo(json.dumps(with_keys({**row, **work}, keys), default=str))
        else:
            typer.echo(" ".join(map(str, decoded.ids)) if decoded.text is None else decoded.text)


def _watch(model: "maskfront.model.Model", request: "Request") -> "Decoded":
    """New tokens are green, and masks that were just revoked red. A log gets a line for each step."""
    from rich.live import Live
    from rich.text import Text

    from maskfront.progress import stderr

    console, engine = stderr(), model.engine
    before: list[str | None] = [None] * request.recipe.length
    with Live(console=console, auto_refresh=False) as display:

        def show(ids: list[int]) -> None:
            canvas, pieces = Text(), model.description.pieces(ids)
            for old, new in zip(before, pieces, strict=False):
                styles = ("dim", "") if old == new else ("bold red", "bold green")
                canvas.append("░" if new is None else new, styles[new is not None])
            before[:] = pieces
            if console.is_terminal:
                display.update(canvas, refresh=True)
            else:
                console.print(canvas, soft_wrap=True)

        return engine.watch(request, show)
