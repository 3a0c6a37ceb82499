"""A table that the sink writes: what it is now, and how rows can get into it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seatunnel_connectors.clickhouse.client import Server, literal, quoted
from seatunnel_connectors.clickhouse.options import ClickhouseSinkOptions
from seatunnel_connectors.clickhouse.types import Type, created_as
from seatunnel_connectors.clickhouse.values import is_writable
from seatunnel_core.api import Column, ConfigError, DataSaveMode, SchemaSaveMode, Table
from seatunnel_core.kit.messages import suggest

STAGING = "_seatunnel_"
CHUNK, ROW, KIND = "_seatunnel_chunk", "_seatunnel_row", "_seatunnel_kind"
CHUNK_ROWS = 500_000
BEGUN = "the target is cleared"
"""How a stage's comment starts once its rows may have begun to leave it."""


@dataclass(frozen=True)
class Found:
    uuid: str
    engine: str
    statement: str
    comment: str
    has_views: bool
    partition_key: str

    @property
    def is_local_tree(self) -> bool:
        return self.engine.endswith("MergeTree") and not self.engine.startswith(("Replicated", "Shared"))

    @property
    def keeps_every_row(self) -> bool:
        """Whether no merge or insert folds rows together or drops them."""
        return (
            self.engine in ("MergeTree", "ReplicatedMergeTree", "SharedMergeTree")
            and " TTL " not in self.statement
        )

    @property
    def window_setting(self) -> str:
        return f"{'non_' * self.is_local_tree}replicated_deduplication_window"


def find(server: Server, database: str, name: str) -> Found | None:
    rows = server.rows(
        "SELECT toString(uuid), engine, create_table_query, comment, notEmpty(dependencies_table), "
        f"partition_key FROM system.tables WHERE database = {literal(database)} AND name = {literal(name)}"
    )
    return Found(*rows[0]) if rows else None


@dataclass(frozen=True)
class Target:
    options: ClickhouseSinkOptions
    types: dict[str, str]
    """Of the columns that are written."""
    shape: str
    """What follows the name in a CREATE TABLE that makes another like it."""
    found: Found | None
    """None if the commit creates the table, or creates it anew."""
    overwrites: bool
    window: int = 0
    """How many inserts the table remembers, if rows are copied into it."""

    @property
    def name(self) -> str:
        return self.beside(self.options.table)

    @property
    def takes_parts(self) -> bool:
        """Whether staged parts can be moved in. Views would not see them, and need a copy."""
        return self.found is None or (self.found.is_local_tree and not self.found.has_views)

    @property
    def log_shape(self) -> str:
        """A table that keeps rows as they came, in chunks that are each copied as one block."""
        columns = "".join(f"{quoted(name)} {kind}, " for name, kind in self.types.items())
        return (
            f"({columns}{CHUNK} UInt64, {ROW} UInt64, {KIND} Int8) "
            f"ENGINE = MergeTree PARTITION BY {CHUNK} ORDER BY {ROW}"
        )

    @property
    def is_logged(self) -> bool:
        return bool(self.options.primary_key) or not self.takes_parts

    def beside(self, name: str) -> str:
        return quoted(self.options.database, name)

    def create_stage(self, server: Server, name: str, *, as_log: bool) -> None:
        if self.found is None and not server.rows(f"EXISTS DATABASE {quoted(self.options.database)}")[0][0]:
            server.run(f"CREATE DATABASE IF NOT EXISTS {quoted(self.options.database)}")
        server.run(f"CREATE TABLE {self.beside(name)} {self.log_shape if as_log else self.shape}")


def written(options: ClickhouseSinkOptions, table: Table) -> Table:
    return table.select(options.fields, "fields") if options.fields else table


