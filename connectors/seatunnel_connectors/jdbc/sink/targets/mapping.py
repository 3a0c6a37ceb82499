"""Gives each column of an input table a column of its target: one that is there, a wider one or a new one."""

from __future__ import annotations

from dataclasses import replace

from seatunnel_connectors.jdbc import narrowing
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.sink.targets import creation, following
from seatunnel_connectors.jdbc.sink.targets.target import (
    ColumnMapping,
    Target,
    cased,
    check_distinct,
    find_column,
    keys_of,
)
from seatunnel_core.api import Column, ConfigError, Key, SchemaSaveMode, Table, Transaction
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.tables.modes import VALID_FROM, mode_columns


def add_mapping(
    dialect: Dialect,
    connection: Connection,
    target: Target,
    table: Table,
    options: JdbcSinkOptions,
    transaction: Transaction,
) -> None:
    """Add an input to a target, whose `shape` gains what it needs. Raises ConfigError if it cannot."""
    if options.query:
        plain = (Column(column.name, column.type) for column in table.columns)
        columns = {
            c.name: StoredColumn(
                cased(options, c.name), dialect.types.native_type(connection, c, target.id, 0)
            )
            for c in plain
        }
        target.mappings.append(ColumnMapping(table, options, (), columns))
        return
    if not target.is_new:
        following.follow_input(dialect, connection, target, table, transaction)
    target.mappings.append(_Mapper(dialect, connection, target, table, options).map())


class _Mapper:
    """Maps one input table."""

    def __init__(
        self, dialect: Dialect, connection: Connection, target: Target, table: Table, options: JdbcSinkOptions
    ) -> None:
        self._dialect = dialect
        self._connection = connection
        self._target = target
        self._input = ColumnMapping(table, options, keys_of(options, table), {})
        self._known = target.shape.columns
        self._creates = target.is_new and not self._known
        self._new_keys = self._keys_to_create() if self._creates else []

    def map(self) -> ColumnMapping:
        dialect, target, table = self._dialect, self._target, self._input.table
        columns = {column.name: self._column_for(column) for column in table.columns}
        check_distinct(table, [dialect.sql.fold(column.name) for column in columns.values()])
        own = {c.name: self._own_column(c) for c in mode_columns(target.mode) if table.columns}
        if self._creates:
            names = {name: column.name for name, column in (columns | own).items()}
            keys = (
                replace(key, columns=tuple(names[name] for name in key.columns)) for key in self._new_keys
            )
            target.shape = replace(target.shape, keys=tuple(keys), comment=table.comment)
        target.shape, columns = creation.fitted(dialect, target.shape, table, columns, self._known)
        if dialect.types.typed_columns and target.modes.schema is not SchemaSaveMode.IGNORE:
            cut = dialect.types.fills_key(target.shape)
            kept = {name: c for name, c in columns.items() if c in self._known and c.name not in cut}
            narrowing.check(dialect, table, target.id, self._known, kept)
        return self._with_usable_key(replace(self._input, columns=columns))

    def _keys_to_create(self) -> list[Key]:
        """A database may drop a unique key at any time, so its copy is a plain index."""
        table, options, key = self._input.table, self._input.options, self._input.keys
        versions = (VALID_FROM,) if options.table_mode is TableMode.history else ()
        primary = [Key("primary_key", key + versions)] if key else []
        others = [k for k in table.keys if k.kind in ("UNIQUE_KEY", "INDEX_KEY") and k.columns != key]
        if options.table_mode or self._input.is_from_a_database:
            others = list({k.columns: replace(k, kind="INDEX_KEY") for k in others}.values())
        return primary + others if options.create_index else primary

    def _column_for(self, column: Column) -> StoredColumn:
        name = cased(self._input.options, column.name)
        if stored := find_column(self._known, name, self._input.table.names):
            return stored
        may_be_required = not self._target.mode or column.name in self._input.keys
        return self._add(column, name, required=may_be_required and not column.nullable)

    def _own_column(self, column: Column) -> StoredColumn:
        """A column that the table mode keeps."""
        stored = find_column(self._known, column.name, self._input.table.names)
        if not stored:
            return self._add(column, column.name, required=not column.nullable)
        native = self._native_type(column)
        is_kept = self._dialect.types.keeps_values(native, stored.native)
        if self._dialect.types.typed_columns and not (is_kept and stored.name == column.name):
            raise ConfigError(
                f"{self._target.mode} needs a column {column.name} {native} in {self._target.id}, which has "
                f"{stored.name} {stored.native}. Alter that.",
                option="table_mode",
            )
        return stored

    def _add(self, column: Column, name: str, *, required: bool) -> StoredColumn:
        target = self._target
        stored = StoredColumn(name, self._native_type(column), self._creates and required, column.comment)
        if not target.modes.may_create:
            hint = suggest(column.name, [other.name for other in self._known], "columns")
            raise ConfigError(
                f"the table {target.id.name!r} has no column {column.name!r}.{hint} Leave it out with a Sql "
                f"transform, or run: {self._dialect.ddl.add_column(target.id, stored)[0]};",
                option="table",
            )
        target.shape = replace(target.shape, columns=(*target.shape.columns, stored))
        return stored

    def _native_type(self, column: Column) -> str:
        types = self._dialect.types
        if column.sink_type:
            return types.respell_type(self._connection, column.sink_type)
        sizes = [len(k.columns) for k in self._new_keys if k.kind != "INDEX_KEY" and column.name in k.columns]
        return types.native_type(self._connection, column, self._target.id, max(sizes, default=0))

    def _with_usable_key(self, mapping: ColumnMapping) -> ColumnMapping:
        """Raise unless the target has an index to find the mapping's rows by."""
        target, options = self._target, mapping.options
        is_history = target.mode is TableMode.history
        if not mapping.upserts or not (self._dialect.types.typed_columns or target.mode):
            return mapping
        names = [mapping.columns[name].name for name in mapping.keys] + [VALID_FROM] * is_history
        unique = [set(key.columns) for key in target.shape.keys if key.kind != "INDEX_KEY"]
        written = {column.name for column in mapping.columns.values()}
        if set(names) in unique:
            return mapping
        if target.shape.is_partitioned and any(set(names) < key <= written.union(names) for key in unique):
            return mapping
        if target.empties and options.primary_keys is None:  # there are no old rows to meet
            return replace(mapping, options=options.model_copy(update={"enable_upsert": False}))
        # SQLite's description has only the primary key.
        if not (target.is_new or self._dialect.types.typed_columns):
            found = self._dialect.catalog.find_constraints(self._connection, target.id)
            if set(names) in (set(one.columns) for one in found):
                return mapping
        sql = self._dialect.sql
        index = f"ON {sql.quote_table(target.id)} ({sql.quote_all(names)})"
        index = f"CREATE UNIQUE INDEX {sql.quote(f'{target.id.name[:50]}_key')} {index}"
        if not target.mode:
            fix = f"Set primary_keys = [] to append, or add one: {index};"
        elif any(key.kind == "PRIMARY_KEY" for key in target.shape.keys) or is_history:
            fix = (
                "If the source's key or the table mode has changed, rename or drop that table, and run with "
                f"`--full-refresh --table {mapping.table.id}`. Otherwise set primary_keys to its key."
            )
        else:
            fix = f"Add one: {index};"
        raise ConfigError(
            f"the table {target.id.name!r} has no unique index on the key ({', '.join(names)}). {fix}",
            option="primary_keys",
        )
