"""The Socket sink."""

from __future__ import annotations

import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from seatunnel_connectors.socket.client import connect
from seatunnel_connectors.socket.options import SocketOptions
from seatunnel_core.api import (
    Batch,
    Capabilities,
    Dataset,
    Guarantee,
    Json,
    Sink,
    SinkWriter,
    Table,
    TransientError,
    WriterContext,
)
from seatunnel_core.kit.json_text import render_rows
from seatunnel_core.kit.text import concat, text_bytes

_SEND_SECONDS = 60
_CLOSE_SECONDS = 0.5


class SocketSink(Sink[SocketOptions]):
    """Sends each row to a TCP server as a line of JSON."""

    def get_capabilities(self) -> Capabilities:
        return Capabilities(Guarantee.AT_LEAST_ONCE)

    def get_datasets(self, table: Table) -> Sequence[Dataset]:
        return [self.options.dataset()]

    def create_writer(self, context: WriterContext) -> SinkWriter:
        return _SocketWriter(self.options)


class _SocketWriter(SinkWriter):
    """Sends one epoch's rows over a connection of its own."""

    def __init__(self, options: SocketOptions) -> None:
        self._options = options
        self._connection = connect(options)
        self._connection.settimeout(_SEND_SECONDS)

    def write(self, batch: Batch) -> None:
        data = memoryview(text_bytes(concat(render_rows(batch.data), "\n")))
        with self._sending():
            while data:  # `sendall` has one deadline for all, which a slow server would miss
                data = data[self._connection.send(data) :]

    def prepare_commit(self) -> Json:
        """End the connection, and raise if the server has not taken every row.

        TCP has no receipts, but a server that hangs up with rows unread answers with a reset.
        """
        with self._sending():
            self._await_delivery()
            self._connection.shutdown(socket.SHUT_WR)
            deadline = time.monotonic() + _CLOSE_SECONDS
            self._connection.settimeout(_CLOSE_SECONDS)
            with suppress(TimeoutError):
                while time.monotonic() < deadline and self._connection.recv(1 << 16):
                    pass

    def _await_delivery(self) -> None:
        """Wait until this host's send buffer is empty. Its bytes would be lost with a silent connection."""
        before = 0
        deadline = 0.0
        while waiting := _unacknowledged_bytes(self._connection):
            if code := self._connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
            if waiting != before:
                before = waiting
                deadline = time.monotonic() + _SEND_SECONDS
            elif time.monotonic() > deadline:
                raise TimeoutError("timed out")
            time.sleep(0.005)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _sending(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            address = f"{self._options.host}:{self._options.port}"
            raise TransientError(f"{address} stopped taking rows ({error.strerror or error}).") from None


def _unacknowledged_bytes(connection: socket.socket) -> int:
    """How many bytes the server's host has not confirmed. Only Linux tells, so elsewhere it is 0."""
    if sys.platform != "linux":
        return 0
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
