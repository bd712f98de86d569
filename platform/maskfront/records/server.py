"""MLflow's server, cut down from 16 processes to 2, on loopback and without its calls home."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from maskfront.errors import UserError
from maskfront.home import home
from maskfront.records.tracking import connect, is_server, tracking_uri

_HOST, _START_S = "127.0.0.1", 120


@contextlib.contextmanager
def tracking_server(port: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """The address of a server over our store, and a function that waits until it is told to stop.

    If `MLFLOW_TRACKING_URI` already names a server, that is the one.
    """
    uri = tracking_uri()
    if is_server(uri):
        parts = urlsplit(uri.rstrip("/"))
        yield parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), lambda: None
        return
    if _listening(port):
        raise UserError(f"port {port} is in use. Choose another with --port.")
    connect()  # Creates the store if need be, and turns telemetry off for the server to inherit.
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        _HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    settings = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": uri,  # It may hold a password, which a command line would show.
        "MLFLOW_ARTIFACTS_DESTINATION": (home() / "artifacts").as_uri(),
    }
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            command, env=os.environ | settings, stdout=log, stderr=log, start_new_session=True
        )
        try:
            deadline = time.monotonic() + _START_S
            while not _listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"MLflow's server did not start:\n{log.read()[-2000:]}")
                time.sleep(0.2)
            with contextlib.suppress(KeyboardInterrupt):
                yield f"http://{_HOST}:{port}", server.wait
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
