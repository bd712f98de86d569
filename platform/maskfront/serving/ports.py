"""Checks the server's port, and keeps it usable for the next server."""

import errno
import socket
from typing import Any

from maskfront.errors import UserError


def free_port(host: str, port: int) -> int:
    """Check that a port is free. Serve would share it with another Serve, and fail slowly otherwise."""
    try:
        with socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"port {port} is in use. Choose another with --port.") from None
        raise UserError(
            f"cannot listen on {host}:{port} ({error.strerror}). Check --host and --port."
        ) from None


def reuse_address() -> None:
    """Make this replica listen with `SO_REUSEADDR`, or its closed connections hold the port for a minute.

    Serve sets that only together with `SO_REUSEPORT`, under which two servers would share a port.
    """
    from maskfront.runtime.ray_compat import private

    replica, http = "ray.serve._private.replica", "ray.serve._private.http_util"
    start = private(f"{replica}:start_asgi_http_server")
    private(f"{http}:set_socket_reuse_port")

    def start_reusing(*arguments: Any, **named: Any) -> Any:
        return start(*arguments, **named | {"enable_so_reuseport": True})

    private(replica).start_asgi_http_server = start_reusing
    private(http).set_socket_reuse_port = lambda sock: sock.setsockopt(
        socket.SOL_SOCKET, socket.SO_REUSEADDR, 1
    )
