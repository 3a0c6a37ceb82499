"""The tables that a job's snapshot is still to read, for which no other job may swap in a successor.

The reader would have to start again. It tells of them by advisory locks, which hold nobody up.
"""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import TableId

_KEY = f"hashtext('{INTERNAL_PREFIX}awaited')"
_EVERY_TABLE = 0
_MOST_LOCKS = 50
"""By default the server has room for 64 for each connection."""


def announce(sql: Sql, connection: Connection, tables: Sequence[TableId]) -> None:
    """Tell of tables until the transaction ends. A view, very many or none at all stand for every table."""
    numbers = f"SELECT {_EVERY_TABLE}"
    if 0 < len(tables) <= _MOST_LOCKS:
        oids = ", ".join(f"to_regclass({sql.literal(sql.quote_table(table))})" for table in tables)
        numbers = f"""
            SELECT CASE relkind WHEN 'v' THEN {_EVERY_TABLE} ELSE oid::int END
            FROM pg_class WHERE oid IN ({oids})"""
    with suppress_refusal(), connection.savepoint():  # a name in a query may be no table's
        connection.rows(f"SELECT pg_advisory_xact_lock_shared({_KEY}, n) FROM ({numbers}) numbers(n)")


def is_awaited(connection: Connection, table: str) -> bool:
    """Whether a reader has told of the table, which is SQL of the type regclass."""
    return bool(
        connection.rows(f"""
            SELECT 1 FROM pg_locks
            WHERE (locktype, classid, objsubid) = ('advisory', {_KEY}::oid, 2)
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                AND objid IN ({_EVERY_TABLE}, {table}::oid)""")
    )
