"""Runs the `maskfront` command, as a process of its own or within this one."""

import contextlib
import io
import subprocess
import sys
import warnings
from unittest.mock import patch

from maskfront.cli import main

MASKFRONT = [sys.executable, "-m", "maskfront"]


def run(*arguments):
    """In this process, which saves the imports and uses the tests' Ray cluster if one is up."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["maskfront", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(action="always"),
    ):
        try:
            main()
        except SystemExit as ended:
            return subprocess.CompletedProcess(arguments, ended.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command line ends by exiting")


def sets(**overrides):
    """`budget__trials=4` as `--set budget.trials=4`."""
    return [
        word for key, value in overrides.items() for word in ("--set", f"{key.replace('__', '.')}={value}")
    ]


def assert_refused(result, *phrases):
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.startswith("error: ")
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in last
