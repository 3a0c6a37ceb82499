"""What a source's schema change does to a target, as plain data.

A load makes all its alterations first. Rows that were staged before one go to the columns as they then are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace

from seatunnel_connectors.jdbc import narrowing
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import (
    INTERNAL_PREFIX,
    Dialect,
    StoredColumn,
    StoredTable,
)
from seatunnel_connectors.jdbc.sink import creation
from seatunnel_connectors.jdbc.sink.target import (
    MAY_CHANGE_THE_TABLE,
    ColumnMapping,
    Target,
    cased,
    find_column,
)
from seatunnel_core.api import Column, DataError, Json, SchemaChange, TableId


def follow(
    dialect: Dialect, connection: Connection, target: Target, mapping: ColumnMapping, change: SchemaChange
) -> tuple[ColumnMapping, list[Json]]:
    """The mapping after the change, and the alterations on the way, which `target.shape` then has."""
    table, options = change.table, mapping.options
    origins = {name: name for name in mapping.columns if name in table.names and name not in change.renamed}
    origins |= {new: old for old, new in change.renamed.items() if old in mapping.columns}
    alterations: list[Json] = []

    def alter(old: StoredColumn | None, new: StoredColumn | None) -> None:
        others = {dialect.fold(c.name) for c in target.shape.columns if not old or c.name != old.name}
        if new and dialect.fold(new.name) in others:
            raise _refusal(table.id, f"{target.id} already has a column {new.name!r}. Drop that one")
        if new and (problem := dialect.name_problem(new.name)):
            raise _refusal(table.id, f"it needs the name {new.name!r}, but {problem}")
        if options.schema_save_mode not in MAY_CHANGE_THE_TABLE:
            raise _refusal(table.id, "schema_save_mode forbids altering the target. Remove that option")
        if old and not dialect.alters_columns:
            raise _refusal(table.id, "columns can only be added through a SQLAlchemy URL")
        alterations.append({"old": old and old.name, "new": new and asdict(new)})
        target.shape = altered(target.shape, alterations[-1])

    for name, place in mapping.columns.items():
        if name in mapping.keys and name not in origins.values():
            raise _refusal(table.id, f"its key column {name!r} is gone")
        if name not in origins.values() and not mapping.is_log:  # a log keeps its history
            alter(place, None)
    places = {name: mapping.columns[origin] for name, origin in origins.items()}
    for name, new_name in _renames(
        {name: places[name].name for name in origins if origins[name] != name}, mapping
    ):
        alter(places[name], renamed := replace(places[name], name=new_name))
        places[name] = renamed
    for column in table.columns:
        dialect.create_namespace(connection, target.id, [column])
        native = dialect.native_type(
            connection, column, target.id, len(mapping.keys) * (origins.get(column.name) in mapping.keys)
        )
        if column.name not in origins:
            name = cased(options, column.name)
            free = [c for c in target.shape.columns if c not in places.values()]
            if not (found := find_column(free, name, table.names)):
                alter(None, found := StoredColumn(name, native, comment=column.comment))
            places[column.name] = found
        elif _outgrows(
            dialect, mapping.table.column(origins[column.name]), column, places[column.name], native
        ):
            alter(places[column.name], widened := replace(places[column.name], native=native))
            places[column.name] = widened
    keys = tuple(name for key in mapping.keys for name, origin in origins.items() if origin == key)
    return ColumnMapping(table, options, keys, {name: places[name] for name in table.names}), alterations


def _renames(stored: dict[str, str], mapping: ColumnMapping) -> Iterator[tuple[str, str]]:
    """By way of other names, if one column takes the name of another."""
    wanted = {name: new for name, old in stored.items() if (new := cased(mapping.options, name)) != old}
    if {name.lower() for name in wanted.values()} & {stored[name].lower() for name in wanted}:
        yield from ((name, f"{INTERNAL_PREFIX}{number}") for number, name in enumerate(wanted))
    yield from wanted.items()


def _outgrows(dialect: Dialect, old: Column, new: Column, place: StoredColumn, native: str) -> bool:
    """Whether to give the target's column the type `native`. It never gets one that could change a value."""
    if (old.type, old.length, old.native_type) == (new.type, new.length, new.native_type):
        return False
    kept = dialect.arrow_type(place.native)
    stored = Column(
        place.name, kept, length=dialect.length(place.native), native_type=(dialect.kind, place.native)
    )
    return native != place.native and not narrowing.problem(dialect, stored, native)


def _refusal(table: TableId, reason: str) -> DataError:
    return DataError(f"the columns of table {table} have changed, and {reason}.")


def altered(shape: StoredTable, alteration: Json) -> StoredTable:
    old, new = alteration["old"], alteration["new"] and StoredColumn(**alteration["new"])
    columns = [new if c.name == old else c for c in shape.columns] if old else [*shape.columns, new]
    keys = (
        replace(key, columns=tuple(new.name if name == old else name for name in key.columns))
        for key in shape.keys
        if new or old not in key.columns
    )
    return replace(shape, columns=tuple(filter(None, columns)), keys=tuple(keys))


def steps(dialect: Dialect, table: TableId, alteration: Json) -> list[Json]:
    """Each is due only `while` a column is there, or is not: one that commits by itself may be retried."""
    old, new = alteration["old"], alteration["new"] and StoredColumn(**alteration["new"])
    if not old:
        return [creation.new_column(dialect, table, new) | {"while": [new.name, False]}]
    if not new:
        statements = [dialect.drop_column(table, old)]
    elif new.name != old:
        statements = [dialect.rename_column(table, old, new.name)]
    else:
        statements = dialect.retype_column(table, new)
    return [{"sql": sql, "while": [old, True]} for sql in statements]
