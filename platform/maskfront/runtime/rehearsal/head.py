"""The process behind a rehearsal. It runs `ray start --head`, and ends the cluster when its input closes."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import psutil

READY = b"ready\n"
OBJECT_STORE_BYTES = 128 << 20


def started_by(leader: int) -> list[psutil.Process]:
    """The live processes of a leader's session, which keeps orphans, and all their descendants."""
    children: dict[int, list[psutil.Process]] = {}
    found: list[psutil.Process] = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.status() != psutil.STATUS_ZOMBIE:
                within = os.getsid(process.pid) == leader
                (found if within else children.setdefault(process.ppid(), [])).append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return [process for process in found if process.pid != leader]


def end_all_started_by(leader: int) -> None:
    while processes := started_by(leader):  # One may have started another meanwhile.
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=0.1)


def _start(folder: Path, gcs_port: str, dashboard_port: str) -> None:
    from maskfront.runtime.ray_compat import start_head

    options = {
        "port": gcs_port,
        "include-dashboard": "true",
        "dashboard-host": "127.0.0.1",
        "dashboard-port": dashboard_port,
        "dashboard-agent-listen-port": 0,
        "min-worker-port": 0,
        "max-worker-port": 0,
        "num-cpus": 0,
        "num-gpus": 0,
        "object-store-memory": OBJECT_STORE_BYTES,
        "autoscaling-config": folder / "autoscaling.yaml",
    }
    start_head([f"--{key}={value}" for key, value in options.items()])


def main(folder: Path, gcs_port: str, dashboard_port: str) -> None:
    ready_pipe = os.dup(1)  # No child inherits this, so the caller reads the end of it if we fail.
    os.dup2(2, 1)
    try:
        _start(folder, gcs_port, dashboard_port)
        os.write(ready_pipe, READY)
        sys.stdin.read()
    finally:
        end_all_started_by(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
