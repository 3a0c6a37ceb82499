"""Staging through SQLAlchemy."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, RefusalError, ensure
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.staging import SEQUENCE, Rename, Stage, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.dialects.base.table_staging import TableStaging
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_core.api import BadValueError, Column, TableId, Transaction
from seatunnel_core.kit.staging import StagingLostError

_ROOM_FOR_FULL_NAMES = 63
_SCOPE_LETTERS, _OWN_LETTERS = 7, 6


class GenericStaging(TableStaging):
    """Stages in the default schema. Each batch is read back, in case the database has changed a value."""

    client: GenericClient
    renames_tables = True

    def location_for(self, table: TableId) -> TableId:
        schema = self.client.engine.dialect.default_schema_name
        return TableId(table.name, None, schema and self.sql.own_name(schema))

    def name_for(self, transaction: Transaction, name: str) -> str:
        """Where names are short, it has 30 characters: digests of the scope and the name, and the token."""
        if self.client.engine.dialect.max_identifier_length >= _ROOM_FOR_FULL_NAMES:
            return super().name_for(transaction, name)
        return f"{_short_prefix(transaction)}{_digest(name, _OWN_LETTERS)}{transaction.token:x}"

    def leftovers(self, transaction: Transaction, names: Sequence[str]) -> set[str]:
        prefix = _short_prefix(transaction)
        tokens = {name: name[len(prefix) + _OWN_LETTERS :] for name in names if name.startswith(prefix)}
        short = {name for name, token in tokens.items() if int(token, 16) <= transaction.token}
        return short | super().leftovers(transaction, names)

    def hides(self, *, replaces: bool) -> bool:
        return replaces

    def reveal(self, connection: Connection, transaction: Transaction, renames: Sequence[Rename]) -> None:
        """No rename is standard, so each table is made again, empty, like the hidden one that has proved it.

        That stays, and so the commit loads the rows together with its marker. Until then it can be repeated.
        """
        for rename in renames:
            if not (shape := self.catalog.find_table(connection, rename.hidden)):
                raise StagingLostError(self.client.url, rename.hidden)
            find = partial(self.catalog.find_table, connection, rename.table)
            if rename.replaces and find():
                connection.execute(self.ddl.drop_table(rename.table))
            ensure(find, partial(connection.execute, *self.ddl.create_table(rename.table, shape)))

    def stage_shape(self, stage: Stage) -> StoredTable:
        return super().stage_shape(replace(stage, paged=True)).renamed(self.sql.own_name)

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        table = self.sql.quote_table(stage.id)
        sent = [column.to_pylist() for column in columns]
        insert = self.sql.with_parameters(
            [f"INSERT INTO {table} VALUES (", *[", "] * (len(columns) - 1), ")"]
        )
        connection.execute_many(insert, zip(*sent, strict=True))
        staged = [Column(staged_name(number), array.type) for number, array in enumerate(columns[2:])]
        names = ", ".join(self.sql.bound(column.name, column) for column in staged)
        kept = connection.rows(
            f"SELECT {names} FROM {table} WHERE {SEQUENCE} >= {sent[0][0]} ORDER BY {SEQUENCE}"
        )
        for column, found, given in zip(staged, zip(*kept, strict=True), sent[2:], strict=True):
            with suppress(BadValueError):
                back = self.types.decode(generic_types.from_driver(found, column), column).to_pylist()
                if all(a == b or (a != a and b != b) for a, b in zip(back, given, strict=True)):
                    continue
            raise RefusalError("the database would not give the value back unchanged")

    def refused_column(
        self, connection: Connection, stage: Stage, row: Sequence[pa.Array], refusal: RefusalError
    ) -> str | None:
        """Few databases name it, so each value is tried alone."""
        nulls = [pa.nulls(1, cell.type) for cell in row]
        for place in range(2, len(row)):
            connection.begin()
            try:
                self.copy_in(connection, stage, [*row[:2], *nulls[2:place], row[place], *nulls[place + 1 :]])
            except RefusalError:
                return staged_name(place - 2)
            finally:
                connection.rollback()
        return None


def _short_prefix(transaction: Transaction) -> str:
    return INTERNAL_PREFIX + _digest(transaction.scope, _SCOPE_LETTERS)


def _digest(text: str, letters: int) -> str:
    return base64.b32encode(hashlib.sha256(text.encode()).digest())[:letters].decode().lower()
