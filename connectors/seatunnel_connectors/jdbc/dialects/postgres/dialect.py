"""PostgreSQL, through psycopg."""

from __future__ import annotations

import re
from collections.abc import Collection, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.client import Connection, ensure
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    EVERY_TABLE,
    INTERNAL_PREFIX,
    Fetched,
    Purpose,
    StoredColumn,
    StoredTable,
)
from seatunnel_connectors.jdbc.dialects.base.server import ServerDialect
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Stage, staged_name
from seatunnel_connectors.jdbc.dialects.postgres import client as postgres_session
from seatunnel_connectors.jdbc.dialects.postgres import copy as postgres_copy
from seatunnel_connectors.jdbc.dialects.postgres import loading as postgres_sequences
from seatunnel_connectors.jdbc.dialects.postgres import reading as postgres_snapshots
from seatunnel_connectors.jdbc.dialects.postgres import staging as postgres_publications
from seatunnel_connectors.jdbc.dialects.postgres import types as postgres_types
from seatunnel_connectors.jdbc.dialects.postgres.types import ENUM
from seatunnel_core.api import Column, ConfigError, Dataset, Key, SeaTunnelError, TableId, TransientError

_TABLES = """
    SELECT relname::text, current_database()::text, nspname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"""


class PostgresDialect(ServerDialect):
    kind = postgres_types.KIND
    sqlglot_name = icon = "postgres"
    default_port = 5432
    hold = "SET LOCAL idle_in_transaction_session_timeout = '5s'"
    check_deferred = "SET CONSTRAINTS ALL IMMEDIATE"
    analyze = "ANALYZE"
    insert_option = "OVERRIDING SYSTEM VALUE"

    def dataset(self, table: TableId) -> Dataset:
        default = self.address.parameters.get("currentschema", "public").partition(",")[0]
        schema = table.schema or (None if table.name == EVERY_TABLE else default)
        return self.dataset_at(self.address.database, schema, table.name)

    def parse_path(self, path: str) -> TableId:
        table = TableId.parse(path, schema_first=True)
        is_whole_database = table.name == EVERY_TABLE and table.schema == self.address.database
        return TableId(EVERY_TABLE, table.schema) if is_whole_database else table

    def locate(self, connection: Connection, table: TableId) -> TableId:
        visible = f"to_regclass({self.literal(self.quote(table.name))})" if table.name else "NULL"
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

    def connect(self, purpose: Purpose) -> Connection:
        self.check_filled()
        return postgres_session.connect(self.address, self.options.timeout, purpose)

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        named = f"nspname = {self.literal(table.schema or '')} AND relname::text = {self.literal(table.name)}"
        found = connection.rows(f"""
            SELECT c.oid, obj_description(c.oid, 'pg_class'),
                EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
                relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
                relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7)
            FROM pg_class c
            JOIN pg_namespace n ON n.oid = relnamespace
            WHERE {named} AND relkind IN ('r', 'p', 'v', 'm', 'f')""")
        if not found:
            return None
        # The trigger type 7 is BEFORE INSERT FOR EACH ROW.
        oid, comment, refers_to_itself, has_children, may_route_rows = found[0]
        columns = connection.rows(f"""
            SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                ELSE format_type(atttypid, atttypmod) END, attnotnull, col_description(attrelid, attnum)
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum""")
        keys = connection.rows(f"""
            SELECT relname, array(
                    SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k(number, place)
                    JOIN pg_attribute ON attrelid = indrelid AND attnum = number
                    WHERE place <= indnkeyatts ORDER BY place),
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
            tuple(StoredColumn(*row) for row in columns),
            tuple(Key(name, tuple(names), kind) for name, names, kind in keys),
            comment,
            {TableId(*row[:3]): row[3] for row in referrers},
            refers_to_itself=refers_to_itself,
            has_children=has_children,
            spares_children=has_children and not may_route_rows,
        )

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        own = "relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'"
        return [TableId(*row) for row in connection.rows(f"{_TABLES} WHERE {own}")]

    def list_internal(self, connection: Connection) -> list[TableId]:
        ours = f"relkind = 'r' AND starts_with(relname, '{INTERNAL_PREFIX}')"
        return [TableId(*row) for row in connection.rows(f"{_TABLES} WHERE {ours}")]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        with connection.explained():
            result = connection.raw.execute(f"SELECT * FROM {self.subquery(query)} LIMIT 0").pgresult
        if not result.nfields:
            raise ConfigError("the result has no columns. Select some.", option="query")
        fields = [(result.fname(n).decode(), result.ftype(n), result.fmod(n)) for n in range(result.nfields)]
        return self.describe_fields(connection, fields)

    def describe_fields(self, connection: Connection, fields: Sequence[tuple[str, int, int]]) -> list[Column]:
        """From names, type ids and type modifiers. A domain is its base type, and a dropped type is text."""
        listed = ", ".join(f"({n}, {kind}::oid, {modifier})" for n, (_, kind, modifier) in enumerate(fields))
        described = connection.rows(f"""
            WITH RECURSIVE f(place, type, modifier) AS (VALUES {listed} UNION ALL
                SELECT place, typbasetype, typtypmod FROM f JOIN pg_type t ON t.oid = type AND typtype = 'd')
            SELECT coalesce(format_type(t.oid, modifier), 'text'), (
                SELECT string_agg('''' || replace(enumlabel, '''', '''''') || '''', ', '
                    ORDER BY enumsortorder)
                FROM pg_enum WHERE enumtypid IN (t.oid, t.typelem))
            FROM f LEFT JOIN pg_type t ON t.oid = type WHERE typtype IS DISTINCT FROM 'd' ORDER BY place""")
        return [
            Column(
                name,
                self.arrow_type(native),
                length=36 if native == "uuid" else self.length(native),
                native_type=(self.kind, f"{native}{ENUM}({labels})" if labels else native),
            )
            for (name, _, _), (native, labels) in zip(fields, described, strict=True)
        ]

    def export_snapshot(self, connection: Connection) -> str | None:
        return str(connection.value("SELECT pg_export_snapshot()"))

    def join_snapshot(self, connection: Connection, snapshot: str) -> bool:
        try:
            connection.execute(f"SET TRANSACTION SNAPSHOT {self.literal(snapshot)}")
        except TransientError:
            raise
        except SeaTunnelError:
            connection.rollback()
            connection.begin()
            return False
        return True

    def check_snapshot(self, connection: Connection) -> None:
        postgres_snapshots.check_not_replaced(connection)

    def find_hidden_rows(self, connection: Connection, queries: Sequence[str]) -> list[str]:
        if not connection.rows("SELECT 1 FROM pg_class WHERE relrowsecurity LIMIT 1"):
            return []
        trials = (f"SELECT FROM {self.subquery(query)} LIMIT 0" for query in queries)
        found = (postgres_snapshots.find_row_security(connection, trial) for trial in trials)
        return list(dict.fromkeys(filter(None, found)))

    def special_values(self, column: Column) -> str | None:
        return postgres_types.special_values(self.quote(column.name), column.type)

    def bound(self, expression: str, column: Column) -> str:
        return f"({expression})::text"

    def bound_literal(self, value: Any, column: Column) -> str:
        return self.literal(str(value))

    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        row = f"ROW({', '.join(f'{of}.{self.quote(column.name)}' for column in columns)})::text"
        return f"left(encode(sha256(convert_to({row}, 'UTF8')), 'hex'), 16)"

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        selected, types = zip(*(postgres_types.selected(self.quote(c.name), c) for c in columns), strict=True)
        statement = f"SELECT {', '.join(selected)} FROM {self.subquery(query)}"
        return connection.streamed(postgres_copy.copy_out(connection.raw, statement, types))

    def decode(self, array: pa.Array, column: Column) -> pa.Array:
        return postgres_types.decode(array, column)

    raw_encoding = "postgresql binary copy"

    def relays(self, native: str) -> bool:
        return postgres_types.has_lasting_bytes(native)

    def fetch_whole_rows(self, connection: Connection, query: str) -> Generator[pa.Array, None, None]:
        statement = f"SELECT * FROM {self.subquery(query)}"
        return connection.streamed(postgres_copy.copy_rows_out(connection.raw, statement))

    def arrow_type(self, native: str) -> pa.DataType:
        return postgres_types.arrow_type(native)

    def respell_type(self, connection: Connection, native: str) -> str:
        with connection.explained():
            result = connection.raw.execute(f"SELECT NULL::{native}").pgresult
        return str(connection.value(f"SELECT format_type({result.ftype(0)}, {result.fmod(0)})"))

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        if column.native_type and column.native_type[0] == self.kind:
            native, is_enum, _ = column.native_type[1].partition(ENUM)
            exists = self._has_type(connection, native)
            if is_enum and (not exists or self._has_type(connection, self._beside(table, native))):
                return self._beside(table, native)
            if exists and native not in ("record", "record[]", "void"):
                return native
        return postgres_types.native_type(column.type, column.length)

    def _has_type(self, connection: Connection, native: str) -> bool:
        return bool(connection.value(f"SELECT to_regtype({self.literal(native)}) IS NOT NULL"))

    def _beside(self, table: TableId, native: str) -> str:
        """The type's name, in the table's schema."""
        return f"{self.quote(table.schema or '')}.{self.bare_type(native)}"

    def bare_type(self, native: str) -> str:
        return re.sub(r'^("([^"]|"")+"|[^."]+)\.', "", native)

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        schema = self.quote(table.schema or "")
        ensure(
            partial(connection.value, f"SELECT to_regnamespace({self.literal(schema)}) IS NOT NULL"),
            partial(connection.execute, f"CREATE SCHEMA {schema}"),
        )
        for column in columns:
            if column.native_type and (labels := column.native_type[1].partition(ENUM)[2]):
                name = self.native_type(connection, column, table, 0).removesuffix("[]")
                ensure(
                    partial(self._has_type, connection, name),
                    partial(connection.execute, f"CREATE TYPE {name}{ENUM}{labels}"),
                )

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        return postgres_types.to_storable(array, column, native)

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        names = [SEQUENCE, KIND, *map(staged_name, range(len(stage.native_types)))]
        arrays, native_types = list(columns), ["bigint", "smallint", *stage.native_types]
        if not pc.max(arrays[1]).as_py():  # all are inserts, which is the default
            del names[1], arrays[1], native_types[1]
        with connection.explained():
            into = f"{self.quote_table(stage.id)} ({', '.join(names)})"
            postgres_copy.copy_in(connection.raw, into, arrays, native_types)

    def flush(self, connection: Connection, stage: Stage) -> None:
        # A commit that writes something, and waits, puts all earlier ones on disk too.
        connection.begin()
        connection.execute("SET LOCAL synchronous_commit = on")
        connection.execute(f"COMMENT ON TABLE {self.quote_table(stage.id)} IS 'Rows waiting for a commit'")
        connection.commit()

    def location_for(self, table: TableId) -> TableId:
        return replace(table, schema=self.staging_schema or table.schema)

    def create_stage(self, connection: Connection, stage: Stage) -> None:
        create, *rest = self.create_table(stage.id, self.stage_shape(stage))
        if postgres_publications.covering(connection, self.literal(stage.id.schema or "")):
            create = create.replace("CREATE TABLE", "CREATE UNLOGGED TABLE", 1)  # which is never published
        for statement in (create, *rest):
            connection.execute(statement)

    def check_staging(self, connection: Connection, markers: TableId, create: str) -> None:
        postgres_publications.check_markers(connection, self.literal(markers.schema or ""), create)

    def identify(self, connection: Connection, table: TableId, markers: TableId) -> tuple[str, str] | None:
        def oid(of: TableId) -> str:
            return (
                "(SELECT c.oid::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                f"WHERE nspname = {self.literal(of.schema or '')} AND relname = {self.literal(of.name)})"
            )

        ids = connection.rows(f"SELECT {oid(table)}, {oid(markers)}")[0]
        return (ids[0], ids[1]) if all(ids) else None

    def overwrite_lock(self, name: str) -> str | None:
        return f"SELECT pg_advisory_xact_lock(hashtext('{INTERNAL_PREFIX}'), hashtext({self.literal(name)}))"

    def advance_sequences(
        self, connection: Connection, table: TableId, columns: Collection[str]
    ) -> dict[str, str]:
        return postgres_sequences.advancing(self, connection, table, columns)

    def checksum(self, columns: Sequence[Column]) -> str:
        return f"sum(hashtext({self.fingerprint(columns)}))"

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        return [*super().create_table(table, shape), *self._finish(table, shape)]

    def add_column(self, table: TableId, column: StoredColumn) -> list[str]:
        return [*super().add_column(table, column), *self._finish(table, StoredTable((column,)))]

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        if stage.schema != table.schema:
            return []  # it would lack the default privileges of the table's schema
        alter = f"ALTER TABLE {self.quote_table(table)}"
        # By way of other names, since a column of the table may be called c1.
        steps = [
            (staged_name(n), f"{INTERNAL_PREFIX}{n}", self.quote(c.name)) for n, c in enumerate(shape.columns)
        ]
        rules = [
            f"ALTER {self.quote(column.name)} SET NOT NULL" for column in shape.columns if column.required
        ]
        rules += [f"ADD {self.key_sql(key)}" for key in shape.keys if key.kind != "INDEX_KEY"]
        return [
            f"ALTER TABLE {self.quote_table(stage)} RENAME TO {self.quote(table.name)}",
            f"{alter} DROP {SEQUENCE}, DROP {KIND}, SET LOGGED",
            *(f"{alter} RENAME {first} TO {between}" for first, between, _ in steps),
            *(f"{alter} RENAME {between} TO {last}" for _, between, last in steps),
            *([f"{alter} {', '.join(rules)}"] if rules else []),
            f"COMMENT ON TABLE {self.quote_table(table)} IS NULL",
            *self._finish(table, shape),
        ]

    def _finish(self, table: TableId, shape: StoredTable) -> list[str]:
        name = self.quote_table(table)
        comments = {f"COLUMN {name}.{self.quote(column.name)}": column.comment for column in shape.columns}
        comments[f"TABLE {name}"] = shape.comment
        return [
            *(
                f"CREATE INDEX ON {name} ({self.quote_all(k.columns)})"
                for k in shape.keys
                if k.kind == "INDEX_KEY"
            ),
            *(f"COMMENT ON {what} IS {self.literal(text)}" for what, text in comments.items() if text),
        ]

    def with_parameters(self, pieces: Sequence[str]) -> str:
        return pieces[0] + "".join(f"${number}{piece}" for number, piece in enumerate(pieces[1:], 1))
