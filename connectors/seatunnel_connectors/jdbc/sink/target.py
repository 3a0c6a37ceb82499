"""Where each input table goes, checked against the database as it is now."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

from seatunnel_connectors.jdbc import narrowing, sql_text
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.options import JdbcSinkOptions
from seatunnel_connectors.jdbc.sink import creation
from seatunnel_core.api import (
    Column,
    ConfigError,
    Key,
    SchemaSaveMode,
    Table,
    TableId,
    about_table,
)
from seatunnel_core.kit.messages import suggest
from seatunnel_core.kit.save_modes import SaveModes

_NAMELESS = TableId("default", "default", "default")


@dataclass(frozen=True)
class ColumnMapping:
    """Which columns of a target take those of one input table, and by which key."""

    table: Table
    options: JdbcSinkOptions
    keys: tuple[str, ...]
    columns: Mapping[str, StoredColumn]
    """By input column, in order, the column that takes it."""
    spares_children: bool = False
    """As `StoredTable.spares_children`, of the target."""

    @property
    def native_types(self) -> list[str]:
        """The target's type for each input column, in order."""
        return [column.native for column in self.columns.values()]

    @property
    def is_log(self) -> bool:
        """Whether every change is to be written as a row."""
        return self.options.primary_keys == []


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
        return self.shape.columns[len(self.found.columns) :] if self.found and not self.recreates else ()


def target_id(dialect: Dialect, options: JdbcSinkOptions, table: Table) -> TableId:
    """The table that the options name for an input. Its name is empty if a `query` names none."""
    if options.query:
        named = next(iter(sql_text.tables_in(dialect, options.query, written=True)), TableId(""))
        return TableId(named.name, None, named.schema)
    named = TableId.parse(options.table, schema_first=True) if options.table else TableId(table.id.name)
    name = options.table_prefix + named.name + options.table_suffix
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
    _check_distinct(table, list(map(dialect.sql.fold, names)))


def plan_targets(
    dialect: Dialect,
    connection: Connection,
    inputs: Sequence[tuple[Table, JdbcSinkOptions]],
    *,
    first_load: bool,
    may_share: bool,
) -> list[Target]:
    """Look at each input's target, and check that it can be loaded. It changes nothing.

    A table comes before those that refer to it. Unless the inputs `may_share`, two with one target are an
    error.
    """
    targets: dict[TableId, Target] = {}
    located_ids = [locate_target(dialect, connection, table, options) for table, options in inputs]
    identities = list(map(dialect.catalog.fold_table, located_ids))
    inputs_of = Counter(identities)
    for (table, options), located, same in zip(inputs, located_ids, identities, strict=True):
        if inputs_of[same] > 1:
            table = replace(table, keys=())  # each input's key tells only its own rows apart
        with about_table(table.id):
            if same not in targets:
                targets[same] = _look_at(dialect, connection, located, options, first_load)
            elif not may_share:
                raise ConfigError(
                    f"the tables {targets[same].first_input} and {table.id} would both go to "
                    f"{located}. Put ${{schema_name}} or ${{database_name}} in the name, or give one fixed "
                    "name to merge them.",
                    option="table",
                )
            _add_mapping(dialect, connection, targets[same], table, options)
    for target in targets.values():
        if target.recreates and target.found and not target.shape.columns:
            # With no columns known there is nothing to create it from.
            target.recreates = False
            target.empties = True
            target.shape = target.found
        with about_table(target.first_input):
            _check_referrers(dialect, target, targets)
    order: TopologicalSorter[TableId] = TopologicalSorter(dict.fromkeys(targets, ()))
    for name, target in targets.items():
        for referrer in target.referrers.keys() & targets.keys():
            order.add(referrer, name)
    try:
        return [targets[name] for name in order.static_order()]
    except CycleError:
        return list(targets.values())


def locate_target(
    dialect: Dialect, connection: Connection, table: Table, options: JdbcSinkOptions
) -> TableId:
    """An input's target, with the connection's defaults filled in."""
    with about_table(table.id):
        if table.columns:
            check_names(dialect, options, table)
        if table.id == _NAMELESS and not (options.table or options.query):
            raise ConfigError("the input has no name to give its target. Set the option 'table'.")
        return dialect.catalog.locate(connection, target_id(dialect, options, table))


def _look_at(
    dialect: Dialect, connection: Connection, table: TableId, options: JdbcSinkOptions, first_load: bool
) -> Target:
    found = dialect.catalog.find_table(connection, table) if table.name else None
    modes = SaveModes.of(options, first_load=first_load)
    recreates = modes.recreates and not options.query
    if found and found.unwritable and not recreates:
        raise ConfigError(f"a load into {table.name!r} could not be undone: {found.unwritable}.")
    if options.query:
        return Target(table, options, modes)
    if "${" in str(table):
        raise ConfigError(
            f"the name {str(table)!r} has a variable with no value. Pass it with -i.", option="table"
        )
    if not found:
        modes.check_missing(f"table {table.name!r}")
    if not found or recreates:
        return Target(table, options, modes, found, recreates=recreates)
    modes.check_existing(f"table {table.name!r}", partial(has_rows, dialect, connection, table))
    return Target(table, options, modes, found, empties=modes.overwrites, shape=found)


