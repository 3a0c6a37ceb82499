"""Decodes what waits in a slot, without moving it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.postgres.database import PostgresDatabase
from seatunnel_connectors.cdc.postgres.log import PostgresLog
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_core.api import SeaTunnelError

# A run that starts meanwhile has to wait for the slot, and the messages are held in memory.
_MOST_BYTES = 256 << 20
_MOST_MESSAGES = 100_000
_FRAME = b"w" + bytes(24)
"""What a replication puts before each message."""


def peek_log(database: PostgresDatabase, capture: Capture, end: int) -> Log | None:
    """The slot's changes up to `end`, as the sensor looks at them. None if it is in use, or has too many."""
    slot, at = database.slot, capture.position.at or 0
    if end - at > _MOST_BYTES or slot.is_active():
        return None
    with ExitStack() as stack:
        connection = stack.enter_context(database.dialect.client.connect("read"))
        try:
            messages = connection.rows(f"""
                SELECT data FROM pg_logical_slot_peek_binary_changes(
                    '{slot.name}', '{database.format_offset(end)}', {_MOST_MESSAGES},
                    'proto_version', '1', 'publication_names', {slot.publication_names})
                LIMIT {_MOST_MESSAGES}""")
        except SeaTunnelError:  # a run has just taken the slot
            return None
        if len(messages) == _MOST_MESSAGES or (slot.confirmed() or 0) > at:
            return None
        log = _PeekedLog(database, connection, capture, (bytes(data) for (data,) in messages), end)
        stack.pop_all()
        return log


class _PeekedLog(PostgresLog):
    """Decodes messages that are in hand, and tells the server nothing."""

    def __init__(
        self,
        database: PostgresDatabase,
        connection: Connection,
        capture: Capture,
        messages: Iterator[bytes],
        end: int,
    ) -> None:
        super().__init__(database, connection, capture)
        self._messages = messages
        self._end = end

    def _receive(self) -> bytes | None:
        if (message := next(self._messages, None)) is None:
            self._reach(self._end)
            return None
        return _FRAME + message

    def close(self) -> None:
        self._selector.close()
        self._connection.close()
