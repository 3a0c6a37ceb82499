"""Copies tables as they are at one offset in the log, by the Jdbc source's bulk path."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Position, Tracked
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.options import ReadOptions
from seatunnel_connectors.jdbc.source.decoding import decode_rows
from seatunnel_connectors.jdbc.source.ranges import key_ranges
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import BadRow, Batch, Table, TableId, TransientError


@dataclass
class Snapshot:
    """Some tables as of one log offset.

    It lives in its connections and cannot be resumed, so all of it goes into one epoch.
    """

    database: Database
    log_offset: int
    tables: list[Tracked]
    connections: list[Connection]

    def __post_init__(self) -> None:
        dialect = self.database.dialect
        self._parts = deque[tuple[Table, str]]()
        for tracked in self.tables:
            query = (
                f"SELECT {dialect.sql.quote_all(tracked.table.names)} FROM {self.database.source_of(tracked)}"
            )
            read = Read(tracked.table, ReadOptions.model_construct(), query)
            ranges: list[list[str]] = [[]]
            if len(self.connections) > 1:
                ranges = key_ranges(dialect, self.connections[0], read, [], self.database.options.split_size)
            self._parts += [(tracked.table, read.select(dialect, "*", *where)) for where in ranges]

    @classmethod
    def take(cls, database: Database, position: Position, tables: Sequence[TableId], readers: int) -> Self:
        """Have the server log the tables' changes, and open a snapshot with a connection for each reader."""
        database.set_up(position)
        with ExitStack() as stack:
            log_offset, connections = database.open_snapshot(tables, readers, stack)
            described = []
            for table in tables:
                if not (tracked := database.describe(connections[0], table)):
                    raise TransientError(f"table {table} was dropped as its snapshot began.")
                described.append(replace(tracked, since=log_offset, loaded=True))
            snapshot = cls(database, log_offset, described, connections)
            stack.pop_all()
            return snapshot

    def begin(self, position: Position) -> None:
        """Has a new capture start at this snapshot, or at the earlier offset that `startup.mode` asks for."""
        position.described_at = self.log_offset
        position.at = self.database.start() or self.log_offset
        self.tables = [replace(tracked, since=position.at) for tracked in self.tables]

    def read(self, reader: int) -> Generator[Batch | BadRow, None, None]:
        """One reader's rows. It takes parts of tables for as long as the other readers leave any."""
        dialect = self.database.dialect
        with self.connections[reader] as connection:
            while part := self._next_part():
                table = part[0]
                done = 0
                with closing(dialect.reader.fetch(connection, part[1], table.columns)) as fetched:
                    for arrays in fetched:
                        by_name = dict(zip(table.names, arrays, strict=True))
                        yield from decode_rows(
                            dialect, table, by_name, partial(_origin, done), text=self.database.native_text
                        )
                        done += len(arrays[0])

    def _next_part(self) -> tuple[Table, str] | None:
        with suppress(IndexError):
            return self._parts.popleft()
        return None

    def close(self) -> None:
        """Close its connections."""
        for connection in self.connections:
            connection.close()


def _origin(done: int, row: int) -> str:
    return f"row {done + row + 1} of a split of the snapshot"
