"""Opens the TCP connection of the Socket source and sink."""

from __future__ import annotations

import socket

from seatunnel_connectors.socket.options import SocketOptions
from seatunnel_core.api import TransientError

_CONNECT_SECONDS = 10
# A host that has vanished is noticed after a minute. The system's own default is over two hours.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


def connect(options: SocketOptions) -> socket.socket:
    """Connect to the server, with keep-alive probes on. Raises TransientError if it cannot be reached."""
    try:
        connection = socket.create_connection((options.host, options.port), _CONNECT_SECONDS)
    except (OSError, UnicodeError) as error:
        raise TransientError(
            f"cannot connect to {options.host}:{options.port} ({getattr(error, 'strerror', None) or error}). "
            "Start the server, or correct host and port.",
            option="port",
        ) from None
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection
