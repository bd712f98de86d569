"""`maskfront fit tiny` and `maskfront fit tiny-block`."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from maskfront.progress import progress
from maskfront.storage.home import home, writable_folder

Steps = Annotated[int, typer.Option(min=1, help="Optimiser steps.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the weights and the puzzles.")]


def fit_tiny(
    out: Annotated[
        Path | None,
        typer.Option(help="Folder for the checkpoint.", show_default="MASKFRONT_HOME/models/tiny"),
    ] = None,
    steps: Steps = 12_000,
    seed: Seed = 0,
) -> None:
    """Train the small puzzle model that ships with maskfront, and print its folder."""
    folder = writable_folder(out or home() / "models" / "tiny")
    from maskfront_workloads.tiny.training import train

    with _showing_loss("tiny", steps) as on_step:
        train(folder, steps, seed, on_step)
    typer.echo(folder)


def fit_tiny_block(
    out: Annotated[
        Path | None,
        typer.Option(help="Folder for the checkpoint.", show_default="MASKFRONT_HOME/models/tiny-block"),
    ] = None,
    steps: Steps = 10_000,
    seed: Seed = 0,
) -> None:
    """Train the small block-diffusion model that ships with maskfront, and print its folder."""
    folder = writable_folder(out or home() / "models" / "tiny-block")
    from maskfront_workloads.tiny_block.training import train

    with _showing_loss("tiny-block", steps) as on_step:
        train(folder, steps, seed, on_step)
    typer.echo(folder)


@contextmanager
def _showing_loss(model: str, steps: int) -> Iterator[Callable[[float], None]]:
    """A progress bar with the mean loss of the last 100 steps. Yields what to call with each step's loss."""
    recent: deque[float] = deque(maxlen=100)
    with progress(f"Training {model}", steps) as advance:

        def on_step(loss: float) -> None:
            recent.append(loss)
            advance(f"loss {fmean(recent):.4f}")

        yield on_step
