"""MySQL and MariaDB, through PyMySQL. mysqlclient reads many times faster, and is used if it is there."""

from __future__ import annotations

import itertools
import logging
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import import_module

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection, LockTimeoutError, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    INTERNAL_PREFIX,
    Fetched,
    Purpose,
    StoredColumn,
    StoredTable,
)
from seatunnel_connectors.jdbc.dialects.base.server import ServerDialect
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, Stage, StagedColumns, staged_name
from seatunnel_connectors.jdbc.dialects.mysql import bulk as mysql_bulk
from seatunnel_connectors.jdbc.dialects.mysql import client as mysql_session
from seatunnel_connectors.jdbc.dialects.mysql import locks as mysql_locks
from seatunnel_connectors.jdbc.dialects.mysql import types as mysql_types
from seatunnel_connectors.jdbc.dialects.mysql.drivers import abandon
from seatunnel_connectors.jdbc.dialects.mysql.types import COLLATE
from seatunnel_core.api import Column, ConfigError, Dataset, Key, SeaTunnelError, TableId

log = logging.getLogger("seatunnel")

_COLLATIONS = "SELECT 1 FROM information_schema.collations"
_ENDS_IN_ORDER_BY = re.compile(r"(?is)\border\s+by\b(?!.*\blimit\b)(?:[^()]|\([^()]*\))*+$")


