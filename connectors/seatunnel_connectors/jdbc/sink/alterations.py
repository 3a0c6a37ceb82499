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
from seatunnel_connectors.jdbc.sink import creation
from seatunnel_connectors.jdbc.sink.staged import Alteration
from seatunnel_connectors.jdbc.sink.steps import Alter, Execute
from seatunnel_connectors.jdbc.sink.target import ColumnMapping, Target, cased, find_column
from seatunnel_core.api import Column, DataError, SchemaChange, TableId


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
        if name not in origins.values() and not mapping.is_log:  # a log keeps its history
            alter(current, None)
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
    kept = dialect.types.arrow_type(current.native)
    before = Column(
        current.name,
        kept,
        length=dialect.types.length(current.native),
        native_type=(dialect.types.kind, current.native),
    )
    return native != current.native and not narrowing.problem(dialect, before, native)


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


def steps(dialect: Dialect, table: TableId, alteration: Alteration) -> list[Alter]:
    """The steps that make an alteration to an existing table."""
    old, new = alteration.old, alteration.new
    if not old:
        assert new
        return [Alter(creation.new_column(dialect, table, new), table, new.name, while_present=False)]
    if not new:
        statements = [dialect.ddl.drop_column(table, old)]
    elif new.name != old:
        statements = [dialect.ddl.rename_column(table, old, new.name)]
    else:
        statements = dialect.ddl.retype_column(table, new)
    return [Alter(Execute(sql), table, old, while_present=True) for sql in statements]
