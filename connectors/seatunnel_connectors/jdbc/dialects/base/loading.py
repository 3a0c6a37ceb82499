"""The part of a dialect that takes rows from a stage to its target."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.client import Client
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, StagedColumns
from seatunnel_connectors.jdbc.options import compatible_mode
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
    keeps_versions: bool = False
    """Whether it has `same_value`, `to_instant` and `to_microseconds`, which soft_delete and history need."""
    tick: int = 1
    """The fewest microseconds by which `to_instant` tells two instants apart."""
    most_updated_rows: ClassVar[float] = math.inf
    """For a stage with more, old rows are deleted and inserted again, if that loses nothing."""
    restore_checks: ClassVar[str | None] = None
    """Turns the foreign keys back on, should the statements from `together` have been cut short."""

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

    def last_rows(self, stage: str, identity: str, among: str, rows: str) -> str:
        """A query of each key's last row in a stage, which ends in its WHERE clause.

        `among` is a WHERE clause for the rows that count, or empty. `rows` is a condition on the result.
        """
        last = f"SELECT max({SEQUENCE}) FROM {stage} {among} GROUP BY {identity}"
        return f"SELECT * FROM {stage} WHERE {rows} AND {SEQUENCE} IN ({last})"

    def insert_missing(self, table: str, rows: str, layout: StagedColumns) -> str:
        """The statement that inserts the rows whose key the table lacks."""
        is_new = f"NOT EXISTS (SELECT 1 FROM {table} kept WHERE {self.same_key('kept', layout)})"
        return self.insert(table, rows, layout.all, is_new)

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        """The statements that insert or update by key. `rows` has one row for each key."""
        if compatible_mode(self.client.options) == "postgreslow":  # which has no ON CONFLICT
            return self.update_and_insert(table, rows, layout)
        update = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in layout.updated)
        return [
            f"{self.insert(table, rows, layout.all)} "
            f"ON CONFLICT ({', '.join(layout.keys)}) DO {update if layout.updated else 'NOTHING'}"
        ]

    def update_and_insert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        """Do as `upsert`, with no need for a unique index on exactly the key."""
        changes = {name: f"staged.{value}" for name, value in layout.updated.items()}
        updates = [self.update(table, rows, layout, changes)] if changes else []
        return [*updates, self.insert_missing(table, rows, layout)]

    def update(
        self,
        table: str,
        rows: str,
        layout: StagedColumns,
        changes: Mapping[str, str],
        condition: str = "1 = 1",
    ) -> str:
        """The statement that changes the table's rows, called `kept`, whose key is in `rows`."""
        settings = ", ".join(f"{name} = {value}" for name, value in changes.items())
        is_meant = f"{self.same_key('kept', layout)} AND {condition}"
        return f"UPDATE {table} AS kept SET {settings} FROM ({rows}) staged WHERE {is_meant}"

    def changed(self, table: str, rows: str, layout: StagedColumns) -> str:
        """Those of `rows` that the table does not have just so. It may give all of them."""
        if not self.keeps_versions:
            return rows
        is_same = f"{self.same_key('kept', layout)} AND {self.same_values('kept', 'staged', layout)}"
        return f"SELECT * FROM ({rows}) staged WHERE NOT EXISTS (SELECT 1 FROM {table} kept WHERE {is_same})"

    def together(self, statements: Sequence[str]) -> list[str]:
        """Statements that do as these do, and check no foreign key until all have run.

        No two of them change the same row. Afterwards the caller looks for `Constraint.breaches`.
        """
        return list(statements)

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        """The statement that deletes the table's rows whose key is in `rows`."""
        staged = f"SELECT {', '.join(layout.keys.values())} FROM ({rows}) staged"
        return f"DELETE FROM {table} WHERE ({', '.join(layout.keys)}) IN ({staged})"

    def delete_absent(self, table: str, stages: Mapping[str, StagedColumns]) -> str | None:
        """A statement that deletes the rows whose key no stage has, if a join needs no index here."""
        return None

    def make_changeable(self, stage: str) -> list[str]:
        """The statements that let a load write to a stage, if it cannot as it is. They run once."""
        return []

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

    def same_values(self, table: str, stage: str, layout: StagedColumns) -> str:
        """The condition, never NULL, on which two rows are alike in all but their keys."""
        tests = [
            self.same_value(f"{table}.{name}", f"{stage}.{value}", is_text=value in layout.text)
            for name, value in layout.others.items()
        ]
        # In groups, since SQLite takes no more than a thousand terms in a row.
        groups = (" AND ".join(tests[start : start + 100]) for start in range(0, len(tests), 100))
        return " AND ".join(f"({group})" for group in groups) or "1 = 1"

    def same_value(self, left: str, right: str, *, is_text: bool) -> str:
        """The condition on which two values are both NULL, or are equal whatever their collation ignores."""
        raise NotImplementedError

    def to_instant(self, microseconds: str) -> str:
        """A number of microseconds since 1970, as a column that was created for instants keeps it."""
        raise NotImplementedError

    def to_microseconds(self, instant: str) -> str:
        """The reverse of `to_instant`."""
        raise NotImplementedError

    def scrambled(self, value: str, native: str, length: int) -> str | None:
        """Text that is like a value, but that no other row has. None for a type that takes no such text."""
        return None

    def analyze(self, stage: str, columns: Sequence[str]) -> list[str]:
        """The statements that give the query planner the statistics of a stage's columns, if it needs any."""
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
