"""A table that the sink writes, and the names by which an input table reaches it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from seatunnel_connectors.jdbc import sql_text
from seatunnel_connectors.jdbc.client import Connection, suppress_refusal
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import Constraint, StoredColumn, StoredTable
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.sink.staged import Alteration
from seatunnel_core.api import (
    ConfigError,
    Table,
    TableId,
    about_table,
)
from seatunnel_core.kit import TableMode
from seatunnel_core.kit.save_modes import SaveModes
from seatunnel_core.kit.tables.modes import mode_columns

_NAMELESS = TableId("default", "default", "default")
_OWN_DOT = "\0"
"""Stands for a dot that belongs to an input's name, and so parts no schema from a table."""


@dataclass(frozen=True)
class ColumnMapping:
    """Which columns of a target take those of one input table, and by which key."""

    table: Table
    options: JdbcSinkOptions
    keys: tuple[str, ...]
    columns: Mapping[str, StoredColumn]
    """By input column, in order, the column that takes it."""

    @property
    def native_types(self) -> list[str]:
        """The target's type for each input column, in order."""
        return [column.native for column in self.columns.values()]

    @property
    def is_log(self) -> bool:
        """Whether every change is to be written as a row."""
        return self.options.primary_keys == [] and not self.options.table_mode

    @property
    def upserts(self) -> bool:
        """Whether an inserted row takes the place of one with its key."""
        return bool(self.keys and (self.options.enable_upsert or self.options.table_mode))

    @property
    def is_from_a_database(self) -> bool:
        """Whether its rows have passed a database's rules, so that none of them can be called wrong."""
        return any(column.native_type for column in self.table.columns)


@dataclass
class Target:
    """A table that the sink writes, and what this epoch does to it. Several inputs may go to one."""

    id: TableId
    options: JdbcSinkOptions
    modes: SaveModes
    found: StoredTable | None = None
    """The table as it is now. None if it is missing, or if the sink has a `query`."""
    recreates: bool = False
    empties: bool = False
    shape: StoredTable = field(default_factory=lambda: StoredTable(()))
    """The table as it will be."""
    mappings: list[ColumnMapping] = field(default_factory=list)
    sequences: Mapping[str, str] = field(default_factory=dict)
    """What `Dialect.advance_sequences` gives. It is asked at the gate."""
    constraints: Sequence[Constraint] = ()
    """Those of an existing table. They are asked at the gate too."""
    left_behind: Mapping[TableId, Sequence[Constraint]] = field(default_factory=dict)
    """In a run of only some tables, the others that a delete here would change, with their constraints."""
    is_replaceable: bool = False
    """What `Staging.can_replace` says. It is asked at the gate, if `may_be_replaced`."""
    starts: bool = False
    """Whether the save modes apply to it in this epoch."""
    is_whole: bool = False
    """Whether it has a table mode, and the epoch has every row of its input."""
    alterations: list[Alteration] = field(default_factory=list)
    """What makes the existing table's columns follow those that the input has when the epoch begins."""
    warnings: list[str] = field(default_factory=list)
    """What the load must say of columns that it leaves as they are."""

    @property
    def mode(self) -> TableMode | None:
        """Its table mode."""
        return self.options.table_mode

    @property
    def keeps_removed_rows(self) -> bool:
        """Whether its mode marks a removed row, and does not delete it."""
        return bool(mode_columns(self.mode))

    @property
    def is_parent(self) -> bool:
        """Whether a foreign key refers to it, even one of its own."""
        return bool(self.referrers or self.shape.refers_to_itself)

    def may_alter(self, dialect: Dialect) -> bool:
        """Whether its columns are to follow the input's, even with no schema change to say so."""
        return bool(self.mode and self.modes.may_create and dialect.ddl.alters_columns)

    def has_unique_key(self, columns: Collection[str | None]) -> bool:
        """Whether it has a primary or a unique key on exactly these columns."""
        return any(key.kind != "INDEX_KEY" and set(key.columns) == set(columns) for key in self.shape.keys)

    def may_be_replaced(self, dialect: Dialect) -> bool:
        """Whether the load overwrites all its rows and changes nothing else, so that a successor would do."""
        is_written = {column.name for mapping in self.mappings for column in mapping.columns.values()}
        has_other_steps = self.added or self.alterations or self.keeps_removed_rows or self.is_new
        is_plain = len(self.mappings) == 1 and not (has_other_steps or is_written & self.shape.computed)
        is_overwritten = self.empties and self.starts and not dialect.job.window
        return is_overwritten and is_plain and self.options.fast_load

    @property
    def first_input(self) -> TableId:
        """The input table that is blamed for what concerns the whole target."""
        return self.mappings[0].table.id

    @property
    def is_new(self) -> bool:
        """Whether the load creates it, for the first time or anew."""
        return self.found is None or self.recreates

    @property
    def is_new_heap(self) -> bool:
        """Whether it is to be created, with no key or index."""
        return self.is_new and not (
            self.options.query or self.shape.keys or any(f.keys for f in self.mappings)
        )

    @property
    def referrers(self) -> Mapping[TableId, bool]:
        """As `StoredTable.referrers`. A missing table has none."""
        return self.found.referrers if self.found else {}

    @property
    def cascades(self) -> bool:
        """Whether a delete here changes another table."""
        return any(self.referrers.values())

    @property
    def added(self) -> Sequence[StoredColumn]:
        """The columns that the load adds to the existing table."""
        if not self.found or self.recreates:
            return ()
        old = {column.name for column in self.found.columns}
        return [column for column in self.shape.columns if column.name not in old]


