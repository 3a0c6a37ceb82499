"""Where one input table goes, and the SQL that takes its staged rows there."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Self

from seatunnel_connectors.jdbc.dialect import KIND, SEQUENCE, Dialect, StoredTable, staged_name
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_core.api import ConfigError, Json, RowKind, Table, TableId
from seatunnel_core.api.errors import suggest

LAST_ROW = "/*last row*/"
"""Marks where a load can be cut short, to find the row that the database refuses."""
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*[\s\S]*?\*/|::|(\?)|:([^\W\d]\w*)""")
_REMOVES = f"({RowKind.UPDATE_BEFORE.value}, {RowKind.DELETE.value})"


def target_id(options: JdbcSinkOptions, table: Table) -> TableId:
    named = TableId.parse(options.table, schema_first=True) if options.table else TableId(table.id.name)
    name = options.table_prefix + named.name + options.table_suffix
    return TableId(name, options.database, named.schema or options.database_schema)


@dataclass(frozen=True)
class Target:
    dialect: Dialect
    options: JdbcSinkOptions
    table: Table
    id: TableId
    keys: tuple[str, ...]
    stored: StoredTable | None = None
    """The existing table, if the load will keep it."""

    @classmethod
    def of(cls, dialect: Dialect, options: JdbcSinkOptions, table: Table) -> Self:
        """Raises ConfigError if the options do not fit the table's columns."""
        keys = table.key() or table.key("UNIQUE_KEY")
        if options.primary_keys is not None and options.primary_keys not in (
            ["${primary_key}"],
            ["${unique_key}"],
        ):
            keys = tuple(table.select(options.primary_keys, "primary_keys").names if table.columns else ())
        target = cls(dialect, options, table, target_id(options, table), () if options.query else keys)
        if options.query and table.columns:
            target._bind(options.query)
        elif len({dialect.fold(target._name(name)) for name in table.names}) < len(table.names):
            raise ConfigError(f"two columns of table {table.id} would get the same name. Rename one.")
        return target

    def into(self, stored: StoredTable) -> Self:
        """This target, with an existing table that must have a place for every column."""
        known = {self.dialect.fold(name) for name in stored.native_types}
        for name in map(self._name, self.table.names):
            if self.dialect.fold(name) not in known:
                hint = suggest(name, stored.native_types, "columns")
                raise ConfigError(
                    f"the table {self.id.name!r} has no column {name!r}.{hint} "
                    "Add the column, or leave it out with a Sql transform.",
                    option="table",
                )
        return replace(self, stored=stored)

    def column_rules(self, name: str) -> tuple[str, bool]:
        """A column's type in the database, and whether it refuses NULL."""
        column = self.table.column(name)
        if self.stored is None:
            required = not column.nullable and not self.options.query
            return self.dialect.native_type(column), required
        folded = self.dialect.fold(self._name(name))
        stored = next(other for other in self.stored.native_types if self.dialect.fold(other) == folded)
        return self.stored.native_types[stored], stored in self.stored.required

    def create(self) -> list[str]:
        parts = [
            f"{self._quote(c.name)} {self.dialect.native_type(c)}{'' if c.nullable else ' NOT NULL'}"
            for c in self.table.columns
        ]
        if self.keys:
            parts.append(f"PRIMARY KEY ({self._list(self.keys)})")
        indexes = []
        for key in self.table.keys if self.options.create_index else ():
            if key.kind == "UNIQUE_KEY" and key.columns != self.keys:
                parts.append(f"UNIQUE ({self._list(key.columns)})")
            elif key.kind == "INDEX_KEY":
                name = self.dialect.quote(f"{self.id.name}_{key.name}")
                indexes.append(
                    f"CREATE INDEX IF NOT EXISTS {name} ON {self.sql_name} ({self._list(key.columns)})"
                )
        return [f"CREATE TABLE IF NOT EXISTS {self.sql_name} ({', '.join(parts)})", *indexes]

    def load(self, stage: str, *, has_changes: bool) -> list[Json]:
        """Statements that apply a stage. One with `rows` runs once for each row of that query."""
        if self.options.query:
            statement, names = self._bind(self.options.query)
            return [{"sql": statement, "rows": f"{self._select(stage, names)} ORDER BY {SEQUENCE}"}]
        names = self.table.names
        insert = f"INSERT INTO {self.sql_name} ({self._list(names)}) {self._select(stage, names)}"
        if not self.keys or not (has_changes or self.options.enable_upsert):
            return [{"sql": f"{insert} ORDER BY {SEQUENCE}"}]
        staged_keys = ", ".join(staged_name(self.table.names.index(name)) for name in self.keys)
        last_of_each_key = f"{SEQUENCE} IN (SELECT max({SEQUENCE}) FROM {stage} GROUP BY {staged_keys})"
        others = [self._quote(name) for name in self.table.names if name not in self.keys]
        upsert = self.dialect.upsert_clause([self._quote(name) for name in self.keys], others)
        statements = [
            f"{insert} AND {last_of_each_key} AND {KIND} NOT IN {_REMOVES} ORDER BY {SEQUENCE} {upsert}"
        ]
        if has_changes:
            removed = f"{self._select(stage, self.keys)} AND {last_of_each_key} AND {KIND} IN {_REMOVES}"
            statements.insert(
                0, f"DELETE FROM {self.sql_name} WHERE ({self._list(self.keys)}) IN ({removed})"
            )
        return [{"sql": statement} for statement in statements]

    @property
    def sql_name(self) -> str:
        return self.dialect.quote_table(self.id)

    def _select(self, stage: str, names: tuple[str, ...] | list[str]) -> str:
        columns = ", ".join(staged_name(self.table.names.index(name)) for name in names)
        return f"SELECT {columns} FROM {stage} WHERE {SEQUENCE} > 0 {LAST_ROW}"

    def _bind(self, query: str) -> tuple[str, list[str]]:
        """The query with positional parameters, and the columns that go in them."""
        found = [match for match in _PARAMETER.finditer(query) if match[1] or match[2]]
        if found and all(match[2] for match in found):
            names = [self.table.column(match[2], "query").name for match in found]
        elif len(found) == len(self.table.names) and all(match[1] for match in found):
            names = self.table.names
        else:
            raise ConfigError(
                f"the query needs one ? for each of the {len(self.table.names)} columns of table "
                f"{self.table.id}, or else :name parameters.",
                option="query",
            )
        return _PARAMETER.sub(
            lambda match: self.dialect.parameter if match[1] or match[2] else match[0], query
        ), names

    def _name(self, name: str) -> str:
        return {"UPPERCASE": name.upper(), "LOWERCASE": name.lower()}.get(self.options.field_ide, name)

    def _quote(self, name: str) -> str:
        return self.dialect.quote(self._name(name))

    def _list(self, names: tuple[str, ...] | list[str]) -> str:
        return ", ".join(map(self._quote, names))
