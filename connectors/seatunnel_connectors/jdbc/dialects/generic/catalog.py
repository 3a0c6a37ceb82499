"""The catalog, as SQLAlchemy's inspector shows it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import Catalog
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.client import AlchemyConnection, GenericClient
from seatunnel_connectors.jdbc.dialects.generic.types import GenericTypes
from seatunnel_core.api import Column, Key, TableId

_SAMPLE_ROWS = 1000


class GenericCatalog(Catalog):
    """Asks the inspector about tables, and takes a query's types from a sample of its rows."""

    client: GenericClient
    types: GenericTypes

    def parse_path(self, path: str) -> TableId:
        return TableId.parse(path, schema_first=True)

    def locate(self, connection: Connection, table: TableId) -> TableId:
        return TableId(table.name, None, table.schema or self.client.engine.dialect.default_schema_name)

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        with connection.explained():
            catalog = sa.inspect(connection.raw)
            if not catalog.has_table(table.name, table.schema):
                return None
            columns = tuple(
                StoredColumn(column["name"], self.types.spell(column["type"]), not column["nullable"])
                for column in catalog.get_columns(table.name, table.schema)
            )
            primary = catalog.get_pk_constraint(table.name, table.schema)["constrained_columns"]
            keys = [Key("primary_key", tuple(primary))] if primary else []
            with suppress(NotImplementedError):
                unique = catalog.get_unique_constraints(table.name, table.schema)
                keys += [Key(key["name"] or "", tuple(key["column_names"]), "UNIQUE_KEY") for key in unique]
        return StoredTable(columns, tuple(keys))

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        with connection.explained():
            return [
                replace(near, name=name) for name in sa.inspect(connection.raw).get_table_names(near.schema)
            ]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        if stored:
            return [Column(column.name, self.types.arrow_type(column.native)) for column in stored.columns]
        assert isinstance(connection, AlchemyConnection)
        with connection.explained():
            result = connection.run(
                self.sql.limited(f"SELECT * FROM {self.sql.subquery(query)}", _SAMPLE_ROWS)
            )
            names = list(result.keys())
            rows = list(result)
        return [Column(name, generic_types.type_of([row[n] for row in rows])) for n, name in enumerate(names)]
