"""The catalog of MySQL and MariaDB."""

from __future__ import annotations

import itertools
from contextlib import closing

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX, Catalog
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint, StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.mysql import constraints
from seatunnel_connectors.jdbc.dialects.mysql import types as mysql_types
from seatunnel_connectors.jdbc.dialects.mysql.client import MySqlClient
from seatunnel_connectors.jdbc.dialects.mysql.spelling import COLLATE
from seatunnel_core.api import Column, ConfigError, Key, TableId

_COMPRESSED = " /*M!100301 COMPRESSED*/"
"""How MariaDB stores a column, which is no part of its type."""


class MySqlCatalog(Catalog):
    """Reads `information_schema`. A table's id has its database, and no schema."""

    client: MySqlClient

    def locate(self, connection: Connection, table: TableId) -> TableId:
        if not (database := table.schema or table.database or self.client.address.database):
            raise ConfigError(f"no database is named for {table.name!r}. Add it to the url.", option="url")
        if str(connection.value("SELECT @@lower_case_table_names")) == "1":
            return TableId(table.name.lower(), database.lower())
        return TableId(table.name, database)

    def name_problem(self, name: str) -> str | None:
        if len(name) > 64 or name.endswith(" ") or max(name, default="\U00010000") > "\uffff":
            return "this database takes up to 64 characters, with no emoji and no space at the end"
        return None

    def find_table(self, connection: Connection, table: TableId) -> StoredTable | None:
        database = self.sql.literal(table.database or "")
        name = self.sql.literal(table.name)
        named = self._naming(table)
        found = connection.rows(f"""
            SELECT table_comment, t.engine, transactions, create_options LIKE '%partitioned%'
            FROM information_schema.tables t
            LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {named}""")
        if not found:
            return None
        comment, engine, transactions, is_partitioned = found[0]
        columns = connection.rows(f"""
            SELECT column_name, REPLACE(column_type, '{_COMPRESSED}', ''), collation_name, is_nullable = 'NO',
                column_comment, extra REGEXP '(VIRTUAL|STORED) GENERATED', extra LIKE '%INVISIBLE%'
            FROM information_schema.columns WHERE {named} ORDER BY ordinal_position""")
        parts = connection.rows(f"""
            SELECT index_name, non_unique, column_name, sub_part IS NULL AND index_type = 'BTREE'
            FROM information_schema.statistics WHERE {named}
            ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index""")
        keys = []
        for index, group in itertools.groupby(parts, lambda part: part[0]):
            _, repeats, names, whole = zip(*group, strict=True)
            if not (all(names) and all(whole)):
                continue
            if index == "PRIMARY":
                keys.append(Key(index, names))
            else:
                keys.append(Key(index, names, "INDEX_KEY" if int(repeats[0]) else "UNIQUE_KEY"))
        referrers = connection.rows(f"""
            SELECT table_name, constraint_schema, delete_rule IN ('CASCADE', 'SET NULL')
            FROM information_schema.referential_constraints
            WHERE unique_constraint_schema = {database} AND referenced_table_name = {name} ORDER BY 3""")
        return StoredTable(
            tuple(
                StoredColumn(
                    column, native + (COLLATE + order if order else ""), bool(required), note or None
                )
                for column, native, order, required, note, *_ in columns
            ),
            tuple(keys),
            comment if engine and comment else None,  # a view has no engine, and a comment of the server's
            {TableId(*row[:2]): bool(row[2]) for row in referrers if TableId(*row[:2]) != table},
            f"its engine, {engine}, has no transactions. Change it to InnoDB"
            if transactions == "NO"
            else None,
            refers_to_itself=any(TableId(*row[:2]) == table for row in referrers),
            hides_columns=any(row[-1] for row in columns),
            is_partitioned=bool(is_partitioned),
            computed=frozenset(row[0] for row in columns if row[-2]),
        )

    def find_constraints(self, connection: Connection, table: TableId) -> list[Constraint]:
        return constraints.of_table(self.sql, connection, table)

    def views_using(self, connection: Connection, table: TableId, column: str) -> list[str]:
        # The server keeps a view's query with every name in quotes, and its tables under any alias.
        parts = (self.sql.quote_table(table), f".{self.sql.quote(column)}")
        has_both = " AND ".join(f"LOCATE({self.sql.literal(part)}, view_definition)" for part in parts)
        query = f"SELECT table_name FROM information_schema.views WHERE {has_both}"
        return [name for (name,) in connection.rows(query)]

    def is_view(self, connection: Connection, table: TableId) -> bool:
        """Whether a table, which need not be located, is a view."""
        named = self._naming(self.locate(connection, table))
        return bool(self._tables(connection, f"{named} AND table_type LIKE '%VIEW'"))

    def _naming(self, table: TableId) -> str:
        """The condition that finds a table in `information_schema`."""
        database = self.sql.literal(table.database or "")
        name = self.sql.literal(table.name)
        return f"table_schema = {database} AND table_name = {name}"

    def list_tables(self, connection: Connection, near: TableId) -> list[TableId]:
        database = self.sql.literal(near.database or "")
        return self._tables(connection, f"table_schema = {database} AND table_type NOT LIKE '%VIEW'")

    def list_internal(self, connection: Connection) -> list[TableId]:
        return self._tables(connection, f"LEFT(table_name, {len(INTERNAL_PREFIX)}) = '{INTERNAL_PREFIX}'")

    def _tables(self, connection: Connection, condition: str) -> list[TableId]:
        query = f"SELECT table_name, table_schema FROM information_schema.tables WHERE {condition}"
        return [TableId(*row) for row in connection.rows(query)]

    def describe_query(self, connection: Connection, query: str, stored: StoredTable | None) -> list[Column]:
        declared = {column.name: column.native for column in stored.columns} if stored else {}
        with connection.explained(), closing(connection.raw.cursor()) as cursor:
            cursor.execute(f"SELECT * FROM {self.sql.subquery(query)} LIMIT 0")
            # `description` leaves out whether a column is unsigned or binary.
            types = {
                f.name: declared.get(f.name) or mysql_types.type_of_field(f) for f in cursor._result.fields
            }
        return [
            Column(
                name,
                self.types.arrow_type(native),
                length=self.types.length(native),
                native_type=(self.types.kind, native),
            )
            for name, native in types.items()
        ]
