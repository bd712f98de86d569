"""`maskfront generate`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from maskfront.cli.options import Json
from maskfront.errors import UserError, suggest

if TYPE_CHECKING:
    import maskfront.model
    from maskfront.engine.request import Decoded, Request

_ROW_KEYS = ("prompt", "prompt_ids", "recipe", "seed")
_MAX_INPUT_BYTES = 256 << 20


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
            help="Inline YAML or JSON, a file, NAME@alias or NAME@version.",
            show_default="a block model's own sampler, else one token a step",
        ),
    ] = None,
    input_file: Annotated[
        Path | None,
        typer.Option(
            "--input", help="JSON Lines with `prompt` or `prompt_ids`, and optionally `recipe` and `seed`."
        ),
    ] = None,
    dtype: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    device: Annotated[str, typer.Option(help="auto, cuda, mps or cpu.")] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="For recipes that sample.")] = 0,
    chat: Annotated[
        bool | None, typer.Option(help="Apply the chat template.", show_default="if the model chats")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Show the canvas filling in, on stderr.")] = False,
    as_json: Json = False,
) -> None:
    """Decode a prompt, or a file of them in shared batches."""
    if (prompt is None) == (input_file is None):
        raise UserError("give either a PROMPT or --input FILE.")
    from maskfront.registry.resolve import load_model, recipe_reference

    if model is None:
        if not (recipe and recipe_reference(recipe)):
            raise UserError("give --model, or a published recipe such as --recipe NAME@recommended.")
        model, recipe = recipe, None
    loaded = load_model(model, device, dtype)
    usual = loaded.preset(recipe, "--recipe")
    if input_file:
        requests = list(_requests(loaded, input_file, usual, seed, chat))
    else:
        requests = [loaded.request(prompt or "", usual, seed=seed, chat=chat)]
    for decoded in (_watch(loaded, one) for one in requests) if live else loaded.generate_many(requests):
        if as_json:
            row = {"ids": decoded.ids, "text": decoded.text, "steps": decoded.steps, "passes": decoded.passes}
            typer.echo(json.dumps({**row, "calls": decoded.calls, "mechanisms": decoded.counts}))
        else:
            typer.echo(" ".join(map(str, decoded.ids)) if decoded.text is None else decoded.text)


def _requests(
    model: "maskfront.model.Model", path: Path, recipe: "maskfront.model.Preset", seed: int, chat: bool | None
) -> Iterator["Request"]:
    from maskfront.storage.text import read_text, without_fence

    lines = without_fence(read_text(path, max_bytes=_MAX_INPUT_BYTES)).split("\n")
    if not any(map(str.strip, lines)):
        raise UserError(f'{path} is empty. Write a JSON object a line, such as {{"prompt": "..."}}.')
    for number, line in enumerate(lines, 1):
        if line.strip():
            with _blaming(f"{path}, line {number}"):
                row = _parse_row(line)
                prompt = row["prompt"] if "prompt" in row else row["prompt_ids"]
                yield model.request(prompt, row.get("recipe", recipe), seed=row.get("seed", seed), chat=chat)


def _parse_number(text: str) -> float:
    """Read `7.0` as 7, since pandas writes whole numbers that way in a column with gaps."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _parse_row(line: str) -> dict[str, Any]:
    try:
        parsed = json.loads(line, parse_float=_parse_number)
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"not valid JSON ({getattr(error, 'msg', 'too deep')}). Write one object a line."
        ) from None
    if not isinstance(parsed, dict):
        raise UserError('not a JSON object. Write it as {"prompt": "..."}.')
    row = {key.strip().lower(): value for key, value in parsed.items() if value is not None}
    for key in row.keys() - _ROW_KEYS:  # Other keys are the user's own, unless they look like a slip.
        if (hint := suggest(key, set(_ROW_KEYS) - row.keys())).startswith("Did"):
            raise UserError(f"unknown key '{key}'. {hint}")
    if ("prompt" in row) == ("prompt_ids" in row):
        raise UserError("give either `prompt` or `prompt_ids`.")
    ids, seed = row.get("prompt_ids", []), row.get("seed", 0)
    if not isinstance(row.get("prompt", ""), str):
        raise UserError("`prompt` must be text. Put it in quotes.")
    if not (isinstance(ids, list) and all(type(id_) is int for id_ in ids)):
        raise UserError("`prompt_ids` must be a list of whole numbers.")
    if type(seed) is not int or seed < 0:
        raise UserError("`seed` must be a whole number, 0 or more.")
    return row


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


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
