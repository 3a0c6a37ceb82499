"""PostgreSQL's catalog."""

from __future__ import annotations

from collections.abc import Sequence

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX, Catalog
from seatunnel_connectors.jdbc.dialects.base.client import EVERY_TABLE
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint, StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.postgres import views
from seatunnel_connectors.jdbc.dialects.postgres.client import PostgresClient
from seatunnel_connectors.jdbc.dialects.postgres.types import ENUM
from seatunnel_core.api import Column, ConfigError, Key, TableId

_TABLES = """
    SELECT relname::text, current_database()::text, nspname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"""


class PostgresCatalog(Catalog):
    """Reads `pg_catalog`. A table's id has its database and its schema."""

    client: PostgresClient

    def parse_path(self, path: str) -> TableId:
        table = TableId.parse(path, schema_first=True)
        is_whole_database = table.name == EVERY_TABLE and table.schema == self.client.address.database
        return TableId(EVERY_TABLE, table.schema) if is_whole_database else table

    def locate(self, connection: Connection, table: TableId) -> TableId:
        visible = f"to_regclass({self.sql.literal(self.sql.quote(table.name))})" if table.name else "NULL"
        found = f"SELECT nspname FROM ({_TABLES} WHERE c.oid = {visible}) visible"
        database, schema = connection.rows(
            f"SELECT current_database(), coalesce(({found}), current_schema())"
        )[0]
        if table.database not in (None, database):
            raise ConfigError(
                f"the url is for the database {database!r}, not {table.database!r}. Make the two agree.",
                option="url",
            )
        return TableId(table.name, database, table.schema or schema or "public")

    def name_problem(self, name: str) -> str | None:
        return "PostgreSQL would cut it to 63 bytes" if len(name.encode()) > 63 else None

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        named = self._naming(table)
        found = connection.rows(f"""
            SELECT c.oid, obj_description(c.oid, 'pg_class'),
                EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
                relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
                relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7),
                relkind = 'p'
            FROM pg_class c
            JOIN pg_namespace n ON n.oid = relnamespace
            WHERE {named} AND relkind IN ('r', 'p', 'v', 'm', 'f')""")
        if not found:
            return None
        # The trigger type 7 is BEFORE INSERT FOR EACH ROW.
        oid, comment, refers_to_itself, has_children, may_route_rows, is_partitioned = found[0]
        columns = connection.rows(f"""
            SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                ELSE format_type(atttypid, atttypmod) END, attnotnull, col_description(attrelid, attnum),
                attgenerated <> '', attidentity = 'a'
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum""")
        keys = connection.rows(f"""
            SELECT relname, array(
                    SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k(number, ordinal)
                    JOIN pg_attribute ON attrelid = indrelid AND attnum = number
                    WHERE ordinal <= indnkeyatts ORDER BY ordinal),
                CASE WHEN indisprimary THEN 'PRIMARY_KEY'
                    WHEN indisunique THEN 'UNIQUE_KEY' ELSE 'INDEX_KEY' END
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
            WHERE indrelid = {oid} AND indisvalid AND amname = 'btree'
                AND indexprs IS NULL AND indpred IS NULL
            ORDER BY indisprimary DESC, c.oid""")
        # A foreign key to a partition, or to the table that this is a partition of, binds these rows too.
        referrers = connection.rows(f"""
            WITH RECURSIVE links AS (
                    SELECT inhrelid, inhparent FROM pg_inherits
                    JOIN pg_class p ON p.oid = inhparent AND relkind = 'p'),
                own(id) AS (SELECT {oid}::oid UNION SELECT inhrelid FROM links JOIN own ON id = inhparent),
                above(id) AS (SELECT {oid}::oid UNION SELECT inhparent FROM links JOIN above ON id = inhrelid)
            SELECT r.*, confdeltype IN ('c', 'n', 'd')
            FROM pg_constraint, LATERAL ({_TABLES} WHERE c.oid = conrelid) r
            WHERE confrelid IN (TABLE own UNION TABLE above) AND conrelid NOT IN (TABLE own)
                AND conparentid = 0 ORDER BY 4""")
        return StoredTable(
            tuple(StoredColumn(*row[:4]) for row in columns),
            tuple(Key(name, tuple(names), kind) for name, names, kind in keys),
            comment,
            {TableId(*row[:3]): row[3] for row in referrers},
            refers_to_itself=refers_to_itself,
            has_children=has_children,
            spares_children=has_children and not may_route_rows,
            is_partitioned=is_partitioned,
            computed=frozenset(row[0] for row in columns if row[4]),
            identities=frozenset(row[0] for row in columns if row[5]),
        )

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

    def _naming(self, table: TableId) -> str:
        """The condition that finds a table in `pg_class` and `pg_namespace`."""
        literal = self.sql.literal
        return f"nspname = {literal(table.schema or '')} AND relname::text = {literal(table.name)}"

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        own = "relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'"
        return [TableId(*row) for row in connection.rows(f"{_TABLES} WHERE {own}")]

    def list_internal(self, connection: Connection) -> list[TableId]:
        ours = f"relkind = 'r' AND starts_with(relname, '{INTERNAL_PREFIX}')"
        return [TableId(*row) for row in connection.rows(f"{_TABLES} WHERE {ours}")]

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
        listed = ", ".join(f"({n}, {kind}::oid, {modifier})" for n, (_, kind, modifier) in enumerate(fields))
        described = connection.rows(f"""
            WITH RECURSIVE f(ordinal, type, modifier) AS (VALUES {listed} UNION ALL
                SELECT ordinal, typbasetype, typtypmod FROM f
                JOIN pg_type t ON t.oid = type AND typtype = 'd')
            SELECT coalesce(format_type(t.oid, modifier), 'text'), (
                SELECT string_agg('''' || replace(enumlabel, '''', '''''') || '''', ', '
                    ORDER BY enumsortorder)
                FROM pg_enum WHERE enumtypid IN (t.oid, t.typelem))
            FROM f LEFT JOIN pg_type t ON t.oid = type WHERE typtype IS DISTINCT FROM 'd' ORDER BY ordinal""")
        return [
            Column(
                name,
                self.types.arrow_type(native),
                length=36 if native == "uuid" else self.types.length(native),
                native_type=(self.types.kind, f"{native}{ENUM}({labels})" if labels else native),
            )
            for (name, _, _), (native, labels) in zip(fields, described, strict=True)
        ]

    def identify(self, connection: Connection, table: TableId, markers: TableId) -> tuple[str, str] | None:
        def oid(of: TableId) -> str:
            literal = self.sql.literal
            return (
                "(SELECT c.oid::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                f"WHERE nspname = {literal(of.schema or '')} AND relname = {literal(of.name)})"
            )

        ids = connection.rows(f"SELECT {oid(table)}, {oid(markers)}")[0]
        return (ids[0], ids[1]) if all(ids) else None
