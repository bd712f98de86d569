"""Runs generated Python in a confined child process. `docs/tasks.md` says what that does not stop."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_GRACE_S = 30


@dataclass(frozen=True)
class Limits:
    cpu_s: int = 10
    memory_bytes: int = 2 << 30
    file_bytes: int = 1 << 20
    """For each file that the program writes. All that it prints counts as one file."""

    @property
    def wall_s(self) -> int:
        """Generous, so that a busy machine does not fail a correct program."""
        return 3 * self.cpu_s


@dataclass(frozen=True)
class Outcome:
    finished: bool
    """Every source ran to its end: no exception, no exit, no limit reached."""
    isolated: bool
    """The system granted namespaces, so the program saw no network and no other process."""


def run(sources: Sequence[str], limits: Limits) -> Outcome:
    """Run the sources one after another as a single module."""
    job = json.dumps({"sources": sources, "wall_s": limits.wall_s, **asdict(limits)})
    with (
        tempfile.TemporaryDirectory(prefix="maskfront-code-", ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            [sys.executable, "-s", "-P", "-B", _SUPERVISOR],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=scratch,
            env=_environment(scratch),
            start_new_session=True,
        ) as supervisor,
    ):
        try:
            report, _ = supervisor.communicate(job.encode(), timeout=limits.wall_s + _GRACE_S)
        except subprocess.TimeoutExpired:
            report = b""
        finally:
            if supervisor.returncode != 0:  # It did not get to clear up after the program.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(supervisor.pid, signal.SIGKILL)
    return Outcome(**json.loads(report)) if report else Outcome(finished=False, isolated=False)


def _environment(scratch: str) -> dict[str, str]:
    return {
        "HOME": scratch,
        "TMPDIR": scratch,
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",  # A verdict must not turn on the order of a set.
        "OMP_NUM_THREADS": "1",  # NumPy fails to import if it cannot start the threads that it plans.
    }
