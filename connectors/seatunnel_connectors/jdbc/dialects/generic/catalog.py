"""The catalog, as SQLAlchemy's inspector shows it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX, Catalog
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint, StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.generic import types as generic_types
from seatunnel_connectors.jdbc.dialects.generic.client import GenericClient
from seatunnel_connectors.jdbc.dialects.generic.connection import AlchemyConnection
from seatunnel_connectors.jdbc.dialects.generic.exact import BY_TYPE_CODE
from seatunnel_connectors.jdbc.dialects.generic.types import GenericTypes
from seatunnel_connectors.jdbc.options import JdbcSinkOptions, JdbcSourceOptions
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
            found = catalog.get_columns(*names)
            columns = tuple(
                StoredColumn(column["name"], self.types.spell(column["type"]), not column["nullable"])
                for column in found
            )
            primary = catalog.get_pk_constraint(*names)["constrained_columns"]
            keys = [Key("primary_key", tuple(primary))] if primary else []
            with suppress(NotImplementedError):
                unique = catalog.get_unique_constraints(*names)
                keys += [Key(key["name"] or "", tuple(key["column_names"]), "UNIQUE_KEY") for key in unique]
        referrers = self._referrers(connection, table)
        return StoredTable(
            columns,
            tuple(keys),
            referrers={child: cascades for child, cascades in referrers.items() if child != table},
            refers_to_itself=table in referrers,
            computed=frozenset(self.sql.own_name(one["name"]) for one in found if one.get("computed")),
        ).renamed(self.sql.own_name)

    def _referrers(self, connection: Connection, table: TableId) -> dict[TableId, bool]:
        """As `StoredTable.referrers`. The inspector would have to describe every table to find them."""
        client, dialect = self.client, self.client.engine.dialect
        is_target = isinstance(client.options, JdbcSinkOptions) and not table.name.startswith(INTERNAL_PREFIX)
        if not (is_target and client.traits.referrers):
            return {}
        respells = dialect.requires_name_normalize and not client.has_exact_names
        schema, name = (
            self.sql.literal(dialect.denormalize_name(part) if respells and part else part)
            for part in (table.schema or "", table.name)
        )
        referrers: dict[TableId, bool] = {}
        for *names, rule in connection.rows(client.traits.referrers.format(schema=schema, table=name)):
            schema, name = (dialect.normalize_name(part) if respells and part else part for part in names)
            child = TableId(name, None, schema)
            referrers[child] = referrers.get(child, False) or rule.startswith(("CASCADE", "SET"))
        return referrers

    def find_constraints(self, connection: Connection, table: TableId) -> list[Constraint]:
        """Its own foreign keys, by which it is loaded in turn with the tables that they refer to."""
        if not self.client.traits.referrers:
            return []
        with connection.explained():
            keys = sa.inspect(connection.raw).get_foreign_keys(*self._names(table))
        drop = f"ALTER TABLE {self.sql.quote_table(table)} DROP CONSTRAINT"
        constraints = []
        for key in keys:
            name, *columns = map(self.sql.own_name, [key["name"] or "", *key["constrained_columns"]])
            constraints.append(Constraint("foreign", tuple(columns), name, f"{drop} {self.sql.quote(name)}"))
        return constraints

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        with connection.explained():
            names = sa.inspect(connection.raw).get_table_names(self._names(near)[1])
        return [replace(near, name=self.sql.own_name(name)) for name in names]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        assert isinstance(connection, AlchemyConnection)
        every_row = f"SELECT * FROM {self.sql.subquery(query)}"
        if stored:
            columns = [Column(column.name, self._read_as(column.native)) for column in stored.columns]
            if self.client.backend != "firebird":
                return columns
            # Its inspector gives an array the type of its items.
            pairs = zip(columns, connection.type_codes(f"{every_row} WHERE 1 = 0"), strict=True)
            return [replace(column, type=self._type_by(code) or column.type) for column, code in pairs]
        with connection.explained():
            result = connection.run(self.sql.limited(every_row, _SAMPLE_ROWS))
            names = list(map(self.sql.own_name, result.keys()))
            known = [self._type_by(column[1]) for column in result.cursor.description]
            rows = list(result)
        return [
            Column(name, known[n] or generic_types.type_of([row[n] for row in rows]))
            for n, name in enumerate(names)
        ]

    @property
    def _reads_blobs_as_text(self) -> bool:
        options = self.client.options
        return isinstance(options, JdbcSourceOptions) and options.handle_blob_as_string

    def _read_as(self, native: str) -> pa.DataType:
        is_text = self._reads_blobs_as_text and native.startswith("BLOB")
        return pa.string() if is_text else self.types.arrow_type(native)

    def _type_by(self, code: Any) -> pa.DataType | None:
        """The type that a driver's code for a column calls for, if any."""
        if self._reads_blobs_as_text and getattr(code, "name", "") == "DB_TYPE_BLOB":  # Oracle's
            return pa.string()
        by_code = BY_TYPE_CODE.get(self.client.backend)
        return by_code(code).type if by_code else None
