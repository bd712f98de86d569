"""Compares mathematical answers with math-verify, in a child process that can be given up on.

SymPy may never return from an expression such as `9^{9^{9^9}}`. math-verify's own timeout needs the main
thread, and cannot interrupt one long multiplication. So the child has the kernel end it once a comparison has
used its CPU time, and the next comparison starts a new child.
"""

import contextlib
import json
import logging
import resource
import signal
import subprocess
import sys
import threading
import weakref

_MEMORY_BYTES = 4 << 30
_READY = "ready\n"


class Comparer:
    """Safe to call from any thread. The child starts on first use and ends with this object."""

    def __init__(self, cpu_s: float = 5.0) -> None:
        self._cpu_s = cpu_s
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def matches(self, reference: str, text: str) -> bool | None:
        """Whether the answer in `text` equals a LaTeX reference. None if none can be read in time."""
        with self._lock:
            child = self._child or _Child(self._cpu_s)
            self._child = None  # An interrupted child must not answer the next question with this reply.
            if reply := child.ask(json.dumps([reference, text])):
                self._child = child
            return json.loads(reply or "null")


class _Child:
    def __init__(self, cpu_s: float) -> None:
        command = [sys.executable, "-P", __file__, str(cpu_s)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        weakref.finalize(self, _end, process)
        assert process.stdin is not None
        assert process.stdout is not None
        self._questions, self._replies = process.stdin, process.stdout
        if self._replies.readline() != _READY:
            raise RuntimeError("the process that compares mathematical answers did not start.")

    def ask(self, question: str) -> str:
        """Empty if the child died."""
        print(question, file=self._questions, flush=True)
        return self._replies.readline()


def _end(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()


def _serve(cpu_s: float) -> None:
    from math_verify import parse, verify

    logging.disable()  # It warns that its timeouts are off.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, whose exit closes our input.
    with contextlib.suppress(ValueError):  # macOS refuses, and a lower limit may already be in force.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    replies, sys.stdout = sys.stdout, sys.stderr
    verify(parse("$x+1$"), parse("$1+x$"))  # Loads the grammar, which no comparison should be charged for.
    print(_READY, end="", file=replies, flush=True)
    for line in sys.stdin:
        reference, text = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        wanted, given = (parse(each, parsing_timeout=None) for each in (f"\\boxed{{{reference}}}", text))
        verdict = verify(wanted, given, timeout_seconds=None) if given else None
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(verdict), file=replies, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
