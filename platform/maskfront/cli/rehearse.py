"""`maskfront rehearse`."""

import contextlib
import shlex
import signal
import subprocess
import time
from typing import TYPE_CHECKING, Annotated

import typer

from maskfront.errors import UserError

if TYPE_CHECKING:
    from maskfront.runtime.rehearsal.cluster import Rehearsal


def rehearse(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            help="After --, a command to run against the cluster. The cluster stops when it ends."
        ),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="The most worker nodes.")] = 2,
    gpus: Annotated[int, typer.Option(min=0, help="Logical GPUs on each worker node.")] = 1,
    accelerator: Annotated[
        str | None, typer.Option(help="The accelerator type that the nodes declare, such as A100.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The port of Ray's jobs API.", show_default="a free one"),
    ] = None,
) -> None:
    """Start an autoscaling Ray cluster on this machine, to rehearse `ray job submit`. Ctrl-C ends it."""
    from maskfront.runtime.rehearsal.cluster import rehearsal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    typer.echo("Starting Ray's head", err=True)
    with rehearsal(workers, gpus=gpus, accelerator=accelerator, port=port) as cluster:
        if command:
            raise typer.Exit(_run(command, cluster))
        typer.echo(
            "In another terminal, set these and use `ray job submit`. Ctrl-C ends the cluster.", err=True
        )
        for name, value in cluster.variables.items():
            typer.echo(f"export {name}={shlex.quote(value)}")
        with contextlib.suppress(KeyboardInterrupt):
            _watch(cluster, workers)


def _run(command: list[str], cluster: "Rehearsal") -> int:
    try:
        return subprocess.call(command, env=cluster.environment())
    except OSError as error:
        raise UserError(f"cannot run '{command[0]}': {error.strerror}. Check its name and PATH.") from error


def _watch(cluster: "Rehearsal", most: int) -> None:
    shown = None
    while cluster.processes():
        count = len(cluster.workers())
        if count != shown:
            typer.echo(f"{time.strftime('%X')} {count} of {most} worker nodes", err=True)
            shown = count
        time.sleep(1)
    raise RuntimeError("the cluster's processes have ended")
