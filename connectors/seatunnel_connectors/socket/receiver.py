"""Holds the connection and moves its lines into the spool, where runs can read them again."""

from __future__ import annotations

import logging
import socket
import threading
from contextlib import suppress

from seatunnel_connectors.socket.client import connect
from seatunnel_connectors.socket.options import SocketOptions
from seatunnel_connectors.socket.spool import Spool
from seatunnel_core.api import DataError, Receiver, TransientError

MAX_LINE_BYTES = 16 << 20
_RECEIVE_BYTES = 1 << 20
_RECONNECT_SECONDS = 1
log = logging.getLogger("seatunnel.socket")


class SocketReceiver(Receiver):
    """Appends the server's lines to the spool, and reconnects if the server hangs up.

    Only one runs at a time for a spool.
    """

    def __init__(self, options: SocketOptions, spool: Spool) -> None:
        self._options = options
        self._spool = spool

    def is_running(self) -> bool:
        return self._spool.has_writer()

    def run(self, stop: threading.Event) -> None:
        address = f"{self._options.host}:{self._options.port}"
        with self._spool.as_sole_writer() as granted:
            if not granted:
                stop.wait(_RECONNECT_SECONDS)
                return
            # A first failure may be a wrong address. After that, the server is waited for without limit.
            connection = connect(self._options)
            while True:
                log.info("receiving from %s", address)
                with connection:
                    self._receive(connection, stop)
                if not stop.is_set():
                    log.warning("%s closed the connection. Waiting for it to come back", address)
                while connection.fileno() < 0:  # it is closed
                    if stop.wait(_RECONNECT_SECONDS):
                        return
                    with suppress(TransientError):
                        connection = connect(self._options)

    def _receive(self, connection: socket.socket, stop: threading.Event) -> None:
        """Append whole lines to the spool, until the connection ends or `stop` is set."""
        connection.settimeout(0.1)
        unfinished = b""
        stopping = False
        while not stopping:
            stopping = stop.is_set()  # one more read takes in what has already arrived
            try:
                data = connection.recv(_RECEIVE_BYTES)
            except OSError as error:
                if error.errno is None:  # our own timeout
                    continue
                break
            if not data:
                if unfinished:
                    self._spool.append(unfinished + b"\n")
                return
            lines, line_break, unfinished = (unfinished + data).rpartition(b"\n")
            if line_break:
                self._spool.append(lines + line_break)
            if len(unfinished) > MAX_LINE_BYTES:
                raise DataError(
                    f"a line is longer than {MAX_LINE_BYTES >> 20} MB. The server must end its lines."
                )
        if unfinished:
            log.warning("cut off in the middle of a line, whose first %d bytes are dropped", len(unfinished))
