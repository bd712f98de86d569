"""The live view of a sweep on a terminal, and the same news as plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from maskfront.cli.tables import duration, standing_table
from maskfront.progress import LOG_INTERVAL_S, stderr
from maskfront.search.observer import Observer, Standing


class View(Observer):
    def __init__(self, console: Console, live: Live | None) -> None:
        self._console, self._live = console, live
        self._logged_at = time.monotonic()

    def stage(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
        self._logged_at = time.monotonic()
        if self._live:
            self._live.update(Text(""), refresh=True)

    def progress(self, text: str, done: int, total: int) -> None:
        self._show(f"{text}: {done}/{total}", ProgressBar(total, done, width=40))

    def standing(self, standing: Standing) -> None:
        left = (
            ""
            if standing.seconds_left is None
            else f", about {duration(max(1, round(standing.seconds_left)))} left"
        )
        line = f"{standing.done}/{standing.total} trials{left}, {len(standing.front)} on the front"
        details: list[RenderableType] = (
            [ProgressBar(standing.total, standing.done, width=40), Text(""), standing_table(standing.front)]
            if self._live
            else []
        )
        self._show(line, *details)

    def warn(self, text: str) -> None:
        self._console.print(f"warning: {text}", style="yellow", soft_wrap=True)

    def _show(self, line: str, *details: RenderableType) -> None:
        if self._live:
            self._live.update(Group(Text(line), *details), refresh=True)
        elif time.monotonic() - self._logged_at > LOG_INTERVAL_S:
            self.stage(f"  {line}")


@contextlib.contextmanager
def watching() -> Iterator[View]:
    """Whatever a library prints meanwhile goes to stderr too, which keeps stdout for the result."""
    console = stderr()
    live = Live(console=console, auto_refresh=False, transient=True) if console.is_terminal else None
    with contextlib.redirect_stdout(sys.stderr), live or contextlib.nullcontext():
        yield View(console, live)
