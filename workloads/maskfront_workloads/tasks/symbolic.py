"""Compares and evaluates mathematical answers with math-verify, in a child process that can be given up on.

SymPy may never return from an expression such as `9^{9^{9^9}}`. math-verify's own timeout needs the main
thread, and cannot interrupt one long multiplication. So the child has the kernel end it once a comparison has
used its CPU time, and the next comparison starts a new child.
"""

import contextlib
import json
import logging
import math
import re
import resource
import signal
import subprocess
import sys
import threading
import weakref
from decimal import Decimal
from typing import Any

_MEMORY_BYTES = 4 << 30
_READY = "ready\n"
_BASE = re.compile(r"(?:\d[\dA-F.]*|\([\dA-F.]+\))_\{?(\d+)")


class Comparer:
    """Safe to call from any thread. The child starts on first use and ends with this object."""

    def __init__(self, cpu_s: float = 5.0) -> None:
        self._cpu_s = cpu_s
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def matches(self, reference: str, text: str) -> bool | None:
        """Whether the answer in `text` equals a LaTeX reference. None if none can be read in time."""
        verdict: bool | None = self._ask("matches", reference, text)
        return verdict

    def value(self, latex: str) -> Decimal | None:
        """The real number that an expression equals. None if it is none, or is not found in time."""
        digits = self._ask("value", latex)
        return None if digits is None else Decimal(digits)

    def _ask(self, *question: str) -> Any:
        with self._lock:
            child = self._child or _Child(self._cpu_s)
            self._child = None  # An interrupted child must not answer the next question with this reply.
            if reply := child.ask(json.dumps(question)):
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


def _parse(text: str) -> list[Any]:
    """The expression, if it can be read, and then its text."""
    from math_verify import parse

    return list(parse(text, parsing_timeout=None))


def _matches(reference: str, text: str) -> bool | None:
    from math_verify import verify

    wanted, given = _parse(f"\\boxed{{{reference}}}"), _parse(text)
    if not given:
        return None
    bases = [set(_BASE.findall(str(each[-1:]))) for each in (wanted, given)]
    if all(bases) and bases[0] != bases[1]:  # math-verify drops the subscript.
        return False
    extra = max(map(_leading_zeros, wanted + given))  # Its tolerances are absolute.
    return bool(verify(wanted, given, 6 + extra, 15 + extra, timeout_seconds=None))


def _leading_zeros(expression: Any) -> int:
    """How many zeros beyond the first two follow the point in the smallest number of an expression."""
    import sympy

    zeros = 0
    for part in sympy.preorder_traversal(expression):
        with contextlib.suppress(Exception):  # SymPy has no one error for what it cannot evaluate.
            if isinstance(part, sympy.Number | sympy.Pow | sympy.exp) and part.is_number:
                zeros = max(zeros, -Decimal(str(abs(part.evalf(3)))).adjusted() - 3)
    return zeros


def _value(latex: str) -> str | None:
    import sympy

    with contextlib.suppress(Exception):
        number = _parse(f"\\boxed{{{latex}}}")[0].doit()
        if math.isfinite(float(number)):
            return str(number.evalf(14 if number.has(sympy.Float) else 28))
    return None


def _serve(cpu_s: float) -> None:
    logging.disable()  # It warns that its timeouts are off.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, whose exit closes our input.
    with contextlib.suppress(ValueError):  # macOS refuses, and a lower limit may already be in force.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    replies, sys.stdout = sys.stdout, sys.stderr
    _matches("x+1", "$1+x$")  # Loads the grammar, which no comparison should be charged for.
    print(_READY, end="", file=replies, flush=True)
    for line in sys.stdin:
        kind, *texts = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        reply = _matches(*texts) if kind == "matches" else _value(*texts)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