def plan_target(server: Server, options: ClickhouseSinkOptions, table: Table, *, first_load: bool) -> Target:
    table, label = written(options, table), f"{options.database}.{options.table}"
    found = find(server, options.database, options.table)
    recreates = first_load and options.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA
    overwrites = recreates or (first_load and options.data_save_mode is DataSaveMode.DROP_DATA)
    if not found and options.schema_save_mode in (
        SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST,
        SchemaSaveMode.IGNORE,
    ):
        raise ConfigError(
            f"there is no table {label}. Create it, or change schema_save_mode.", option="table"
        )
    if found and recreates and not (found.is_local_tree and not found.has_views and found.uuid.strip("0-")):
        raise ConfigError(
            f"{label} is not a plain MergeTree without views in an Atomic database, so it cannot be swapped "
            "for a new table. Use data_save_mode = DROP_DATA.",
            option="schema_save_mode",
        )
    if not found or recreates:
        return _new_target(options, table, overwrites=overwrites)
    name = quoted(options.database, options.table)
    target = Target(options, _types(server, name, label, table.names), f"AS {name}", found, overwrites)
    if overwrites and not re.search("MergeTree$|Log$|^Memory$", found.engine):
        raise ConfigError(
            f"{label} is a {found.engine} table, which cannot be emptied.", option="data_save_mode"
        )
    # A replica would look for the staged keys on its own server, and its queue would stall.
    if options.primary_key and (found.engine.startswith("Replicated") or "MergeTree" not in found.engine):
        raise ConfigError(
            f"rows of the {found.engine} table {label} cannot be changed by key. Remove primary_key, and "
            "have a ReplacingMergeTree keep the last row of each key.",
            option="primary_key",
        )
    target = replace(target, window=0 if target.takes_parts else window_of(server, found))
    if options.is_exactly_once and not (target.takes_parts or target.window):
        fix = f"Run ALTER TABLE {label} MODIFY SETTING non_replicated_deduplication_window = 1000, or set"
        raise ConfigError(
            f"the {found.engine} table {label} would not recognise an insert that is repeated after a crash. "
            f"{fix if found.is_local_tree else 'Set'} is_exactly_once = false.",
            option="table",
        )
    return target


def _types(server: Server, name: str, label: str, columns: Sequence[str]) -> dict[str, str]:
    described = server.rows(f"DESCRIBE TABLE {name}")
    types = {column: kind for column, kind, origin, *_ in described if origin in ("", "DEFAULT")}
    for column in columns:
        if column not in types:
            raise ConfigError(
                f"{label} has no column {column!r} that can be written.{suggest(column, types)} "
                "Add it, or list the others in `fields`.",
                option="table",
            )
        if not is_writable(Type.parse(types[column])):
            raise ConfigError(
                f"the column {column!r} of {label} is a {types[column]}, which cannot be written. "
                "Write a String column, and compute this one from it.",
                option="table",
            )
    return {column: types[column] for column in columns}


def window_of(server: Server, found: Found) -> int:
    return int(setting_of(server, found, found.window_setting)) if found.engine.endswith("MergeTree") else 0


def setting_of(server: Server, found: Found, name: str) -> str:
    """A MergeTree's own value, or else the server's. Empty if the server has no such setting."""
    if own := re.search(rf"\b{name} = '?(\w+)", found.statement):
        return own[1]
    rows = server.rows(f"SELECT value FROM system.merge_tree_settings WHERE name = '{name}'")
    return str(rows[0][0]) if rows else ""


def _new_target(options: ClickhouseSinkOptions, table: Table, *, overwrites: bool) -> Target:
    key = options.primary_key or table.key()
    # A column that the engine's clauses name is part of a key, and so may not be Nullable.
    required = {*key, *re.findall(r"\w+", options.table_engine or "")}
    types = {c.name: _column_type(c, nullable=c.nullable and c.name not in required) for c in table.columns}
    columns = ", ".join(
        f"{quoted(c.name)} {types[c.name]}" + (f" COMMENT {literal(c.comment)}" if c.comment else "")
        for c in table.columns
    )
    engine = options.table_engine or f"MergeTree ORDER BY tuple({', '.join(map(quoted, key))})"
    return Target(options, types, f"({columns}) ENGINE = {engine}", None, overwrites)


def _column_type(column: Column, *, nullable: bool) -> str:
    if column.sink_type:
        if not is_writable(Type.parse(column.sink_type)):
            raise ConfigError(
                f"the column {column.name!r} cannot be written as {column.sink_type}. Use another type."
            )
        return column.sink_type
    system, native = column.native_type or ("", "")
    if system == "clickhouse" and is_writable(kind := Type.parse(native)) and (nullable or not kind.nullable):
        return native
    return created_as(column.type, nullable=nullable)
