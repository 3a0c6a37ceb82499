"""SQLite's DDL."""

from __future__ import annotations

from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_core.api import TableId


class SqliteDdl(Ddl):
    """Adds indexes, and gives a column another type by copying it."""

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        return super().create_table(table, shape) + [
            f"CREATE INDEX IF NOT EXISTS {self.sql.quote(f'{table.name}_{key.name}')} "
            f"ON {self.sql.quote_table(table)} ({self.sql.quote_all(key.columns)})"
            for key in shape.keys
            if key.kind == "INDEX_KEY"
        ]

    def retype_column(self, table: TableId, column: StoredColumn) -> list[str]:
        """SQLite has no statement for it."""
        spare = StoredColumn(f"{INTERNAL_PREFIX}wider", column.native)
        return [
            *self.add_column(table, spare),
            f"UPDATE {self.sql.quote_table(table)} SET {spare.name} = {self.sql.quote(column.name)}",
            self.drop_column(table, column.name),
            self.rename_column(table, spare.name, column.name),
        ]
