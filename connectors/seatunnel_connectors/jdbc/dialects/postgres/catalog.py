"""PostgreSQL's catalog."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX, Catalog
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint, StoredTable
from seatunnel_connectors.jdbc.dialects.postgres import descriptions, views
from seatunnel_connectors.jdbc.dialects.postgres.client import PostgresClient
from seatunnel_connectors.jdbc.dialects.postgres.descriptions import TABLES
from seatunnel_connectors.jdbc.dialects.postgres.standing import first_oid
from seatunnel_connectors.jdbc.dialects.postgres.types import ENUM
from seatunnel_core.api import Column, ConfigError, TableId

_FIRST_USER_OID = 16384


class PostgresCatalog(Catalog):
    """Reads `pg_catalog`. A table's id has its database and its schema."""

    client: PostgresClient
    _database: str | None = None
    """The server's name for it, once that is known. Behind a pooler the url may have another."""
    _only_schema: str | None = None
    """The schema of every bare name, if the search path has no other."""

    @cached_property
    def _built_in(self) -> dict[tuple[int, int], Sequence[Any]]:
        """By id and modifier, the types that were described and that nobody can change."""
        return {}

    def parse_path(self, path: str) -> TableId:
        table = TableId.parse(path, schema_first=True)
        is_whole_database = table.name == EVERY_TABLE and table.schema == self.client.address.database
        return TableId(EVERY_TABLE, table.schema) if is_whole_database else table

    def locate(self, connection: Connection, table: TableId) -> TableId:
        schema = table.schema or (None if table.name.startswith("pg_") else self._only_schema)
        if schema and self._database and table.database in (None, self._database):
            return TableId(table.name, self._database, schema)
        visible = f"to_regclass({self.sql.literal(self.sql.quote(table.name))})" if table.name else "NULL"
        found = f"SELECT nspname FROM ({TABLES} WHERE c.oid = {visible}) visible"
        database, schema, path = connection.rows(
            f"SELECT current_database(), coalesce(({found}), current_schema()), "
            "current_schemas(false)::text[]"
        )[0]
        self._database = database
        self._only_schema = path[0] if len(path) == 1 else None
        if table.database not in (None, database):
            raise ConfigError(
                f"the url is for the database {database!r}, not {table.database!r}. Make the two agree.",
                option="url",
            )
        return TableId(table.name, database, table.schema or schema or "public")

    def name_problem(self, name: str) -> str | None:
        return "PostgreSQL would cut it to 63 bytes" if len(name.encode()) > 63 else None

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        return self.find_tables(connection, [table]).get(table)

    def find_tables(self, connection: Connection, tables: Collection[TableId]) -> dict[TableId, StoredTable]:
        return descriptions.describe(self.sql, connection, list(tables))

    def find_constraints(self, connection: Connection, table: TableId) -> list[Constraint]:
        own = f"{self.sql.literal(self.sql.quote_table(table))}::regclass"
        drop = "format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)"
        # An index on an expression, or on some rows, depends on the columns that those name.
        rows = connection.rows(f"""
            WITH found(kind, numbers, name, remedy) AS (
                SELECT 'unique', indkey::int2[] || array(
                        SELECT refobjsubid::int2 FROM pg_depend
                        WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid)),
                    relname, coalesce(
                        (SELECT {drop} FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'f'),
                        'DROP INDEX ' || indexrelid::regclass)
                FROM pg_index JOIN pg_class c ON c.oid = indexrelid
                WHERE indrelid = {own} AND (indisunique OR indisexclusion)
                UNION ALL
                SELECT CASE contype WHEN 'f' THEN 'foreign' ELSE 'check' END, conkey, conname, {drop}
                FROM pg_constraint WHERE conrelid = {own} AND contype IN ('f', 'c')
                UNION ALL
                SELECT 'referred', confkey, conname, {drop} FROM pg_constraint WHERE confrelid = {own})
            SELECT kind, array(
                    SELECT attname::text FROM pg_attribute
                    WHERE attrelid = {own} AND attnum = ANY (numbers) ORDER BY attnum), name::text, remedy
            FROM found""")
        return [Constraint(kind, tuple(names), f'"{name}"', remedy) for kind, names, name, remedy in rows]

    def views_using(self, connection: Connection, table: TableId, column: str) -> list[str]:
        return [view.name for view in views.built_on(self.sql, connection, table, column)]

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        own = "relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'"
        return [TableId(*row) for row in connection.rows(f"{TABLES} WHERE {own}")]

    def list_internal(self, connection: Connection) -> list[TableId]:
        ours = f"relkind = 'r' AND starts_with(relname, '{INTERNAL_PREFIX}')"
        return [TableId(*row) for row in connection.rows(f"{TABLES} WHERE {ours}")]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        with connection.explained():
            result = connection.raw.execute(f"SELECT * FROM {self.sql.subquery(query)} LIMIT 0").pgresult
        if not result.nfields:
            raise ConfigError("the result has no columns. Select some.", option="query")
        fields = [(result.fname(n).decode(), result.ftype(n), result.fmod(n)) for n in range(result.nfields)]
        return self.describe_fields(connection, fields)

    def describe_fields(self, connection: Connection, fields: Sequence[tuple[str, int, int]]) -> list[Column]:
        """Columns from their names, type ids and type modifiers.

        A domain is its base type, and a dropped type is text.
        """
        asked = list({field[1:] for field in fields} - self._built_in.keys())
        found = dict(zip(asked, self._describe_types(connection, asked), strict=True))
        self._built_in.update((key, one) for key, one in found.items() if key[0] < _FIRST_USER_OID)
        described = [found.get(field[1:]) or self._built_in[field[1:]] for field in fields]
        return [
            Column(
                name,
                self.types.arrow_type(native),
                length=36 if native == "uuid" else self.types.length(native),
                native_type=(self.types.kind, f"{native}{ENUM}({labels})" if labels else native),
            )
            for (name, _, _), (native, labels) in zip(fields, described, strict=True)
        ]

    def _describe_types(
        self, connection: Connection, types: Sequence[tuple[int, int]]
    ) -> list[Sequence[Any]]:
        """The name of each type, and its labels if it is an enum."""
        if not types:
            return []
        listed = ", ".join(f"({n}, {kind}::oid, {modifier})" for n, (kind, modifier) in enumerate(types))
        return connection.rows(f"""
            WITH RECURSIVE f(ordinal, type, modifier) AS (VALUES {listed} UNION ALL
                SELECT ordinal, typbasetype, typtypmod FROM f
                JOIN pg_type t ON t.oid = type AND typtype = 'd')
            SELECT coalesce(format_type(t.oid, modifier), 'text'), (
                SELECT string_agg('''' || replace(enumlabel, '''', '''''') || '''', ', '
                    ORDER BY enumsortorder)
                FROM pg_enum WHERE enumtypid IN (t.oid, t.typelem))
            FROM f LEFT JOIN pg_type t ON t.oid = type WHERE typtype IS DISTINCT FROM 'd' ORDER BY ordinal""")

    def identify(self, connection: Connection, table: TableId, markers: TableId) -> tuple[str, str] | None:
        def oid(of: TableId) -> str:
            literal = self.sql.literal
            return (
                f"(SELECT {first_oid('c')} FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                f"WHERE nspname = {literal(of.schema or '')} AND relname = {literal(of.name)})"
            )

        ids = connection.rows(f"SELECT {oid(table)}, {oid(markers)}")[0]
        return (ids[0], ids[1]) if all(ids) else None
