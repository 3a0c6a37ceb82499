"""The catalog, as SQLAlchemy's inspector shows it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import Catalog
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_connectors.jdbc.dialects.generic.connection import AlchemyConnection
from seatunnel_connectors.jdbc.dialects.generic.types import GenericTypes
from seatunnel_core.api import Column, ConfigError, Key, TableId

_SAMPLE_ROWS = 1000


class GenericCatalog(Catalog):
    """Asks the inspector about tables, and takes a query's types from a sample of its rows."""

    client: GenericClient
    types: GenericTypes

    def parse_path(self, path: str) -> TableId:
        if self.client.backend == "mssql" and "[" in path:  # a name in brackets may have dots
            *outer, name = (inner or plain for inner, plain in re.findall(r"\[([^\]]+)\]|([^.]+)", path))
            return TableId(name, *[None, None, *outer][-2:])
        return TableId.parse(path, schema_first=True)

    def locate(self, connection: Connection, table: TableId) -> TableId:
        client, dialect = self.client, self.client.engine.dialect
        schema = table.schema or client.schema_named_by(table) or dialect.default_schema_name
        located = TableId(table.name, None, schema and self.sql.own_name(schema))
        if not client.has_exact_names:
            return located
        ours = (client.address.database or "").partition("/")[0]
        if client.traits.database == "several" and (table.database or ours).lower() != ours.lower():
            raise ConfigError(f"table {table} is not in the url's database. Name that one in the url.")
        if not (dialect.requires_name_normalize and table.name) or self._exists(connection, located):
            return located
        # As in the database's own SQL, a name that needs no quotes stands for its capitals.
        capitals = replace(located, name=table.name.upper())
        return (
            capitals
            if self._exists(connection, capitals)
            else replace(located, name=self.sql.own_name(table.name))
        )

    def spellings(self, table: TableId) -> list[str]:
        names = super().spellings(table)
        return [*names, f"{self.client.address.database}.{table}"] if self.client.has_exact_names else names

    def _names(self, table: TableId) -> tuple[str, str | None]:
        """A table's name and its schema's, as the inspector takes them."""
        dialect = self.client.engine.dialect
        if not (self.client.has_exact_names and dialect.requires_name_normalize):
            return table.name, table.schema
        return dialect.normalize_name(table.name), table.schema and dialect.normalize_name(table.schema)

    def _exists(self, connection: Connection, table: TableId) -> bool:
        dialect = self.client.engine.dialect
        if len(table.name.encode()) > dialect.max_identifier_length:  # even asking may be an error
            return False
        with connection.explained():
            return bool(sa.inspect(connection.raw).has_table(*self._names(table)))

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        if not self._exists(connection, table):
            return None
        names = self._names(table)
        with connection.explained():
            catalog = sa.inspect(connection.raw)
            columns = tuple(
                StoredColumn(column["name"], self.types.spell(column["type"]), not column["nullable"])
                for column in catalog.get_columns(*names)
            )
            primary = catalog.get_pk_constraint(*names)["constrained_columns"]
            keys = [Key("primary_key", tuple(primary))] if primary else []
            with suppress(NotImplementedError):
                unique = catalog.get_unique_constraints(*names)
                keys += [Key(key["name"] or "", tuple(key["column_names"]), "UNIQUE_KEY") for key in unique]
        return StoredTable(columns, tuple(keys)).renamed(self.sql.own_name)

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        with connection.explained():
            names = sa.inspect(connection.raw).get_table_names(self._names(near)[1])
        return [replace(near, name=self.sql.own_name(name)) for name in names]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        if stored:
            return [Column(column.name, self.types.arrow_type(column.native)) for column in stored.columns]
        assert isinstance(connection, AlchemyConnection)
        with connection.explained():
            result = connection.run(
                self.sql.limited(f"SELECT * FROM {self.sql.subquery(query)}", _SAMPLE_ROWS)
            )
            names = list(map(self.sql.own_name, result.keys()))
            rows = list(result)
        return [Column(name, generic_types.type_of([row[n] for row in rows])) for n, name in enumerate(names)]
