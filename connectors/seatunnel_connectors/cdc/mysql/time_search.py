"""Finds the place in the binlog for `startup.mode = timestamp`."""

from __future__ import annotations

import bisect
from collections.abc import Generator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import cache

from seatunnel_connectors.cdc.mysql import dump
from seatunnel_connectors.cdc.options import MySqlCdcOptions
from seatunnel_connectors.jdbc.dialects.mysql.client import MySqlClient
from seatunnel_core.api import ConfigError

_COMMIT_TIME = slice(dump.HEADER.size + 42, dump.HEADER.size + 49)
"""In MySQL's GTID events without a tag: microseconds, under a flag in the highest bit."""
_TAGGED_GTID = 42


def first_since(
    client: MySqlClient, options: MySqlCdcOptions, files: Sequence[str], milliseconds: int
) -> tuple[str, int] | None:
    """The file and the offset of the first transaction from this time on. None if there is none.

    Raises ConfigError if the files that had that time may have been purged.
    """

    @cache
    def created(file: str) -> int:
        with closing(_marks(client, options, file)) as marks:
            return next(marks)[1]

    # A file's time is in whole seconds, so one from the same second may have begun too late.
    earlier = bisect.bisect_left(files, milliseconds // 1000 * 1000, key=created)
    if created(files[0]) > milliseconds and int(files[0].rpartition(".")[2]) > 1:
        oldest = datetime.fromtimestamp(created(files[0]) // 1000, UTC)
        raise ConfigError(
            f"the binlog before {oldest:%Y-%m-%d %H:%M:%S} UTC has been purged. Give a later time, in "
            "milliseconds since 1970, or use startup.mode = initial.",
            option="startup.timestamp",
        )
    for file in files[max(earlier - 1, 0) :]:
        with closing(_marks(client, options, file)) as marks:
            next(marks)
            for offset, time in marks:
                if time >= milliseconds:
                    return file, offset
    return None


def _marks(
    client: MySqlClient, options: MySqlCdcOptions, file: str
) -> Generator[tuple[int, int], None, None]:
    """The offset and the time in milliseconds of a file's start, and then of each of its transactions."""
    with client.connect("follow") as connection:
        dump.request(connection, options, file, 4)
        here = 4
        has_begun = False
        while True:
            packet = dump.receive(connection, client.address)
            seconds, code, size, offset = dump.HEADER.unpack_from(packet)
            if code in dump.HEARTBEATS or code == dump.ROTATE:
                if has_begun:
                    return
                continue
            if not has_begun:
                has_begun = True
                yield here, 1000 * seconds
            elif code in (dump.MARIADB_GTID, _TAGGED_GTID):
                yield here, 1000 * seconds + 999  # in doubt a change is read
            elif code in dump.GTIDS:
                yield here, int.from_bytes(packet[_COMMIT_TIME], "little") % (1 << 55) // 1000
            here = dump.offset_after(here, offset) if offset else here + size
