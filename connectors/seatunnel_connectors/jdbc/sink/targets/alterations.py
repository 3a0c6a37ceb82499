"""What a source's schema change does to a target, as plain data.

A load makes all its alterations first. Rows that were staged before one go to the columns as they then are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from seatunnel_connectors.jdbc import narrowing
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.catalog import INTERNAL_PREFIX
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.sink.staged import Alteration
from seatunnel_connectors.jdbc.sink.steps import Alter, ChangeColumn, Execute
from seatunnel_connectors.jdbc.sink.targets import creation
from seatunnel_connectors.jdbc.sink.targets.target import ColumnMapping, Target, cased, find_column
from seatunnel_core.api import Column, DataError, SchemaChange, TableId, TransientError


def follow(
    dialect: Dialect, connection: Connection, target: Target, mapping: ColumnMapping, change: SchemaChange
) -> tuple[ColumnMapping, list[Alteration]]:
    """Plan a schema change: returns the table's new mapping, and the alterations that lead there.

    `target.shape` has them from now on, though the database does not until the commit. Raises DataError if
    the target cannot follow.
    """
    table = change.table
    options = mapping.options
    origins = {name: name for name in mapping.columns if name in table.names and name not in change.renamed}
    origins |= {new: old for old, new in change.renamed.items() if old in mapping.columns}
    alterations: list[Alteration] = []

    def alter(old: StoredColumn | None, new: StoredColumn | None) -> None:
        others = {dialect.sql.fold(c.name) for c in target.shape.columns if not old or c.name != old.name}
        if new and dialect.sql.fold(new.name) in others:
            raise _refusal(table.id, f"{target.id} already has a column {new.name!r}. Drop that one")
        if new and (problem := dialect.catalog.name_problem(new.name)):
            raise _refusal(table.id, f"it needs the name {new.name!r}, but {problem}")
        if not target.modes.may_create:
            raise _refusal(table.id, "schema_save_mode forbids altering the target. Remove that option")
        if old and not dialect.ddl.alters_columns:
            raise _refusal(table.id, "through this kind of url, columns can only be added")
        alterations.append(Alteration(old.name if old else None, new))
        target.shape = altered(target.shape, alterations[-1])

    for name, current in mapping.columns.items():
        if name in mapping.keys and name not in origins.values():
            raise _refusal(table.id, f"its key column {name!r} is gone")
        if name not in origins.values():
            may_drop = not (mapping.is_log or target.keeps_removed_rows)
            if retirement := retire(dialect, connection, target, current, may_drop=may_drop):
                alter(current, retirement.new)
    stored_as = {name: mapping.columns[origin] for name, origin in origins.items()}
    renamed = {name: stored_as[name].name for name, origin in origins.items() if origin != name}
    for name, new_name in _renames(renamed, mapping):
        current = stored_as[name]
        stored_as[name] = replace(current, name=new_name)
        alter(current, stored_as[name])
    for column in table.columns:
        dialect.ddl.create_namespace(connection, target.id, [column])
        origin = origins.get(column.name)
        key_size = len(mapping.keys) if origin in mapping.keys else 0
        native = dialect.types.native_type(connection, column, target.id, key_size)
        if origin is None:
            name = cased(options, column.name)
            free = [c for c in target.shape.columns if c not in stored_as.values()]
            found = find_column(free, name, table.names)
            stored_as[column.name] = found or creation.fitted_column(
                dialect, target.shape, column, StoredColumn(name, native, comment=column.comment)
            )
            if not found:
                alter(None, stored_as[column.name])
        elif _outgrows(dialect, mapping.table.column(origin), column, stored_as[column.name], native):
            current = stored_as[column.name]
            stored_as[column.name] = creation.fitted_column(
                dialect, target.shape, column, replace(current, native=native)
            )
            alter(current, stored_as[column.name])
    keys = tuple(name for key in mapping.keys for name, origin in origins.items() if origin == key)
    return ColumnMapping(table, options, keys, {name: stored_as[name] for name in table.names}), alterations


def _renames(before: dict[str, str], mapping: ColumnMapping) -> Iterator[tuple[str, str]]:
    """By way of other names, if one column takes the name of another."""
    wanted = {name: new for name, old in before.items() if (new := cased(mapping.options, name)) != old}
    if {name.lower() for name in wanted.values()} & {before[name].lower() for name in wanted}:
        yield from ((name, f"{INTERNAL_PREFIX}{number}") for number, name in enumerate(wanted))
    yield from wanted.items()


def _outgrows(dialect: Dialect, old: Column, new: Column, current: StoredColumn, native: str) -> bool:
    """Whether to give the target's column the type `native`. It never gets one that could change a value."""
    if (old.type, old.length, old.native_type) == (new.type, new.length, new.native_type):
        return False
    return native != current.native and holds(dialect, native, current)


def holds(dialect: Dialect, native: str, current: StoredColumn) -> bool:
    """Whether a column's values all fit another type."""
    before = Column(
        current.name,
        dialect.types.arrow_type(current.native),
        length=dialect.types.length(current.native),
        native_type=(dialect.types.kind, current.native),
    )
    return not narrowing.problem(dialect, before, native)


def retire(
    dialect: Dialect, connection: Connection, target: Target, column: StoredColumn, *, may_drop: bool
) -> Alteration | None:
    """What becomes of a column that the input has lost. If it must stay, new rows leave it NULL."""
    if (
        may_drop
        and not target.is_new
        and (views := dialect.catalog.views_using(connection, target.id, column.name))
    ):
        target.warnings.append(
            f"the source has dropped the column {column.name!r}, which stays in {target.id} since "
            f"{', '.join(views)} uses it. It is no longer written: change that, and drop the column."
        )
    elif may_drop:
        return Alteration(column.name, None)
    return Alteration(column.name, replace(column, required=False)) if column.required else None


def _refusal(table: TableId, reason: str) -> DataError:
    return DataError(f"the columns of table {table} have changed, and {reason}.")


def altered(shape: StoredTable, alteration: Alteration) -> StoredTable:
    """A table after an alteration. A dropped column takes its keys and indexes with it."""
    old, new = alteration.old, alteration.new
    if not old:
        assert new
        return replace(shape, columns=(*shape.columns, new))
    if not new:
        columns = tuple(column for column in shape.columns if column.name != old)
        return replace(shape, columns=columns, keys=tuple(k for k in shape.keys if old not in k.columns))
    columns = tuple(new if column.name == old else column for column in shape.columns)
    keys = tuple(
        replace(key, columns=tuple(new.name if name == old else name for name in key.columns))
        for key in shape.keys
    )
    return replace(shape, columns=columns, keys=keys)


def step(dialect: Dialect, table: TableId, alteration: Alteration) -> Alter:
    """The step that makes an alteration to an existing table."""
    old, new = alteration.old, alteration.new
    if not old:
        assert new
        return Alter(creation.new_column(dialect, table, new), table, new.name, while_present=False)
    if new and new.name != old:
        return Alter(Execute(dialect.ddl.rename_column(table, old, new.name)), table, old, while_present=True)
    return Alter(ChangeColumn(table, old, new), table, old, while_present=True)


def statements(dialect: Dialect, connection: Connection, change: ChangeColumn) -> list[str]:
    """The statements of a step, for the table as it is now."""
    found = dialect.catalog.find_table(connection, change.table)
    if not found or all(column.name != change.column for column in found.columns):
        raise TransientError(f"{change.table} has lost its column {change.column!r} during the load.")
    if change.new is None:
        return dialect.ddl.drop_column(connection, change.table, change.column)
    return dialect.ddl.change_column(connection, change.table, found, change.new)
