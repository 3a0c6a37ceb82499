"""The part of a dialect that creates and alters tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_core.api import Column, Key, TableId


class Ddl:
    """Builds the statements that define tables.

    They are stored with a commit, and may run much later. Those whose method takes a connection depend on
    what else the database holds, and are built just before they run.
    """

    transactional_ddl: ClassVar[bool] = True
    """Whether a rollback undoes DDL. If not, the sink keeps DDL out of a load's transaction."""
    alters_columns: ClassVar[bool] = True
    """Whether we know its SQL for that, and for the other steps that only a change stream needs."""

    def __init__(self, sql: Sql, types: Types) -> None:
        self.sql = sql
        self.types = types

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        """Create the schema or the database of a table, and the types of its new columns, if missing."""

    def column_sql(self, column: StoredColumn) -> str:
        """A column's definition, as in CREATE TABLE."""
        return f"{self.sql.quote(column.name)} {column.native}{' NOT NULL' if column.required else ''}"

    def key_sql(self, key: Key) -> str:
        """A primary or unique key's definition, as in CREATE TABLE."""
        return (
            f"{'PRIMARY KEY' if key.kind == 'PRIMARY_KEY' else 'UNIQUE'} ({self.sql.quote_all(key.columns)})"
        )

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        """The statements that create a table. The default leaves out comments and plain indexes."""
        parts = [*map(self.column_sql, shape.columns)]
        parts += [self.key_sql(key) for key in shape.keys if key.kind != "INDEX_KEY"]
        return [f"CREATE TABLE {self.sql.quote_table(table)} ({', '.join(parts)})"]

    def drop_table(self, table: TableId) -> str:
        """The statement that drops a table, if it is there."""
        return f"DROP TABLE IF EXISTS {self.sql.quote_table(table)}"

    def add_column(self, table: TableId, column: StoredColumn) -> list[str]:
        """The statements that add a column."""
        return [f"ALTER TABLE {self.sql.quote_table(table)} ADD {self.column_sql(column)}"]

    def drop_column(self, connection: Connection, table: TableId, name: str) -> list[str]:
        """The statements that drop a column, and the indexes that have it."""
        return [f"ALTER TABLE {self.sql.quote_table(table)} DROP COLUMN {self.sql.quote(name)}"]

    def rename_column(self, table: TableId, old: str, new: str) -> str:
        """The statement that renames a column."""
        quote = self.sql.quote
        return f"ALTER TABLE {self.sql.quote_table(table)} RENAME COLUMN {quote(old)} TO {quote(new)}"

    def change_column(
        self, connection: Connection, table: TableId, found: StoredTable, column: StoredColumn
    ) -> list[str]:
        """The statements that make the column of this name like `column`: wider, or no longer NOT NULL."""
        old = found.column(column.name)
        alter = f"ALTER TABLE {self.sql.quote_table(table)} ALTER {self.sql.quote(column.name)}"
        statements = []
        if self.types.bare_type(old.native) != self.types.bare_type(column.native):
            statements.append(f"{alter} TYPE {column.native}")
        if old.required and not column.required:
            statements.append(f"{alter} DROP NOT NULL")
        return statements

    def labels_in(self, column: Column, values: pa.Array) -> tuple[list[str], list[str]]:
        """The labels that a column declares and those that it holds, if they belong to a named type."""
        return [], []

    def add_labels(self, connection: Connection, native: str, labels: Sequence[str]) -> list[str]:
        """The statements that give a type those of `labels_in` that it lacks. Each commits by itself."""
        return []

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        """Statements that turn a stage into a new table without copying it; none if that cannot be done."""
        return []
