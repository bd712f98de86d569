"""Where a sweep's news goes: to the callbacks, to `sweep.log` and to the manifest."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from maskfront import checkout
from maskfront.callbacks import SweepCallback, SweepProgress, Usage
from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.records.manifest import Manifest

_logger = logging.getLogger(__name__)


class PythonWarnings(SweepCallback):
    def on_warning(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


class Reporter(SweepCallback):
    """Logs each event, and passes it on to the callbacks."""

    def __init__(self, manifest: Manifest, callbacks: Sequence[SweepCallback]) -> None:
        self._manifest, self._callbacks = manifest, list(callbacks)
        self.warned: set[str] = set()
        """The warnings that the callbacks have had."""

    def add(self, callback: SweepCallback) -> None:
        self._callbacks.append(callback)

    def on_stage(self, text: str) -> None:
        self._manifest.stage = text
        self.note(text)

    def note(self, text: str) -> None:
        """News that leaves the sweep in its stage."""
        _logger.info(text)
        for callback in self._callbacks:
            callback.on_stage(text)

    def on_progress(self, text: str, done: int, total: int) -> None:
        for callback in self._callbacks:
            callback.on_progress(text, done, total)

    def on_search_progress(self, progress: SweepProgress) -> None:
        for callback in self._callbacks:
            callback.on_search_progress(progress)

    def on_usage(self, usage: Usage) -> None:
        for callback in self._callbacks:
            callback.on_usage(usage)

    def on_warning(self, text: str) -> None:
        _logger.warning(text)
        self.warned.add(text)
        for callback in self._callbacks:
            callback.on_warning(text)

    def warn_and_keep(self, text: str) -> None:
        """A warning that also goes into `front.json`."""
        if text not in self._manifest.warnings:
            self._manifest.warnings.append(text)
        self.on_warning(text)


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Stay silent on a full disk, which the next write of a result reports."""


@contextmanager
def logging_to(folder: SweepFolder) -> Iterator[None]:
    """Append the `maskfront` logger to the folder's log, and with it whatever ends the block."""
    logger, handler = logging.getLogger("maskfront"), _LogFile(folder.log, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    level, propagate = logger.level, logger.propagate
    if not logger.isEnabledFor(logging.INFO):  # Then the caller's own handlers did not ask for these.
        logger.setLevel(logging.INFO)
        logger.propagate = False
    logger.addHandler(handler)
    _logger.info("A run of maskfront %s begins", checkout.distribution().version)
    try:
        yield
    except BaseException as error:
        is_expected = isinstance(error, UserError | KeyboardInterrupt)
        _logger.error("The sweep ended with %r", error, exc_info=not is_expected)
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
        with suppress(OSError), closing(handler):
            folder.upload(folder.log)
