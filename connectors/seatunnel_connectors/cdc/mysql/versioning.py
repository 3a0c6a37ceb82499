"""MariaDB's tables WITH SYSTEM VERSIONING, of which the current rows are captured.

Their binlog also has the history: an update inserts the old row again, and a delete only ends its period.
"""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.cdc.capture import Rows
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import RowKind, TableId

KIND = "SYSTEM VERSIONED"
HIDDEN = ("row_start", "row_end")
"""The period's columns where the table declares none. Only the binlog shows them."""

_NO_END = ("2038-01-19 03:14:07.999999", "2106-02-07 06:28:15.999999", str(2**64 - 1))
"""Before version 11.5, since then, and where the period counts transactions."""


def find_end_column(sql: Sql, connection: Connection, table: TableId) -> str | None:
    """The column that has the end of each row's period. None if the table is not versioned."""
    named = f"table_schema = {sql.literal(table.database or '')} AND table_name = {sql.literal(table.name)}"
    if connection.value(f"SELECT table_type FROM information_schema.tables WHERE {named}") != KIND:
        return None
    declared = connection.value(
        "SELECT column_name FROM information_schema.columns "
        f"WHERE {named} AND generation_expression = 'ROW END'"
    )
    return str(declared or HIDDEN[1])


def current(rows: Rows, ends: pa.Array) -> Rows:
    """What the logged changes do to the current rows. `ends` has the end of each one's period."""
    is_current = pc.is_in(ends.cast(pa.string()), pa.array(_NO_END))
    is_kept = is_current.to_numpy(zero_copy_only=False)
    kinds = rows.kinds.copy()
    [befores] = (kinds == RowKind.UPDATE_BEFORE).nonzero()
    afters = befores + 1
    kinds[befores[~is_kept[afters]]] = RowKind.DELETE
    kinds[afters[~is_kept[befores]]] = RowKind.INSERT
    return Rows(kinds[is_kept], [column.filter(is_current) for column in rows.columns], is_kept=is_kept)
