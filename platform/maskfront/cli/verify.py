"""`maskfront verify`."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from maskfront.cli.options import Json, Stored
from maskfront.errors import UserError

if TYPE_CHECKING:
    from maskfront.verify.report import Rerun, Verification

_KEY_VARIABLE = "MASKFRONT_ENDPOINT_KEY"


def verify(
    name: Stored,
    model: Annotated[
        str | None,
        typer.Option(
            help="A hub id or a folder. With --endpoint, the name that the server knows it by.",
            show_default="the sweep's",
        ),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this OpenAI-compatible server instead of decoding.")
    ] = None,
    api_key: Annotated[
        str | None,
        typer.Option(help="The key to send to the endpoint.", show_default=f"${_KEY_VARIABLE}, else none"),
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=256, help="Requests in flight.", show_default="8")
    ] = None,
    timeout_s: Annotated[
        float | None, typer.Option(help="Seconds allowed for one attempt at a request.", show_default="600")
    ] = None,
    retries: Annotated[
        int | None,
        typer.Option(min=0, max=20, help="How often a failed request is retried.", show_default="3"),
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto, cuda, mps or cpu.", show_default="auto")] = None,
    dtype: Annotated[
        str | None, typer.Option(help="auto, float32, bfloat16 or float16.", show_default="the sweep's")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change `margin` or a key of `task`, as in task.data=PATH."
        ),
    ] = None,
    allow_new_outputs: Annotated[
        bool,
        typer.Option(
            "--allow-new-outputs",
            help="For a task without answers: pass a model whose baseline has lost the stored outputs.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Test that a recipe still holds on new weights or another server. Exits with 1 if not confirmed."""
    remote = _given(api_key=api_key, concurrency=concurrency, timeout_s=timeout_s, retries=retries)
    local = _given(device=device, dtype=dtype)
    if "" in (model, endpoint):  # An unset variable in a CI script must not verify the old model.
        raise UserError(
            f"--{'model' if model == '' else 'endpoint'} is empty. Give it a value, or leave it out."
        )
    for option in local if endpoint else remote:
        place = "with" if endpoint else "without"
        raise UserError(f"--{option.replace('_', '-')} has no effect {place} --endpoint. Leave it out.")
    from maskfront.verify import run
    from maskfront.verify.client import Endpoint
    from maskfront.verify.runs import RunFailed

    key = remote.pop("api_key", os.environ.get(_KEY_VARIABLE))
    server = Endpoint(endpoint, key, **remote) if endpoint else None
    try:
        with contextlib.redirect_stdout(sys.stderr):  # A user's rule or scorer may print.
            found = run.verify(
                name, model, server, overrides=overrides or (), allow_new_outputs=allow_new_outputs, **local
            )
    except RunFailed as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(found.model_dump_json(indent=2) if as_json else "\n".join(_lines(found)))
    raise typer.Exit(0 if found.confirmed else 1)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _lines(found: "Verification") -> list[str]:
    is_same = found.model_identity == found.measured_identity
    weights = "the weights that were measured" if is_same else f"{found.model_identity}, not those measured"
    rows = {
        "Verifying": found.name,
        "Model": f"{found.model} at {found.endpoint}" if found.endpoint else f"{found.model}: {weights}",
        "Task": f"{found.task}: {found.items} held-out items",
        "Recipe": _figures(found.recipe),
    }
    if found.baseline and found.baseline.trial != found.recipe.trial:
        rows["Baseline"] = _figures(found.baseline)
    return [*(f"{label:9} {text}" for label, text in rows.items()), "", *found.findings]


def _figures(rerun: "Rerun") -> str:
    words = [f"quality {rerun.quality:.3f} (was {rerun.stored_quality:.3f})"]
    if rerun.passes is not None and rerun.stored_passes is not None:
        words.append(f"{rerun.passes:.1f} passes (was {rerun.stored_passes:.1f})")
    if rerun.outputs_changed is not None:
        words.append(f"{rerun.outputs_changed:.1%} of outputs changed")
    return f"{rerun.label}: {', '.join(words)}"
