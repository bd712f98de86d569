"""Runs a command under strace, in a network namespace of its own, so that a stray request reaches nobody."""

import shutil
import subprocess

import pytest

_ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_CALLS = "trace=connect,bind,sendto,sendmsg,sendmmsg"


def traced(log):
    """The words to put before the command. The test is skipped where they cannot work."""
    has_programs = all(map(shutil.which, ("strace", "unshare", "ip")))
    if not has_programs or subprocess.run([*_ISOLATED, "true"]).returncode:
        pytest.skip("needs strace, ip and network namespaces")
    return [*_ISOLATED, "strace", "-f", "--seccomp-bpf", "-qq", "-o", str(log), "-e", _CALLS]
