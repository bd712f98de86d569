"""Checks the server's port before Serve starts."""

import errno
import socket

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
