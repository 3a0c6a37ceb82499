"""Standard DDL."""

from __future__ import annotations

from dataclasses import replace

import sqlalchemy as sa

from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.generic.types import GenericTypes
from seatunnel_core.api import ConfigError, TableId


class GenericDdl(Ddl):
    """Creates tables and adds columns. It does not count on a rollback to undo either."""

    transactional_ddl = False
    alters_columns = False
    types: GenericTypes

    def column_sql(self, column: StoredColumn) -> str:
        self._check_length(column.name)
        native, collate, collation = column.native.partition(" COLLATE ")
        if native.upper() == "BIGINT":
            native = self.types.spell(sa.BigInteger())
        # Firebird takes a collation only after NOT NULL, and the others take it anywhere.
        return super().column_sql(replace(column, native=native)) + collate + collation

    def drop_table(self, table: TableId) -> str:
        """Not every database has IF EXISTS, so the table must be there."""
        return f"DROP TABLE {self.sql.quote_table(table)}"

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        self._check_length(table.name)
        primary = [name for key in shape.keys if key.kind == "PRIMARY_KEY" for name in key.columns]
        columns = tuple(replace(c, required=c.required or c.name in primary) for c in shape.columns)
        return super().create_table(table, replace(shape, columns=columns))

    def _check_length(self, name: str) -> None:
        """Only a connection tells the limit, so `Catalog.name_problem` cannot."""
        most = self.types.sql.client.engine.dialect.max_identifier_length
        if len(name) > most:
            raise ConfigError(
                f"the name {name!r} is longer than this database's {most} characters. Rename it."
            )
