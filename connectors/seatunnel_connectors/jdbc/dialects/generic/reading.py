"""Reads through SQLAlchemy."""

from __future__ import annotations

import datetime as dt
import hashlib
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched, Reader, Select
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.connection import AlchemyConnection
from seatunnel_core.api import Column


class GenericReader(Reader):
    """Fetches row by row, and shares no snapshot. No hash function is standard, so it hashes rows itself."""

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        return self._batches(connection, query, columns, lambda cells: _arrays(cells, columns))

    def fetch_fingerprints(
        self, connection: Connection, select: Select, columns: Sequence[Column], compared: Sequence[Column]
    ) -> Fetched:
        every = {column.name: column for column in (*columns, *compared)}
        numbers = [list(every).index(column.name) for column in compared]

        def convert(cells: Sequence[Sequence[Any]]) -> list[pa.Array]:
            rows = zip(*(cells[number] for number in numbers), strict=True)
            return [*_arrays(cells, columns), pa.array(map(_fingerprint, rows), pa.string())]

        return self._batches(connection, select("*"), list(every.values()), convert)

    def checksum(self, connection: Connection, select: Select, columns: Sequence[Column]) -> str:
        count = total = 0
        with closing(self.fetch_fingerprints(connection, select, [], columns)) as parts:
            for (part,) in parts:
                count += len(part)
                total += sum(int(fingerprint, 16) for fingerprint in part.to_pylist())
        return f"{count} {total}"

    def _batches(
        self,
        connection: Connection,
        query: str,
        columns: Sequence[Column],
        convert: Callable[[Sequence[Sequence[Any]]], list[pa.Array]],
    ) -> Generator[list[pa.Array], None, None]:
        assert isinstance(connection, AlchemyConnection)
        names = ", ".join(self.sql.bound(self.sql.quote(column.name), column) for column in columns)
        selected = f"SELECT {names} FROM {self.sql.subquery(query)}"
        with connection.explained(), closing(connection.run(selected, stream_results=True)) as result:
            size = 16
            while rows := result.fetchmany(size):
                arrays = convert(list(zip(*rows, strict=True)))
                yield arrays
                size = values.next_size(len(rows), sum(array.nbytes for array in arrays), len(columns))


def _arrays(cells: Sequence[Sequence[Any]], columns: Sequence[Column]) -> list[pa.Array]:
    return list(map(generic_types.from_driver, cells, columns))


def _fingerprint(row: Sequence[Any]) -> str:
    """It is stored, so it must not depend on the driver's classes or on the session's zone."""
    return hashlib.sha256(repr([_spelled(cell) for cell in row]).encode()).hexdigest()[:16]


def _spelled(cell: Any) -> str | None:
    if isinstance(cell, bytes | bytearray | memoryview):
        return cell.hex()
    if isinstance(cell, dt.datetime) and cell.tzinfo:
        return str(cell.astimezone(dt.UTC))
    return None if cell is None else str(cell)
