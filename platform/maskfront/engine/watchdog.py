"""Finds a decode whose rule never returns, by sampling the engine's thread from another thread."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from maskfront.engine.engine import Engine, Job

_MAX_LOOKS = 1000
"""A rule that has asked for more within one step is taken to be in an endless loop."""
_MAX_GAP_S = 10
"""A longer time between two samples means that the process was suspended, and does not count."""


@dataclass
class _Step:
    number: int
    reads_before: int
    seconds: float = 0.0
    rule_seconds: float = 0.0


class Watchdog:
    """Time in the queue or in the model's passes is never held against a rule."""

    def __init__(
        self, engine: Engine, thread: threading.Thread, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._engine, self._thread, self._clock = engine, thread, clock
        self._sampled_at = clock()
        self._steps: dict[Job, _Step] = {}

    def sample(self, timeout_s: float) -> tuple[Job, str] | None:
        """Return a job that has been stuck in one step for `timeout_s`, and the engine's stack."""
        now = self._clock()
        gap, self._sampled_at = min(now - self._sampled_at, _MAX_GAP_S), now
        top = sys._current_frames()[self._thread.ident or 0]
        frames = (frame for frame, _ in traceback.walk_stack(top) if frame.f_code is Job.advance.__code__)
        in_rule = next((frame.f_locals["self"] for frame in frames), None)
        before, self._steps = self._steps, {}
        for job in self._engine.running:
            step, number, reads = before.get(job), job.decode.canvas.steps, job.decode.work.reads
            if step is None or step.number != number:
                self._steps[job] = _Step(number, reads)
                continue
            self._steps[job] = step
            step.seconds += gap
            step.rule_seconds += gap if job is in_rule else 0
            is_looping = reads - step.reads_before > _MAX_LOOKS
            if (step.seconds if is_looping else step.rule_seconds) > timeout_s:
                return job, "".join(traceback.format_stack(top))
        return None
