"""The live view of a sweep on a terminal, and the same news as plain lines in a log."""

import contextlib
import os
import sys
import time
import warnings
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from maskfront.callbacks import SweepCallback, SweepProgress, Usage
from maskfront.cli.tables import duration, standing_table
from maskfront.progress import LOG_INTERVAL_S, stderr

_SILENCE_S = 60
"""A log gets a line at least this often, so that a long trial can be told from a hang."""


class View(SweepCallback):
    def __init__(self, console: Console, live: Live | None, is_in_library: bool) -> None:
        self._console, self._live, self._is_in_library = console, live, is_in_library
        self._logged_at = self._began = time.monotonic()
        self._usage = ""
        self._warned: set[str] = set()

    def on_stage(self, text: str) -> None:
        self._logged_at = time.monotonic()
        clock = "" if self._live else f"[{timedelta(seconds=int(self._logged_at - self._began))}] "
        self._console.print(clock + text, soft_wrap=True)
        if self._live:
            self._live.update(Text(""), refresh=True)

    def on_progress(self, text: str, done: int, total: int) -> None:
        self._show(f"{text}: {done}/{total}", ProgressBar(total, done, width=40))

    def on_search_progress(self, progress: SweepProgress) -> None:
        left = (
            ""
            if progress.seconds_left is None
            else f", about {duration(max(1, round(progress.seconds_left)))} left"
        )
        line = f"{progress.done}/{progress.total} trials{left}, {len(progress.front)} on the front"
        line += f", {progress.stopped} stopped early" * bool(progress.stopped)
        details: list[RenderableType] = (
            [
                ProgressBar(progress.total, progress.done, width=40),
                Text(""),
                standing_table(progress.front, progress.objectives),
            ]
            if self._live
            else []
        )
        self._show(line, *details)

    def on_usage(self, usage: Usage) -> None:
        self._usage = f"{usage.workers} worker{'s' * (usage.workers != 1)}"
        self._usage += f" and {usage.starting} to come" * bool(usage.starting)
        self._usage += f", {usage.gpu_hours:.3g} GPU-hours" * bool(usage.gpu_hours)
        if not self._live and time.monotonic() - self._logged_at > _SILENCE_S:
            self.on_stage(f"  {usage.decodes:,} decodes so far; {self._usage}")

    def on_warning(self, text: str) -> None:
        if self._is_in_library:
            warnings.warn(text, stacklevel=2)
        elif text not in self._warned:  # `front.json` repeats those of the workers.
            self._warned.add(text)
            self._console.print(f"warning: {text}", style="yellow", soft_wrap=True)

    def _show(self, line: str, *details: RenderableType) -> None:
        line += f"; {self._usage}" * bool(self._usage)
        if self._live:
            self._live.update(Group(Text(line), *details), refresh=True)
        elif time.monotonic() - self._logged_at > LOG_INTERVAL_S:
            self.on_stage(f"  {line}")


@contextlib.contextmanager
def watching(is_in_library: bool = False) -> Iterator[View]:
    """For the command, whatever a library prints meanwhile goes to stderr, which keeps stdout for the result.

    For a Python caller, stdout is left alone and warnings are Python's.
    """
    console = stderr()
    with contextlib.ExitStack() as stack:
        live = None
        if not is_in_library:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        if console.is_terminal:
            live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=not is_in_library
            )
            stack.enter_context(live)
        else:
            os.environ.setdefault("RAY_COLOR_PREFIX", "0")  # Ray reports a lost node itself, and in colour.
        yield View(console, live, is_in_library)
