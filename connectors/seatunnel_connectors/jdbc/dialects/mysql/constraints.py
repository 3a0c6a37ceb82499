"""Reads a table's constraints in MySQL and MariaDB."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.sql import Sql
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint
from seatunnel_core.api import TableId


def of_table(sql: Sql, connection: Connection, table: TableId) -> list[Constraint]:
    """A table's unique keys and checks, and the foreign keys from it and to it."""
    database, name = sql.literal(table.database or ""), sql.literal(table.name)
    named = f"table_schema = {database} AND table_name = {name}"
    alter = f"ALTER TABLE {sql.quote_table(table)}"
    parts = connection.rows(
        f"SELECT index_name, column_name FROM information_schema.statistics WHERE {named} AND non_unique = 0 "
        "ORDER BY index_name, seq_in_index"
    )
    found = []
    for index, group in itertools.groupby(parts, lambda part: part[0]):
        columns = tuple(column for _, column in group if column)
        found.append(Constraint("unique", columns, f"{index}'", f"{alter} DROP INDEX {sql.quote(index)}"))
    checks = connection.rows(
        "SELECT constraint_name FROM information_schema.table_constraints "
        f"WHERE {named} AND constraint_type = 'CHECK'"
    )
    found += (Constraint("check", (), one, f"{alter} DROP CONSTRAINT {sql.quote(one)}") for (one,) in checks)
    is_referred = f"referenced_table_schema = {database} AND referenced_table_name = {name}"
    return [*found, *_foreign_keys(sql, connection, table, f"({named} OR {is_referred})")]


def _foreign_keys(sql: Sql, connection: Connection, table: TableId, condition: str) -> Iterator[Constraint]:
    parts = connection.rows(f"""
        SELECT constraint_name, table_name, table_schema, referenced_table_name, referenced_table_schema,
            column_name, referenced_column_name
        FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL AND {condition}
        ORDER BY table_schema, table_name, constraint_name, ordinal_position""")
    for (name, *ends), group in itertools.groupby(parts, lambda part: tuple(part[:5])):
        child, parent = TableId(*ends[:2]), TableId(*ends[2:])
        pairs = {part[5]: part[6] for part in group}
        is_set = " AND ".join(f"child.{sql.quote(column)} IS NOT NULL" for column in pairs)
        is_same = " AND ".join(f"child.{sql.quote(a)} = parent.{sql.quote(b)}" for a, b in pairs.items())
        breaches = (
            f"SELECT 1 FROM {sql.quote_table(child)} child WHERE {is_set} "
            f"AND NOT EXISTS (SELECT 1 FROM {sql.quote_table(parent)} parent WHERE {is_same})"
        )
        remedy = f"ALTER TABLE {sql.quote_table(child)} DROP FOREIGN KEY {sql.quote(name)}"
        if child == table:
            yield Constraint("foreign", tuple(pairs), sql.quote(name), remedy, breaches)
        if parent == table:
            yield Constraint("referred", tuple(pairs.values()), sql.quote(name), remedy, breaches)
