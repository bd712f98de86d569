"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_INTERVAL_S = 15.0


def stderr() -> Console:
    """A console that prints text as it is: brackets in a user's words are not markup."""
    return Console(stderr=True, markup=False, emoji=False, highlight=False)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call after each unit of work, with a short note on how it is going."""
    console = stderr()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, done, logged = bar.add_task(label, total=total, note=""), 0, time.monotonic()

        def advance(note: str) -> None:
            nonlocal done, logged
            done += 1
            bar.update(task, completed=done, note=note)
            if not console.is_terminal and (done == total or time.monotonic() - logged > LOG_INTERVAL_S):
                console.print(f"{label}: {done}/{total} {note}".rstrip(), soft_wrap=True)
                logged = time.monotonic()

        yield advance
