"""MariaDB's tables WITH SYSTEM VERSIONING, of which the current rows are captured.

Their binlog also has the history: an update inserts the old row again, and a delete only ends its period.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_core.api import RowKind, TableId

KIND = "SYSTEM VERSIONED"
HIDDEN = ("row_start", "row_end")
"""The period's columns where the table declares none. Only the binlog shows them."""

_NO_END = ("2038-01-19 03:14:07.999999", "2106-02-07 06:28:15.999999", 2**64 - 1)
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


def current(images: Sequence[list[Any]], end: int) -> list[list[Any]]:
    """What one logged change does to the current rows. Each image is its kind, and has its end at `end`."""
    kept = [image for image in images if image[end] in _NO_END]
    if len(kept) == 1 and len(images) == 2:
        kept[0][0] = int(RowKind.DELETE if kept[0] is images[0] else RowKind.INSERT)
    return kept
