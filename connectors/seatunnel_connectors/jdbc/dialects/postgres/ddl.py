"""PostgreSQL's DDL."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from seatunnel_connectors.jdbc.client import Connection, ensure
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.postgres.types import ENUM, PostgresTypes
from seatunnel_core.api import Column, TableId


class PostgresDdl(Ddl):
    """Creates schemas, enums, indexes and comments too, and turns a stage into a table by renaming it."""

    types: PostgresTypes

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        schema = self.sql.quote(table.schema or "")
        ensure(
            partial(connection.value, f"SELECT to_regnamespace({self.sql.literal(schema)}) IS NOT NULL"),
            partial(connection.execute, f"CREATE SCHEMA {schema}"),
        )
        for column in columns:
            if column.native_type and (labels := column.native_type[1].partition(ENUM)[2]):
                name = self.types.native_type(connection, column, table, 0).removesuffix("[]")
                ensure(
                    partial(self.types.has_type, connection, name),
                    partial(connection.execute, f"CREATE TYPE {name}{ENUM}{labels}"),
                )

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        return [*super().create_table(table, shape), *self._indexes_and_comments(table, shape)]

    def add_column(self, table: TableId, column: StoredColumn) -> list[str]:
        return [
            *super().add_column(table, column),
            *self._indexes_and_comments(table, StoredTable((column,))),
        ]

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        if stage.schema != table.schema:
            return []  # it would lack the default privileges of the table's schema
        alter = f"ALTER TABLE {self.sql.quote_table(table)}"
        # By way of other names, since a column of the table may be called c1.
        steps = [
            (staged_name(n), f"{INTERNAL_PREFIX}{n}", self.sql.quote(c.name))
            for n, c in enumerate(shape.columns)
        ]
        rules = [
            f"ALTER {self.sql.quote(column.name)} SET NOT NULL" for column in shape.columns if column.required
        ]
        rules += [f"ADD {self.key_sql(key)}" for key in shape.keys if key.kind != "INDEX_KEY"]
        return [
            f"ALTER TABLE {self.sql.quote_table(stage)} RENAME TO {self.sql.quote(table.name)}",
            f"{alter} DROP {SEQUENCE}, DROP {KIND}, SET LOGGED",
            *(f"{alter} RENAME {first} TO {between}" for first, between, _ in steps),
            *(f"{alter} RENAME {between} TO {last}" for _, between, last in steps),
            *([f"{alter} {', '.join(rules)}"] if rules else []),
            f"COMMENT ON TABLE {self.sql.quote_table(table)} IS NULL",
            *self._indexes_and_comments(table, shape),
        ]

    def _indexes_and_comments(self, table: TableId, shape: StoredTable) -> list[str]:
        name = self.sql.quote_table(table)
        comments = {
            f"COLUMN {name}.{self.sql.quote(column.name)}": column.comment for column in shape.columns
        }
        comments[f"TABLE {name}"] = shape.comment
        return [
            *(
                f"CREATE INDEX ON {name} ({self.sql.quote_all(k.columns)})"
                for k in shape.keys
                if k.kind == "INDEX_KEY"
            ),
            *(f"COMMENT ON {what} IS {self.sql.literal(text)}" for what, text in comments.items() if text),
        ]
