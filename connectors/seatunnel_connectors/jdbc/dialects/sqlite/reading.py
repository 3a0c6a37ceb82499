"""Reads from SQLite."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched, Reader
from seatunnel_connectors.jdbc.dialects.sqlite import types as sqlite_types
from seatunnel_core.api import Column, TableId


class SqliteReader(Reader):
    """Fetches row by row. Readers share a moment by beginning together, with no commit in between."""

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        # Unqualified, the name of a column that has gone would be taken for a string.
        names = ", ".join(f"tmp.{self.sql.quote(column.name)}" for column in columns)
        with connection.explained(), closing(connection.raw.cursor()) as cursor:
            cursor.execute(f"SELECT {names} FROM {self.sql.subquery(query)}")
            size = 16
            while rows := cursor.fetchmany(size):
                arrays = list(map(sqlite_types.from_stored, zip(*rows, strict=True)))
                yield arrays
                size = values.next_size(len(rows), sum(array.nbytes for array in arrays), len(arrays))

    def share_snapshot(self, count: int, tables: Sequence[TableId]) -> list[Connection] | None:
        connections: list[Connection] = []
        with ExitStack() as on_failure, self.client.connect("read") as onlooker:
            version = onlooker.value("PRAGMA data_version")
            for _ in range(count):
                connection = on_failure.enter_context(self.client.connect("read"))
                connections.append(connection)
                connection.begin()
                connection.rows("SELECT 1 FROM sqlite_master LIMIT 1")  # the snapshot starts with a read
            if count > 1 and onlooker.value("PRAGMA data_version") != version:  # a commit came in between
                while len(connections) > 1:
                    connections.pop().close()
            on_failure.pop_all()
        return connections
