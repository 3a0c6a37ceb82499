"""Reads through SQLAlchemy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.reading import Fetched, Reader
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.client import AlchemyConnection
from seatunnel_core.api import Column


class GenericReader(Reader):
    """Fetches row by row, and shares no snapshot."""

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        assert isinstance(connection, AlchemyConnection)
        names = self.sql.quote_all([column.name for column in columns])
        selected = f"SELECT {names} FROM {self.sql.subquery(query)}"
        with connection.explained(), closing(connection.run(selected, stream_results=True)) as result:
            size = 16
            while rows := result.fetchmany(size):
                arrays = list(map(generic_types.from_driver, zip(*rows, strict=True), columns))
                yield arrays
                size = values.next_size(len(rows), sum(array.nbytes for array in arrays), len(arrays))
