"""`maskfront fit tiny`."""

from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from maskfront.home import home, writable_folder
from maskfront.progress import progress


def fit_tiny(
    out: Annotated[
        Path | None,
        typer.Option(help="Folder for the checkpoint.", show_default="MASKFRONT_HOME/models/tiny"),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Optimiser steps.")] = 12_000,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the weights and the puzzles.")] = 0,
) -> None:
    """Train the small puzzle model that ships with maskfront, and print its folder."""
    folder = writable_folder(out or home() / "models" / "tiny")
    from maskfront_workloads.tiny.training import train

    recent: deque[float] = deque(maxlen=100)
    with progress("Training tiny", steps) as advance:

        def on_step(loss: float) -> None:
            recent.append(loss)
            advance(f"loss {fmean(recent):.4f}")

        train(folder, steps, seed, on_step)
    typer.echo(folder)
