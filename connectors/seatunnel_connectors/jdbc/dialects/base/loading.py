"""The part of a dialect that takes rows from a stage to its target."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import ClassVar

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, StagedColumns
from seatunnel_core.api import TableId

ROWS = "/*rows*/"
"""Stands for a query, in a statement that its caller completes."""


class Loader:
    """Builds the statements of a load's transaction.

    In its methods `table` is a quoted name, and `rows` is a query of a stage, which they call `staged`.
    """

    idle_timeout_sql: ClassVar[str | None] = None
    """Makes the server end an open transaction that is left idle for a few seconds.

    With it, a load that was rehearsed stays open until the decision. Without it, the load is run twice.
    """
    check_deferred: ClassVar[str | None] = None
    """Checks deferred constraints at once, so that they refuse a load before the decision."""
    insert_option: ClassVar[str] = ""
    """Stands between an INSERT's columns and its query."""

    def __init__(self, client: Client, sql: Sql) -> None:
        self.client = client
        self.sql = sql

    def insert(self, table: str, rows: str, columns: Mapping[str, str], condition: str = "1 = 1") -> str:
        """The statement that inserts the rows that meet a condition, in their order.

        `columns` has the staged column for each of the table's.
        """
        return (
            f"INSERT INTO {table} ({', '.join(columns)}) {self.insert_option} "
            f"SELECT {', '.join(columns.values())} FROM ({rows}) staged WHERE {condition} ORDER BY {SEQUENCE}"
        )

    def append(self, table: str, rows: str, columns: Mapping[str, str]) -> str:
        """The statement that inserts all of `rows`, which is a plain range of one stage."""
        return self.insert(table, rows, columns)

    def insert_missing(self, table: str, rows: str, layout: StagedColumns) -> str:
        """The statement that inserts the rows whose key the table lacks."""
        is_new = f"NOT EXISTS (SELECT 1 FROM {table} kept WHERE {self.same_key('kept', layout)})"
        return self.insert(table, rows, layout.all, is_new)

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        """The statements that insert or update by key. `rows` has one row for each key."""
        update = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in layout.others)
        return [
            f"{self.insert(table, rows, layout.all)} "
            f"ON CONFLICT ({', '.join(layout.keys)}) DO {update if layout.others else 'NOTHING'}"
        ]

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        """The statement that deletes the table's rows whose key is in `rows`."""
        staged = f"SELECT {', '.join(layout.keys.values())} FROM ({rows}) staged"
        return f"DELETE FROM {table} WHERE ({', '.join(layout.keys)}) IN ({staged})"

    def update_from(self, stage: str, found: str, changes: Mapping[str, str]) -> str:
        """The statement that changes each row of a stage whose number is the `stage_row` of a row of the
        query `found`.
        """
        settings = ", ".join(f"{name} = {value}" for name, value in changes.items())
        return f"UPDATE {stage} SET {settings} FROM ({found}) found WHERE {SEQUENCE} = found.stage_row"

    def identity(self, layout: StagedColumns) -> str:
        """The expressions that group a stage's rows by key, whatever their collation ignores."""
        expressions = []
        for key in layout.keys.values():
            exact = self.sql.unfolded(key) if key in layout.text else None
            expressions.append(exact or key)
        return ", ".join(expressions)

    def same_key(self, table: str, layout: StagedColumns) -> str:
        """The condition on which a row of `table` has the key of a row of `staged`."""
        tests = []
        for name, key in layout.keys.items():
            tests.append(f"{table}.{name} = staged.{key}")  # this one can use the index
            if key in layout.text and (exact := self.sql.unfolded(f"{table}.{name}")):
                tests.append(f"{exact} = {self.sql.unfolded(f'staged.{key}')}")
        return " AND ".join(tests)

    def analyze(self, stage: str) -> list[str]:
        """The statements that give the query planner a stage's statistics, if it needs any."""
        return []

    def overwrite_lock(self, name: str) -> str | None:
        """A query that waits until no other load holds `name`, and then holds it to the end of this one.

        It gives a row if it succeeds.
        """
        return None

    def take_lock(self, connection: Connection, query: str) -> bool:
        """Run a query from `overwrite_lock`. False if another load has kept the lock."""
        return bool(connection.rows(query))

    def advance_sequences(
        self, connection: Connection, table: TableId, columns: Collection[str]
    ) -> dict[str, str]:
        """The statements that move a table's sequences, by column.

        Each moves its sequence past the greatest `loaded` of the query that the caller puts for ROWS.
        """
        return {}
