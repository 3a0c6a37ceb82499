"""SQLite's DDL."""

from __future__ import annotations

import re
from collections.abc import Sequence

from seatunnel_connectors.jdbc.client import Connection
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

    def drop_column(self, connection: Connection, table: TableId, name: str) -> list[str]:
        drops = [f"DROP INDEX {self.sql.quote(index)}" for index, _ in self._indexes(connection, table, name)]
        return drops + super().drop_column(connection, table, name)

    def change_column(
        self, connection: Connection, table: TableId, found: StoredTable, column: StoredColumn
    ) -> list[str]:
        """SQLite has no statement for it, and drops no column while an index, view or trigger names it."""
        described = f"pragma_table_info({self.sql.literal(table.name)})"
        default = connection.value(
            f"SELECT dflt_value FROM {described} WHERE name = {self.sql.literal(column.name)}"
        )
        is_constant = default is not None and re.fullmatch(r"'.*'|[-+\d.]+", default)
        spare = StoredColumn(
            f"{INTERNAL_PREFIX}wider", column.native + (f" DEFAULT {default}" if is_constant else "")
        )
        standing = connection.rows(
            "SELECT type, name, sql FROM sqlite_master WHERE type IN ('view', 'trigger') ORDER BY type DESC"
        )
        return [
            *(f"DROP {kind} {self.sql.quote(name)}" for kind, name, _ in reversed(standing)),
            *self.add_column(table, spare),
            f"UPDATE {self.sql.quote_table(table)} SET {spare.name} = {self.sql.quote(column.name)}",
            *self.drop_column(connection, table, column.name),
            self.rename_column(table, spare.name, column.name),
            *(sql for _, sql in self._indexes(connection, table, column.name)),
            *(sql for _, _, sql in standing),
        ]

    def _indexes(self, connection: Connection, table: TableId, column: str) -> list[Sequence[str]]:
        """The name and the definition of each index that has a column."""
        return connection.rows(
            "SELECT name, sql FROM sqlite_master m WHERE type = 'index' AND sql IS NOT NULL "
            f"AND tbl_name = {self.sql.literal(table.name)} COLLATE NOCASE "
            f"AND {self.sql.literal(column)} IN (SELECT name FROM pragma_index_info(m.name))"
        )
