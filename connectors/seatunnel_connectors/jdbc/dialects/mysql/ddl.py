"""The DDL of MySQL and MariaDB."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.ddl import Ddl
from seatunnel_connectors.jdbc.dialects.base.staging import KIND, SEQUENCE, staged_name
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.dialects.mysql import constraints, limits
from seatunnel_core.api import Column, Key, TableId

_ATTRIBUTES = re.compile(
    r"'(?:[^']|'')*'|( (?:DEFAULT|AUTO_INCREMENT|ON UPDATE|INVISIBLE|COMMENT|CHECK)\b.*)"
)
"""In a column's definition, the group is all that follows its type and its NOT NULL."""


class MySqlDdl(Ddl):
    """Creates InnoDB tables in utf8mb4. Each of these statements commits by itself."""

    transactional_ddl = False

    def create_namespace(self, connection: Connection, table: TableId, columns: Sequence[Column]) -> None:
        name = table.database or ""
        if not connection.rows(
            f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.sql.literal(name)}"
        ):
            connection.execute(f"CREATE DATABASE IF NOT EXISTS {self.sql.quote(name)} CHARACTER SET utf8mb4")

    def column_sql(self, column: StoredColumn) -> str:
        # The table that gains a column may have a narrower character set.
        bare_text = re.fullmatch(r"varchar\(\d+\)|longtext", column.native)
        native = f"{column.native}{' CHARACTER SET utf8mb4' if bare_text else ''}"
        comment = f" COMMENT {self.sql.literal(column.comment[:1024])}" if column.comment else ""
        return f"{self.sql.quote(column.name)} {native} {'NOT NULL' if column.required else 'NULL'}{comment}"

    def create_table(self, table: TableId, shape: StoredTable) -> list[str]:
        types = {column.name: column.native for column in shape.columns}
        primary = [name for key in shape.keys if key.kind == "PRIMARY_KEY" for name in key.columns]
        parts = [self.column_sql(replace(c, required=c.required or c.name in primary)) for c in shape.columns]
        for number, key in enumerate(shape.keys):
            indexed = self._indexed(key, types)
            # MariaDB's own name for a second index on a column can be longer than it allows.
            label = self.sql.quote(f"{key.columns[0][:60]}_{number}")
            if key.kind == "INDEX_KEY":
                parts.append(f"INDEX {label} ({indexed})")
            else:
                named = "" if key.kind == "PRIMARY_KEY" else f"CONSTRAINT {label} "
                parts.append(named + self.key_sql(key))
        return [
            f"CREATE TABLE {self.sql.quote_table(table)} ({', '.join(parts)}) ENGINE = InnoDB "
            f"CHARACTER SET utf8mb4 {self._comment(shape)}"
        ]

    def _comment(self, shape: StoredTable) -> str:
        return f"COMMENT {self.sql.literal((shape.comment or '')[:2048])}"

    def _indexed(self, key: Key, types: Mapping[str, str]) -> str:
        """An index's columns, each cut to what fits."""
        lengths = zip(key.columns, limits.prefixes([types[name] for name in key.columns]), strict=True)
        return ", ".join(self.sql.quote(name) + (f"({n})" if n else "") for name, n in lengths)

    def drop_column(self, connection: Connection, table: TableId, name: str) -> list[str]:
        """A foreign key would keep the column, and a unique key would bind its other columns alone."""
        having = [one for one in constraints.of_table(self.sql, connection, table) if name in one.columns]
        drops = [one.remedy or "" for kind in ("foreign", "unique") for one in having if one.kind == kind]
        return drops + super().drop_column(connection, table, name)

    def change_column(
        self, connection: Connection, table: TableId, found: StoredTable, column: StoredColumn
    ) -> list[str]:
        """MODIFY forgets whatever it does not repeat, and an index may not take the whole of a wider text."""
        name = self.sql.quote_table(table)
        lines = connection.rows(f"SHOW CREATE TABLE {name}")[0][1].splitlines()
        start = f"  {self.sql.quote(column.name)} "
        old = next((line.removeprefix(start) for line in lines if line.startswith(start)), "")
        kept = "".join(match[0] for match in _ATTRIBUTES.finditer(old.removesuffix(",")) if match[1])
        if re.match(r"\w*(text|blob)", column.native):  # whose default must be an expression
            kept = re.sub(r"^ DEFAULT ('(?:[^']|'')*')", r" DEFAULT (\1)", kept)
        changes = [f"MODIFY {self.column_sql(replace(column, comment=None))}{kept}"]
        types = {other.name: other.native for other in found.columns} | {column.name: column.native}
        for key in found.keys:
            is_cut = any(limits.prefixes([types[name] for name in key.columns]))
            if key.kind == "INDEX_KEY" and column.name in key.columns and is_cut:
                index = self.sql.quote(key.name)
                changes += [f"DROP INDEX {index}", f"ADD INDEX {index} ({self._indexed(key, types)})"]
        return [f"ALTER TABLE {name} {', '.join(changes)}"]

    def promote(self, stage: TableId, table: TableId, shape: StoredTable) -> list[str]:
        changes = (f"CHANGE {staged_name(n)} {self.column_sql(c)}" for n, c in enumerate(shape.columns))
        return [
            f"ALTER TABLE {self.sql.quote_table(stage)} DROP {SEQUENCE}, DROP {KIND}, {', '.join(changes)}, "
            f"{self._comment(shape)}, RENAME TO {self.sql.quote_table(table)}"
        ]