class MySqlDialect(ServerDialect):
    kind = sqlglot_name = icon = mysql_types.KIND
    default_port = 3306
    transactional_ddl = False
    renames_tables = True
    keeps_instants_as_utc = True
    hold = "SET wait_timeout = 5"

    def dataset(self, table: TableId) -> Dataset:
        return self.dataset_at(table.schema or table.database or self.address.database, table.name)

    def locate(self, connection: Connection, table: TableId) -> TableId:
        if not (database := table.schema or table.database or self.address.database):
            raise ConfigError(f"no database is named for {table.name!r}. Add it to the url.", option="url")
        if str(connection.value("SELECT @@lower_case_table_names")) == "1":
            return TableId(table.name.lower(), database.lower())
        return TableId(table.name, database)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def fold(self, name: str) -> str:
        return name.lower()

    def name_problem(self, name: str) -> str | None:
        if len(name) > 64 or name.endswith(" ") or max(name, default="\U00010000") > "\uffff":
            return "this database takes up to 64 characters, with no emoji and no space at the end"
        return None

    def connect(self, purpose: Purpose) -> Connection:
        self.check_filled()
        return mysql_session.connect(self.address, self.options.timeout, purpose, self.job)

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        database, name = self.literal(table.database or ""), self.literal(table.name)
        named = self._naming(table)
        found = connection.rows(f"""
            SELECT table_comment, t.engine, transactions FROM information_schema.tables t
            LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {named}""")
        if not found:
            return None
        comment, engine, transactions = found[0]
        columns = connection.rows(f"""
            SELECT column_name, column_type, collation_name, is_nullable = 'NO', column_comment,
                extra LIKE '%INVISIBLE%'
            FROM information_schema.columns WHERE {named} ORDER BY ordinal_position""")
        parts = connection.rows(f"""
            SELECT index_name, non_unique, column_name, sub_part IS NULL AND index_type = 'BTREE'
            FROM information_schema.statistics WHERE {named}
            ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index""")
        keys = []
        for index, group in itertools.groupby(parts, lambda part: part[0]):
            _, repeats, names, whole = zip(*group, strict=True)
            if all(names) and all(whole):
                kind = (
                    "PRIMARY_KEY" if index == "PRIMARY" else "INDEX_KEY" if int(repeats[0]) else "UNIQUE_KEY"
                )
                keys.append(Key(index, names, kind))
        referrers = connection.rows(f"""
            SELECT table_name, constraint_schema, delete_rule IN ('CASCADE', 'SET NULL')
            FROM information_schema.referential_constraints
            WHERE unique_constraint_schema = {database} AND referenced_table_name = {name} ORDER BY 3""")
        return StoredTable(
            tuple(
                StoredColumn(
                    column, native + (COLLATE + order if order else ""), bool(required), note or None
                )
                for column, native, order, required, note, _ in columns
            ),
            tuple(keys),
            (engine and comment) or None,
            {TableId(*row[:2]): bool(row[2]) for row in referrers if TableId(*row[:2]) != table},
            f"its engine, {engine}, has no transactions. Change it to InnoDB"
            if transactions == "NO"
            else None,
            refers_to_itself=any(TableId(*row[:2]) == table for row in referrers),
            hides_columns=any(row[-1] for row in columns),
        )

    def _naming(self, table: TableId) -> str:
        """The condition that finds a table in `information_schema`."""
        database, name = self.literal(table.database or ""), self.literal(table.name)
        return f"table_schema = {database} AND table_name = {name}"

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        database = self.literal(near.database or "")
        return self._tables(connection, f"table_schema = {database} AND table_type NOT LIKE '%VIEW'")

    def list_internal(self, connection: Connection) -> list[TableId]:
        return self._tables(connection, f"LEFT(table_name, {len(INTERNAL_PREFIX)}) = '{INTERNAL_PREFIX}'")

    def _tables(self, connection: Connection, condition: str) -> list[TableId]:
        query = f"SELECT table_name, table_schema FROM information_schema.tables WHERE {condition}"
        return [TableId(*row) for row in connection.rows(query)]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        declared = {column.name: column.native for column in stored.columns} if stored else {}
        with connection.explained(), closing(connection.raw.cursor()) as cursor:
            cursor.execute(f"SELECT * FROM {self.subquery(query)} LIMIT 0")
            # `description` leaves out whether a column is unsigned or binary.
            types = {
                f.name: declared.get(f.name) or mysql_types.type_of_field(f) for f in cursor._result.fields
            }
        return [
            Column(name, self.arrow_type(native), length=self.length(native), native_type=(self.kind, native))
            for name, native in types.items()
        ]

    def share_snapshot(self, count: int, tables: Sequence[TableId]) -> list[Connection] | None:
        with ExitStack() as on_failure:
            connections = [on_failure.enter_context(self.connect("read")) for _ in range(count)]
            if count == 1 or not tables or not self._begin_together(connections, tables):
                for spare in connections[1:]:
                    spare.close()
                del connections[1:]
                connections[0].begin()
            # So that none can be swapped by RENAME: the new one could look empty, and nothing would tell.
            for connection, table in itertools.product(connections, tables):
                with suppress_refusal():  # a name in a query may be no table
                    connection.rows(f"SELECT 1 FROM {self.quote_table(table)} LIMIT 0")
            on_failure.pop_all()
            return connections

    def _begin_together(self, connections: Sequence[Connection], tables: Sequence[TableId]) -> bool:
        """Begin the snapshots while the tables are locked, so that they agree. False if that cannot be."""
        try:
            # One connection would lock several tables, which can fail the application's transactions.
            if len(tables) > mysql_locks.MOST_CONNECTIONS:
                reason = f"over {mysql_locks.MOST_CONNECTIONS} tables cannot be locked safely"
            elif any(self._is_view(connections[0], table) for table in tables):
                reason = "a view cannot be locked safely"
            else:
                with mysql_locks.read_locks(self, seconds=1) as locks:
                    if locks.lock_tables(tables):
                        for connection in connections:
                            connection.begin()
                        return True
                reason = "it is denied"
        except LockTimeoutError:
            reason = "a transaction that writes to a table stayed open"
        except SeaTunnelError as error:
            reason = str(error)
        log.info(
            "one reader reads all, so that it sees one moment. More need a short LOCK TABLES: %s", reason
        )
        return False

    def _is_view(self, connection: Connection, table: TableId) -> bool:
        named = self._naming(self.locate(connection, table))
        return bool(self._tables(connection, f"{named} AND table_type LIKE '%VIEW'"))

    def subquery(self, query: str) -> str:
        # MariaDB ignores the order of a subquery that has no limit.
        return super().subquery(f"{query}\nLIMIT {2**63}" if _ENDS_IN_ORDER_BY.search(query) else query)

    def special_values(self, column: Column) -> str | None:
        return mysql_types.special_values(self.quote(column.name), column.type)

    def exact(self, expression: str, data_type: pa.DataType) -> str:
        if pa.types.is_float32(data_type):
            return f"({expression} + 0e0)"  # a FLOAT is shown to six digits
        return f"({expression} + 0)" if pa.types.is_boolean(data_type) else expression

    def bound(self, expression: str, column: Column) -> str:
        return self.exact(expression, column.type)

    def fingerprint(self, columns: Sequence[Column], of: str = "tmp") -> str:
        values = (f"CAST({self.exact(f'{of}.{self.quote(c.name)}', c.type)} AS BINARY)" for c in columns)
        digests = ", ".join(f"IFNULL(SHA2({value}, 224), '-')" for value in values)
        return f"LEFT(SHA2(CONCAT({digests}), 224), 16)"

    def fetch(self, connection: Connection, query: str, columns: Sequence[Column]) -> Fetched:
        cursors = import_module(f"{type(connection.raw).__module__.partition('.')[0]}.cursors")
        cursor = connection.raw.cursor(cursors.SSCursor)
        try:
            yield from connection.streamed(mysql_bulk.fetch(self, cursor, query, columns))
            with connection.explained():
                cursor.close()
        except BaseException:
            abandon(connection, cursor)
            raise

    def decode(self, array: pa.Array, column: Column) -> pa.Array:
        return array.cast(column.type) if pa.types.is_float32(column.type) else super().decode(array, column)

    def arrow_type(self, native: str) -> pa.DataType:
        return mysql_types.arrow_type(native)

    def respell_type(self, connection: Connection, native: str) -> str:
        return mysql_types.respell(native)

    def bare_type(self, native: str) -> str:
        return mysql_types.bare(native)

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        is_mariadb = "MariaDB" in connection.raw.get_server_info()
        exact = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"
        if column.native_type and column.native_type[0] == self.kind:
            native = column.native_type[1]
            name, (plain, collated, collation) = mysql_types.parse(native)[0], native.rpartition(COLLATE)
            known = f"{_COLLATIONS} WHERE collation_name = {self.literal(collation)}"
            if (collated and not connection.value(known)) or (
                key_size and native.startswith("varchar") and not collated
            ):
                native = f"{plain or native}{COLLATE}{exact}"
            foreign = name in ("uuid", "inet4", "inet6") and not is_mariadb
            if not foreign and not (key_size and name.endswith(("text", "blob", "json"))):
                return native
        return mysql_types.native_type(column, key_size, exact)

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        name = table.database or ""
        if not connection.rows(
            f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.literal(name)}"
        ):
            connection.execute(f"CREATE DATABASE IF NOT EXISTS {self.quote(name)} CHARACTER SET utf8mb4")

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        return mysql_types.to_storable(array, column, native)

    def location_for(self, table: TableId) -> TableId:
        return replace(table, database=self.staging_schema or table.database)

    def overwrite_lock(self, name: str) -> str | None:
        # The lock ends with the connection, which closes after the commit.
        lock = (
            f"GET_LOCK(SHA2({self.literal(INTERNAL_PREFIX + name)}, 224), {math.ceil(self.options.timeout)})"
        )
        return f"SELECT 1 FROM DUAL WHERE {lock} = 1"

    def checksum(self, columns: Sequence[Column]) -> str:
        return f"SUM(CRC32({self.fingerprint(columns)}))"

    def stage_shape(self, stage: Stage) -> StoredTable:
        # InnoDB keeps a key in any case, but must rebuild a table to drop one that has a name.
        return super().stage_shape(replace(stage, paged=not stage.may_become_table))

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        changes = (f"CHANGE {staged_name(n)} {self.column_sql(c)}" for n, c in enumerate(shape.columns))
        return [
            f"ALTER TABLE {self.quote_table(stage)} DROP {SEQUENCE}, DROP {KIND}, {', '.join(changes)}, "
            f"{self._comment(shape)}, RENAME TO {self.quote_table(table)}"
        ]

    def append(self, table: str, rows: str, columns: Mapping[str, str]) -> str:
        # InnoDB reads a stage in its order anyway, and a sort with no key fails on long JSON values.
        return super().append(table, rows, columns).removesuffix(f" ORDER BY {SEQUENCE}")

    def copy_in(self, connection: Connection, stage: Stage, columns: Sequence[pa.Array]) -> None:
        mysql_bulk.load(self, connection, self.quote_table(stage.id), columns)

    def column_sql(self, column: StoredColumn) -> str:
        # The table that gains a column may have a narrower character set.
        bare_text = re.fullmatch(r"varchar\(\d+\)|longtext", column.native)
        native = f"{column.native}{' CHARACTER SET utf8mb4' if bare_text else ''}"
        comment = f" COMMENT {self.literal(column.comment[:1024])}" if column.comment else ""
        return f"{self.quote(column.name)} {native} {'NOT NULL' if column.required else 'NULL'}{comment}"

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        long = {c.name for c in shape.columns if mysql_types.parse(c.native)[0].endswith(("text", "blob"))}
        primary = [name for key in shape.keys if key.kind == "PRIMARY_KEY" for name in key.columns]
        parts = [self.column_sql(replace(c, required=c.required or c.name in primary)) for c in shape.columns]
        for key in shape.keys:
            prefix = f"({255 // len(key.columns)})"
            indexed = ", ".join(self.quote(name) + (prefix if name in long else "") for name in key.columns)
            parts.append(f"INDEX ({indexed})" if key.kind == "INDEX_KEY" else self.key_sql(key))
        return [
            f"CREATE TABLE {self.quote_table(table)} ({', '.join(parts)}) ENGINE = InnoDB "
            f"CHARACTER SET utf8mb4 {self._comment(shape)}"
        ]

    def _comment(self, shape: StoredTable) -> str:
        return f"COMMENT {self.literal((shape.comment or '')[:2048])}"

    def retype_column(self, table: TableId, column: StoredColumn) -> list[str]:
        return [f"ALTER TABLE {self.quote_table(table)} MODIFY {self.column_sql(column)}"]

    def update_from(self, stage: str, found: str, changes: Mapping[str, str]) -> str:
        settings = ", ".join(f"{name} = {value}" for name, value in changes.items())
        # The limit keeps the query from being merged into an update of the table that it reads.
        return f"UPDATE {stage} JOIN ({found} LIMIT {2**63}) found ON {SEQUENCE} = found.place SET {settings}"

    def unfolded(self, text: str) -> str | None:
        return f"CAST({text} AS BINARY)"

    def upsert(self, table: str, rows: str, layout: StagedColumns) -> list[str]:
        # ON DUPLICATE KEY would also overwrite another row that shares any unique value.
        changes = ", ".join(f"kept.{name} = staged.{value}" for name, value in layout.others.items())
        update = f"UPDATE ({rows}) staged JOIN {table} kept ON {self.same_key('kept', layout)} SET {changes}"
        return [*([update] if changes else []), self.insert_missing(table, rows, layout)]

    def delete(self, table: str, rows: str, layout: StagedColumns) -> str:
        return f"DELETE {table} FROM ({rows}) staged JOIN {table} ON {self.same_key(table, layout)}"

    def with_parameters(self, pieces: Sequence[str]) -> str:
        return "%s".join(piece.replace("%", "%%") for piece in pieces)
