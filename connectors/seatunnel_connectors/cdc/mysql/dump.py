"""Asks a server for its binlog as a replica does, and receives the events."""

from __future__ import annotations

import random
import re
import struct

from seatunnel_connectors.cdc.database import lost_history
from seatunnel_connectors.cdc.options import MySqlCdcOptions
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.server import Address
from seatunnel_core.api import ConfigError, TransientError

HEADER = struct.Struct("<xIBxxxxIIxx")
"""Of a packet: its event's time in seconds, code and size, and the low 32 bits of the offset after it."""
ROTATE = 4
FORMAT = 15
HEARTBEATS = (27, 41)
GTIDS = (33, 34, 42)
MARIADB_GTID = 162

_DUMP = 0x12
_UNKNOWN_COMMAND = 1047
_HEARTBEAT_NANOSECONDS = 50_000_000


def request(connection: Connection, options: MySqlCdcOptions, file: str, offset: int) -> None:
    """Have the server send its binlog from here on, and heartbeats at its end."""
    given = options.server_id
    replica = int(given.partition("-")[0]) if given else random.SystemRandom().randrange(1 << 30, 1 << 32)
    for word in ("master", "source"):
        connection.execute(
            f"SET @{word}_binlog_checksum = @@global.binlog_checksum, "
            f"@{word}_heartbeat_period = {_HEARTBEAT_NANOSECONDS}, @mariadb_slave_capability = 4"
        )
    with connection.explained():
        connection.raw._execute_command(_DUMP, struct.pack("<IHI", offset, 0, replica) + file.encode())


def receive(connection: Connection, address: Address) -> bytes:
    """The next packet, which is one event."""
    try:
        packet: bytes = connection.raw._read_packet().get_all_data()
    except Exception as error:
        if error.args[:1] == (1236,) and not re.search(r"same server_(uu)?id", error.args[1]):
            raise lost_history(f"the server cannot send its binlog ({error.args[1]})") from None
        if error.args[:1] == (_UNKNOWN_COMMAND,):
            raise ConfigError(
                f"{address} is a pooler or a proxy that does not pass on the binlog. "
                "Give the address of the server itself.",
                option="url",
            ) from None
        with connection.explained():
            raise
    if packet[0]:
        raise TransientError("the server has ended the replication.")
    return packet


def offset_after(here: int, offset: int) -> int:
    """Where an event ends, by its header. That has 32 bits, which one large transaction can pass."""
    return here + (offset - here) % (1 << 32)