def with_own_dots(table: Table) -> Table:
    """An input to fill the option `table` from, so that `target_id` leaves its name whole."""
    return replace(table, id=replace(table.id, name=table.id.name.replace(".", _OWN_DOT)))


def target_id(dialect: Dialect, options: JdbcSinkOptions, table: Table) -> TableId:
    """The table that the options name for an input. Its name is empty if a `query` names none."""
    if options.query:
        named = next(iter(sql_text.tables_in(dialect, options.query, written=True)), TableId(""))
        return TableId(named.name, None, named.schema)
    named = TableId.parse(options.table, schema_first=True) if options.table else TableId(table.id.name)
    name = options.table_prefix + named.name.replace(_OWN_DOT, ".") + options.table_suffix
    return TableId(
        name, named.database or options.database or None, named.schema or options.database_schema or None
    )


def keys_of(options: JdbcSinkOptions, table: Table) -> tuple[str, ...]:
    """The input columns by which rows are upserted and deleted. With none, they are appended."""
    if options.query or not table.columns:
        return ()
    if options.primary_keys not in (None, ["${primary_key}"], ["${unique_key}"]):
        return tuple(table.select(options.primary_keys or [], "primary_keys").names)
    unique = table.key("UNIQUE_KEY")
    # A database's unique key may hold NULL many times, and then tells no rows apart.
    holds_null = any(column.nullable and column.native_type for column in map(table.column, unique))
    return table.key() or (() if holds_null else unique)


def check_names(dialect: Dialect, options: JdbcSinkOptions, table: Table) -> None:
    """Raise ConfigError for a key, a name or a query's parameter that is wrong. It needs no connection."""
    keys_of(options, table)
    if options.query:
        sql_text.bind(dialect, options.query, table)
        return
    names = [cased(options, name) for name in table.names]
    for name in (target_id(dialect, options, table).name, *names):
        if problem := dialect.catalog.name_problem(name):
            raise ConfigError(f"table {table.id} needs the name {name!r}, but {problem}. Rename it.")
    check_distinct(table, list(map(dialect.sql.fold, names)))


def locate_target(
    dialect: Dialect,
    connection: Connection,
    table: Table,
    options: JdbcSinkOptions,
    every_input: Collection[TableId],
) -> TableId:
    """An input's target, with the connection's defaults filled in."""
    with about_table(table.id):
        if table.columns:
            check_names(dialect, options, table)
        if table.id == _NAMELESS and not (options.table or options.query):
            raise ConfigError("the input has no name to give its target. Set the option 'table'.")
        located = dialect.catalog.locate(connection, target_id(dialect, options, table))
        if _OWN_DOT in (options.table or "") and not dialect.catalog.find_table(connection, located):
            return _split_target(dialect, connection, table, options, every_input) or located
        return located


def _split_target(
    dialect: Dialect,
    connection: Connection,
    table: Table,
    options: JdbcSinkOptions,
    every_input: Collection[TableId],
) -> TableId | None:
    """The table `b` in the schema `a`, if it is there. Earlier releases wrote an input called `a.b` to it.

    In a database with no schemas that is plain `b`, unless another input may have written it.
    """
    spelled = options.model_copy(update={"table": (options.table or "").replace(_OWN_DOT, ".")})
    split = target_id(dialect, spelled, table)

    def ending(one: TableId) -> str:
        return dialect.sql.fold(one.name.rpartition(".")[2])

    has_rival = any(other != table.id and ending(other) == ending(table.id) for other in every_input)
    with suppress_refusal():
        located = dialect.catalog.locate(connection, split)
        is_ours = split.schema in (located.schema, located.database) or not has_rival
        if is_ours and dialect.catalog.find_table(connection, located):
            return located
    return None


def has_rows(dialect: Dialect, connection: Connection, table: TableId) -> bool:
    """Whether an existing table holds any row."""
    return bool(connection.rows(dialect.sql.limited(f"SELECT 1 FROM {dialect.sql.quote_table(table)}", 1)))


def find_column(known: Sequence[StoredColumn], name: str, inputs: Sequence[str]) -> StoredColumn | None:
    """The column with this exact name, or else in another case: `ID` beside `id` is hardly a new column."""
    exact = [column for column in known if column.name == name]
    loose = [c for c in known if c.name.lower() == name.lower() and c.name not in inputs]
    return next(iter(exact or loose), None)


def check_distinct(table: Table, names: list[str]) -> None:
    """Raise ConfigError if two of a table's columns would get the same one of these names."""
    first: dict[str, str] = {}
    for column, name in zip(table.names, names, strict=True):
        if first.setdefault(name, column) != column:
            raise ConfigError(
                f"two columns of table {table.id} would get the same name: {first[name]!r} and {column!r}. "
                "Rename one."
            )


def cased(options: JdbcSinkOptions, name: str) -> str:
    """A column's name in the case that `field_ide` asks for."""
    return {"UPPERCASE": name.upper(), "LOWERCASE": name.lower()}.get(options.field_ide, name)


def takes_raw_rows(dialect: Dialect, mapping: ColumnMapping) -> bool:
    """Whether rows may be relayed unparsed: the writer would find nothing to convert or to refuse in any."""
    if mapping.options.query or dialect.job.window or mode_columns(mapping.options.table_mode):
        return False
    return all(
        dialect.reader.relays(stored.native)
        and column.native_type == (dialect.types.kind, stored.native)
        and not (stored.required and column.nullable)
        and (stored.required or column.name not in mapping.keys)
        for column, stored in zip(mapping.table.columns, mapping.columns.values(), strict=True)
    )