def has_rows(dialect: Dialect, connection: Connection, table: TableId) -> bool:
    """Whether an existing table holds any row."""
    return bool(connection.rows(dialect.sql.limited(f"SELECT 1 FROM {dialect.sql.quote_table(table)}", 1)))


def _add_mapping(
    dialect: Dialect, connection: Connection, target: Target, table: Table, options: JdbcSinkOptions
) -> None:
    keys = keys_of(options, table)
    creates = target.is_new and not target.shape.columns
    new_keys = [Key("primary_key", keys)] if keys and creates else []
    if creates and options.create_index and not options.query:
        new_keys += [k for k in table.keys if k.kind in ("UNIQUE_KEY", "INDEX_KEY") and k.columns != keys]

    def new_column(column: Column) -> StoredColumn:
        sizes = [
            len(key.columns) for key in new_keys if key.kind != "INDEX_KEY" and column.name in key.columns
        ]
        if column.sink_type:
            native = dialect.types.respell_type(connection, column.sink_type)
        else:
            native = dialect.types.native_type(connection, column, target.id, max(sizes, default=0))
        return StoredColumn(
            cased(options, column.name), native, creates and not column.nullable, column.comment
        )

    if options.query:
        plain = (Column(column.name, column.type) for column in table.columns)
        target.mappings.append(
            ColumnMapping(table, options, (), {column.name: new_column(column) for column in plain})
        )
        return
    known = target.shape.columns
    columns = {}
    for column in table.columns:
        if stored := find_column(known, cased(options, column.name), table.names):
            columns[column.name] = stored
        elif target.modes.may_create:
            columns[column.name] = new_column(column)
            target.shape = replace(target.shape, columns=(*target.shape.columns, columns[column.name]))
        else:
            hint = suggest(column.name, [other.name for other in known], "columns")
            raise ConfigError(
                f"the table {target.id.name!r} has no column {column.name!r}.{hint} "
                "Add the column, or leave it out with a Sql transform.",
                option="table",
            )
    _check_distinct(table, [dialect.sql.fold(column.name) for column in columns.values()])
    if creates:
        renamed = (
            replace(key, columns=tuple(columns[name].name for name in key.columns)) for key in new_keys
        )
        target.shape = replace(target.shape, keys=tuple(renamed), comment=table.comment)
    target.shape, columns = creation.fitted(dialect, target.shape, table, columns, known)
    if dialect.types.typed_columns and target.modes.schema is not SchemaSaveMode.IGNORE:
        cut = dialect.types.fills_key(target.shape)
        kept = {name: c for name, c in columns.items() if c in known and c.name not in cut}
        narrowing.check(dialect, table, target.id, known, kept)
    unique = [set(key.columns) for key in target.shape.keys if key.kind != "INDEX_KEY"]
    upserts = keys and options.enable_upsert and dialect.types.typed_columns
    has_index = {columns[name].name for name in keys} in unique
    if upserts and not has_index and target.empties and options.primary_keys is None:
        options = options.model_copy(update={"enable_upsert": False})  # there are no old rows to meet
    elif upserts and not has_index:
        raise ConfigError(
            f"the table {target.id.name!r} has no unique index on the key ({', '.join(keys)}). "
            "Add one, or set primary_keys = []",
            option="primary_keys",
        )
    target.mappings.append(ColumnMapping(table, options, keys, columns, target.shape.spares_children))


def find_column(known: Sequence[StoredColumn], name: str, inputs: Sequence[str]) -> StoredColumn | None:
    """The column with this exact name, or else in another case: `ID` beside `id` is hardly a new column."""
    exact = [column for column in known if column.name == name]
    loose = [c for c in known if c.name.lower() == name.lower() and c.name not in inputs]
    return next(iter(exact or loose), None)


def _check_referrers(dialect: Dialect, target: Target, targets: Mapping[TableId, Target]) -> None:
    for referrer, cascades in target.referrers.items():
        also_emptied = referrer in targets and (targets[referrer].empties or targets[referrer].recreates)
        if (target.empties and cascades and not also_emptied) or (
            target.recreates and dialect.staging.renames_tables
        ):
            raise ConfigError(
                f"to overwrite {target.id} would also change {referrer}, which has a foreign key to it. "
                "Upsert with primary_keys instead, or drop the foreign key.",
                option="data_save_mode" if target.empties else "schema_save_mode",
            )


def _check_distinct(table: Table, names: list[str]) -> None:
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
    if mapping.options.query or dialect.job.window:
        return False
    return all(
        dialect.reader.relays(stored.native)
        and column.native_type == (dialect.types.kind, stored.native)
        and not (stored.required and column.nullable)
        and (stored.required or column.name not in mapping.keys)
        for column, stored in zip(mapping.table.columns, mapping.columns.values(), strict=True)
    )
