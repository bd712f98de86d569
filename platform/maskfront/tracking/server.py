"""Runs MLflow's server, cut down from 16 processes to 2, on loopback and without its calls home."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from maskfront.runtime.signals import handling_stop_signals
from maskfront.storage.home import home
from maskfront.tracking.client import connect, describe, is_http, is_server, tracking_uri, without_credentials
from maskfront.tracking.pages import version_path
from maskfront.tracking.sync import MlflowSync, comparison_path

PORT = 5000
"""That of `maskfront ui`, unless it is given another."""
_HOST, _START_S, _STOP_S = "127.0.0.1", 120, 10


@contextlib.contextmanager
def tracking_server(port: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """The address of a server over our store, and a function that waits until it is told to stop.

    If `MLFLOW_TRACKING_URI` already names a server, that is the one.
    """
    uri = tracking_uri()
    if is_server(uri):
        yield without_credentials(uri.rstrip("/")), lambda: None
        return
    if _listening(port):
        raise UserError(f"port {port} is in use. Choose another with --port.")
    connect()  # Creates the store if need be, and turns telemetry off for the server to inherit.
    # The server has its own process group, and would outlive us.
    with (
        handling_stop_signals(signal.default_int_handler),
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        server = _start(uri, port, log)

        def failure(what: str) -> RuntimeError:
            log.seek(0)
            return RuntimeError(f"MLflow's server {what}:\n{without_credentials(log.read())[-2000:]}")

        def wait() -> None:
            if server.wait():
                raise failure("stopped")

        try:
            _wait_until(lambda: _listening(port) or server.poll() is not None, _START_S)
            if not _listening(port):
                raise failure("did not start")
            with contextlib.suppress(KeyboardInterrupt):
                yield f"http://{_HOST}:{port}", wait
        finally:
            _stop(server, port)


def comparison_page(folder: SweepFolder | None) -> str | None:
    """The path that compares a sweep's front. A front that MLflow lacks is mirrored first."""
    manifest, front = (folder.manifest(), folder.front()) if folder else (None, None)
    try:
        path = comparison_path(manifest.id if manifest else None, front)
        if path is None and folder and manifest:
            MlflowSync(folder, manifest).sync(folder.trials(), front)
            return comparison_path(manifest.id, front)
        return path
    except Exception as error:
        if isinstance(error, UserError) or not is_server(tracking_uri()):
            raise
        raise UserError(
            f"MLflow's server cannot be used ({describe(error)}). Check MLFLOW_TRACKING_URI, or unset it."
        ) from error


def version_link(name: str, number: int) -> str | None:
    """A line that leads to a published version's page. None for a hosted service, whose pages are its own."""
    uri, path = tracking_uri(), version_path(name, number)
    if is_http(uri):
        return f"In MLflow: {without_credentials(uri.rstrip('/'))}{path}"
    return None if is_server(uri) else f"In MLflow, once `maskfront ui` runs: http://{_HOST}:{PORT}{path}"


def _start(uri: str, port: int, log: IO[str]) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "mlflow", "server", f"--host={_HOST}", f"--port={port}", "--workers=1"]
    settings = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_BACKEND_STORE_URI": uri,  # It may hold a password, which a command line would show.
        "MLFLOW_ARTIFACTS_DESTINATION": (home() / "artifacts").as_uri(),
    }
    return subprocess.Popen(
        command, env=os.environ | settings, stdout=log, stderr=log, start_new_session=True
    )


def _stop(server: "subprocess.Popen[bytes]", port: int) -> None:
    """End the server's process group, and wait for its child, which holds the port."""
    try:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        _wait_until(lambda: not _listening(port), _STOP_S)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
