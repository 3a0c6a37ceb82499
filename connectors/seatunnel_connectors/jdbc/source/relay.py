"""Rows that go from one database to another as the server's own bytes, and are never parsed.

A server takes any bytes of the right length for a value. So both ends check that the types are still equal.
"""

from __future__ import annotations

from contextlib import closing
from functools import partial

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_core.api import SplitRows, Table, TransientError
from seatunnel_core.kit import RawBatch


def can_read(dialect: Dialect, connection: Connection, query: str, table: Table) -> bool:
    """Whether a query's columns still have the names and the native types that the sink has accepted."""
    if not dialect.reader.can_relay(connection):
        return False
    found = dialect.catalog.describe_query(connection, query, None)
    return [(c.name, c.native_type) for c in found] == [(c.name, c.native_type) for c in table.columns]


def read(dialect: Dialect, connection: Connection, query: str, table: Table) -> SplitRows:
    """Stream a query's rows unparsed. Call `can_read` first, on the same connection."""
    with closing(dialect.reader.fetch_whole_rows(connection, query)) as fetched:
        for rows in fetched:
            yield [RawBatch(table, rows, partial(dialect.reader.read_raw_key, table))], None
    # The first check has locked the table, but a renamed schema gives its name to another with no lock.
    if not can_read(dialect, connection, query, table):
        raise TransientError(f"the columns of table {table.id} changed while it was read.")
