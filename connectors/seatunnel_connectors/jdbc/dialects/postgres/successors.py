"""Overwrites a PostgreSQL table by swapping in a successor, which leaves no dead rows.

A successor's rows are frozen, so every snapshot sees them all. Otherwise a transaction that began before the
swap would find the table empty, as it does after TRUNCATE.
"""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, RefusalError, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Part, Rename, Staging, staged_name
from seatunnel_connectors.jdbc.dialects.postgres import awaited, standing
from seatunnel_connectors.jdbc.dialects.postgres import copy as postgres_copy
from seatunnel_connectors.jdbc.dialects.postgres.ddl import PostgresDdl
from seatunnel_core.api import TableId

_LOCK_TRIES = 4
_LOCK_SECONDS = 0.25
"""New readers queue behind a wait for the lock. It ends before one would be taken for deadlocked."""


class Successors:
    """Makes successors, and swaps them in."""

    def __init__(self, staging: Staging, ddl: PostgresDdl) -> None:
        self._sql = staging.sql
        self._catalog = staging.catalog
        self._client = staging.client
        self._ddl = ddl

    def can_replace(self, connection: Connection, table: TableId) -> bool:
        """Whether all that stands on a table can be handed over."""
        return standing.can_be_handed_over(connection, self._oid(table))

    def create_stage(
        self, connection: Connection, stage: TableId, table: TableId, columns: Sequence[str]
    ) -> None:
        """Create a stage with a table's columns and none of its rules, in one transaction."""
        found = self._catalog.find_table(connection, table)
        others = [c.name for c in found.columns if c.name not in columns] if found else []
        if not found or any(re.fullmatch(rf"{SEQUENCE}|{KIND}|c\d+", name) for name in others):
            raise RefusalError("a column has one of a stage's names")
        alter = f"ALTER TABLE {self._sql.quote_table(stage)}"
        changes = [f"ALTER {self._sql.quote(c.name)} DROP NOT NULL" for c in found.columns if c.required]
        statements = [
            self._create_like(stage, table),
            *([f"{alter} {', '.join(changes)}"] if changes else []),
            self._ddl.rename_columns(stage, {name: staged_name(n) for n, name in enumerate(columns)}),
            f"{alter} ADD {SEQUENCE} bigint, ADD {KIND} smallint DEFAULT 0",
        ]
        connection.execute(";".join(statements))

    def build(self, connection: Connection, table: TableId, hidden: TableId, parts: Sequence[Part]) -> None:
        """Make a table's successor in the open transaction. A sole part that is ready is only renamed."""
        name = self._sql.quote_table(hidden)
        if len(parts) == 1 and parts[0].is_ready:
            [part] = parts
            connection.execute(
                f"ALTER TABLE {self._sql.quote_table(part.stage)} RENAME TO {self._sql.quote(hidden.name)};"
                f"ALTER TABLE {name} DROP {SEQUENCE}, DROP {KIND};"
                + self._ddl.rename_columns(hidden, {staged_name(n): c for n, c in enumerate(part.columns)})
            )
        else:
            connection.execute(self._create_like(hidden, table))
            for part in parts:
                self._copy(connection, part, hidden)
        for statement in standing.rules(connection, self._oid(table), self._oid(hidden)):
            connection.execute(statement)
        self._check_alike(connection, table, hidden)
        connection.execute(f"ANALYZE {name}")

    def _create_like(self, new: TableId, table: TableId) -> str:
        like = f"LIKE {self._sql.quote_table(table)} INCLUDING ALL EXCLUDING INDEXES EXCLUDING CONSTRAINTS"
        return f"CREATE TABLE {self._sql.quote_table(new)} ({like})"

    def _copy(self, connection: Connection, part: Part, hidden: TableId) -> None:
        """Take a stage's rows out and in again, since only COPY can freeze them."""
        staged = [staged_name(number) for number in range(len(part.columns))]
        natives = self._natives(connection, hidden, part.columns)
        if natives != self._natives(connection, part.stage, staged):
            raise RefusalError("the table's types have changed")  # and binary COPY would not notice
        query = f"SELECT {', '.join(staged)} FROM {self._sql.quote_table(part.stage)}"
        into = f"{self._sql.quote_table(hidden)} ({self._sql.quote_all(part.columns)})"
        with self._client.connect("read") as reader:
            reader.begin()
            for rows in reader.streamed(postgres_copy.copy_rows_out(reader.raw, query)):
                with connection.explained():
                    postgres_copy.copy_in(connection.raw, into, [rows], natives, freeze=True)

    def _natives(self, connection: Connection, table: TableId, names: Sequence[str]) -> list[str]:
        found = self._catalog.find_table(connection, table)
        types = {column.name: column.native for column in found.columns} if found else {}
        return [types.get(name, "") for name in names]

    def _check_alike(self, connection: Connection, table: TableId, hidden: TableId) -> None:
        old, new = (standing.definition(connection, self._oid(one)) for one in (table, hidden))
        if old != new:
            raise RefusalError("the table has changed since its successor was begun")

    def swap(self, connection: Connection, renames: Sequence[Rename]) -> None:
        """Swap in all the successors that were built, or else none, so that no lock outlasts a slow load."""
        built = self._catalog.find_tables(connection, [rename.hidden for rename in renames])
        if not (due := [rename for rename in renames if rename.hidden in built]):
            return
        for attempt in range(_LOCK_TRIES):
            if attempt:
                time.sleep(_LOCK_SECONDS)  # for the readers that have queued
            with suppress(LockTimeoutError):
                with suppress_refusal(), connection.savepoint():
                    self._swap_now(connection, due)
                return

    def _swap_now(self, connection: Connection, renames: Sequence[Rename]) -> None:
        locks = [one for rename in renames for one in standing.locks(connection, self._oid(rename.table))]
        usual = connection.value("SHOW lock_timeout")
        connection.execute(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s';{';'.join(locks)}")
        for rename in renames:
            self._take_place(connection, rename.table, rename.hidden)
        connection.execute(f"SET LOCAL lock_timeout = {self._sql.literal(usual)}")

    def _take_place(self, connection: Connection, table: TableId, hidden: TableId) -> None:
        quote, quote_table = self._sql.quote, self._sql.quote_table
        if not self.can_replace(connection, table):
            raise RefusalError("something new stands on the table")
        if awaited.is_awaited(connection, self._oid(table)):
            raise RefusalError("another job's snapshot is still to read the table")
        self._check_alike(connection, table, hidden)
        name = self._sql.literal(quote_table(table))
        before, after = standing.hand_over(connection, self._oid(table), self._oid(hidden), name)
        old, moved = replace(table, name=f"{hidden.name}_old"), replace(table, name=hidden.name)
        statements = [
            f"ALTER TABLE {quote_table(table)} RENAME TO {quote(old.name)}",
            f"ALTER TABLE {quote_table(hidden)} SET SCHEMA {quote(table.schema or '')}",
            f"ALTER TABLE {quote_table(moved)} RENAME TO {quote(table.name)}",
            *before,
            f"DROP TABLE {quote_table(old)}",
            *after,
        ]
        connection.execute(";".join(statements))

    def _oid(self, table: TableId) -> str:
        return f"{self._sql.literal(self._sql.quote_table(table))}::regclass"
