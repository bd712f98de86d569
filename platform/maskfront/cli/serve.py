"""`maskfront serve`."""

from typing import Annotated

import typer

from maskfront.cli.publish import ApplyPrompt, MovedModel, Unconfirmed


def serve(
    name: Annotated[str, typer.Argument(metavar="NAME|DIR", help="A published name, or a sweep's folder.")],
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 picks a free one.")] = 8000,
    api_key: Annotated[
        str | None, typer.Option(envvar="MASKFRONT_API_KEY", help="The key that clients must send.")
    ] = None,
    allow_no_key: Annotated[
        bool, typer.Option("--allow-no-key", help="Answer anybody who can reach --host.")
    ] = False,
    allow_unconfirmed: Unconfirmed = False,
    apply_prompt: ApplyPrompt = False,
    model: MovedModel = None,
    dtype: Annotated[
        str | None,
        typer.Option(
            help="The model's dtype. Any but the sweep's marks every reply unconfirmed.",
            show_default="the sweep's",
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Copies of the model, each in a Ray actor.", show_default="1")
    ] = None,
    gpus: Annotated[
        float | None, typer.Option(help="GPUs for each worker.", show_default="1 if the sweep used a GPU")
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(help="CPUs for each worker without a GPU.", show_default="an equal share")
    ] = None,
    max_queue: Annotated[
        int | None,
        typer.Option(help="The most decodes running or waiting; more get 429.", show_default="256"),
    ] = None,
    max_prompt_tokens: Annotated[
        int | None, typer.Option(help="A longer prompt gets 400.", show_default="what fits the model")
    ] = None,
    max_body_bytes: Annotated[
        int | None, typer.Option(help="A larger request gets 413.", show_default="1 MiB")
    ] = None,
    timeout_s: Annotated[
        float | None, typer.Option(help="A slower request gets 504.", show_default="600")
    ] = None,
    reload_wait_s: Annotated[
        float | None,
        typer.Option(
            help="Seconds that a request waits for a dead worker to be replaced.", show_default="10"
        ),
    ] = None,
    drain_s: Annotated[
        float, typer.Option(min=0, help="Seconds that open requests get to finish after SIGTERM.")
    ] = 60,
) -> None:
    """Serve a sweep's recipes through OpenAI's API, with a playground at /."""
    from maskfront.config.settings import Document
    from maskfront.serving.options import Options

    given = {
        "api_key": api_key or None,
        "allow_no_key": allow_no_key,
        "allow_unconfirmed": allow_unconfirmed,
        "apply_prompt": apply_prompt,
        "model": model,
        "dtype": dtype,
        "workers": workers,
        "gpus": gpus,
        "cpus": cpus,
        "max_queue": max_queue,
        "max_prompt_tokens": max_prompt_tokens,
        "max_body_bytes": max_body_bytes,
        "timeout_s": timeout_s,
        "reload_wait_s": reload_wait_s,
    }
    settings = {"name": name} | {key: value for key, value in given.items() if value is not None}
    options = Document(settings, "serve").parse_as(Options)
    from maskfront.serving.launch import run_server

    run_server(options, host, port, drain_s, typer.echo, lambda text: typer.echo(text, err=True))
