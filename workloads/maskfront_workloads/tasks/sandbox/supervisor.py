"""The sandbox's child process: reads a job, forks the program under its limits, and prints the outcome.

It runs as a script, in the scratch folder, and imports the standard library only. It keeps the clock itself,
so a program ends on time even if the sweep that started it is killed.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import sys
import types
from pathlib import Path
from typing import Any

_LINUX = sys.platform == "linux"
_NOBODY = 65534

# From the Linux headers. `os.unshare` needs Python 3.12, and the other calls have no wrapper at all.
_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = (1 << bit for bit in (17, 27, 28, 29, 30))
_MS_BIND, _MS_PRIVATE = 1 << 12, 1 << 18
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_READ_ONLY = 442, -100, 0x8000, 1
_CAPABILITIES_V3 = 0x20080522

_libc = ctypes.CDLL(None)


def isolate() -> bool:
    """Give up root's privileges, and enter namespaces of our own if the system allows that."""
    if not _LINUX:
        return False
    if os.getuid() == 0:
        # The limit on processes does not bind the real user root. The effective user stays, because the
        # interpreter may be installed where only root can read it.
        with contextlib.suppress(OSError):
            os.setreuid(_NOBODY, -1)
    spaces = _NEW_MOUNTS | _NEW_IPC | _NEW_PIDS | _NEW_NETWORK
    isolated = _libc.unshare(spaces | _NEW_USERS) == 0 or _libc.unshare(spaces) == 0
    if isolated:
        _freeze_files_outside(bytes(Path.cwd()))
    _libc.capset((ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)())
    return isolated


def _freeze_files_outside(scratch: bytes) -> None:
    """Make this namespace's mounts read-only, but for one folder. Linux before 5.12 leaves them alone."""

    def change(path: bytes, *, add: int = 0, clear: int = 0, propagation: int = 0) -> bool:
        attributes = (ctypes.c_uint64 * 4)(add, clear, propagation, 0)
        size = ctypes.c_size_t(ctypes.sizeof(attributes))
        return _libc.syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, path, _AT_RECURSIVE, attributes, size) == 0

    # Private first: otherwise the new mount could show up in the namespace that we came from.
    if change(b"/", propagation=_MS_PRIVATE) and _libc.mount(scratch, scratch, None, _MS_BIND, None) == 0:
        change(b"/", add=_MOUNT_READ_ONLY)
        change(scratch, clear=_MOUNT_READ_ONLY)
        os.chdir(scratch)


def confine(job: dict[str, Any]) -> None:
    printed = os.open(".printed", os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(printed, stream)
    limits = {
        resource.RLIMIT_CPU: job["cpu_s"],
        resource.RLIMIT_FSIZE: job["file_bytes"],
        resource.RLIMIT_NPROC: 0,
        resource.RLIMIT_CORE: 0,
    }
    if _LINUX:  # macOS refuses this one.
        limits[resource.RLIMIT_AS] = job["memory_bytes"]
    for kind, wanted in limits.items():
        _, ceiling = resource.getrlimit(kind)
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))


def execute(sources: list[str]) -> None:
    module = sys.modules["solution"] = types.ModuleType("solution")
    for source in sources:
        exec(source, vars(module))


def supervise(job: dict[str, Any]) -> dict[str, bool]:
    isolated = isolate()
    # An exit status or a printed word is easy to produce by accident. Random bytes on a pipe are not.
    proof = os.urandom(16)
    receiver, sender = os.pipe()
    if (program := os.fork()) == 0:
        try:
            confine(job)
            execute(job["sources"])
            os.write(sender, proof)
        finally:
            os._exit(0)
    os.close(sender)
    answered, _, _ = select.select([receiver], [], [], job["wall_s"])
    finished = bool(answered) and os.read(receiver, len(proof)) == proof
    os.kill(program, signal.SIGKILL)
    os.waitpid(program, 0)
    return {"finished": finished, "isolated": isolated}


if __name__ == "__main__":
    print(json.dumps(supervise(json.load(sys.stdin))))
