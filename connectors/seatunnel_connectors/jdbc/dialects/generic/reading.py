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
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_connectors.jdbc.dialects.generic.connection import AlchemyConnection
from seatunnel_connectors.jdbc.dialects.generic.exact import BY_TYPE_CODE, Exact
from seatunnel_connectors.jdbc.dialects.generic.sql import has_seconds
from seatunnel_core.api import Column, ConfigError


class GenericReader(Reader):
    """Fetches row by row, and shares no snapshot. No hash function is standard, so it hashes rows itself."""

    client: GenericClient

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
        ways = self._ways_to_read(connection, query, columns)
        names = (way.selected.format(self.sql.quote(c.name)) for c, way in zip(columns, ways, strict=True))
        selected = f"SELECT {', '.join(names)} FROM {self.sql.subquery(query)}"
        with connection.explained(), closing(connection.run(selected, stream_results=True)) as result:
            size = 16
            while rows := result.fetchmany(size):
                cells = [way.restore(one) for way, one in zip(ways, zip(*rows, strict=True), strict=True)]
                self._refuse_cut_times(cells, columns)
                arrays = convert(cells)
                yield arrays
                size = values.next_size(len(rows), sum(array.nbytes for array in arrays), len(columns))

    def _ways_to_read(
        self, connection: AlchemyConnection, query: str, columns: Sequence[Column]
    ) -> list[Exact]:
        ways = [Exact(self.sql.bound("{}", column)) for column in columns]
        if by_code := BY_TYPE_CODE.get(self.client.backend):
            names = self.sql.quote_all([column.name for column in columns])
            codes = connection.type_codes(f"SELECT {names} FROM {self.sql.subquery(query)} WHERE 1 = 0")
            return [by_code(code) if way == Exact() else way for way, code in zip(ways, codes, strict=True)]
        return ways

    def _refuse_cut_times(self, cells: Sequence[Sequence[Any]], columns: Sequence[Column]) -> None:
        """In a column that was not known to hold times, as when its sample had only NULL."""
        for column, found in zip(columns, cells, strict=True) if self.client.traits.fine_times else ():
            if not has_seconds(column) and any(isinstance(cell, dt.datetime | dt.time) for cell in found):
                raise ConfigError(
                    f"the driver may cut the times in column {column.name!r} to six digits of a second. "
                    f"In a `query`, select CAST({column.name} AS VARCHAR(40))."
                )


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
