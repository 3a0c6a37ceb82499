"""The steps of a load that create a table or a column, unless another run or another sink was first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from seatunnel_connectors.jdbc.client import Connection, ensure
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn, StoredTable
from seatunnel_connectors.jdbc.sink.steps import Create
from seatunnel_core.api import Column, Table, TableId, TransientError


def fitted(
    dialect: Dialect,
    shape: StoredTable,
    table: Table,
    columns: Mapping[str, StoredColumn],
    known: Sequence[StoredColumn],
) -> tuple[StoredTable, dict[str, StoredColumn]]:
    """A planned table within the database's limits, and by input column, the column that then takes it.

    The columns that were `known` before keep their types, and so do those whose type the job declares.
    """
    made = {
        columns[column.name].name: column
        for column in table.columns
        if columns[column.name] not in known and not column.sink_type
    }
    shape = dialect.types.fit(shape, made) if made else shape
    by_name = {column.name: column for column in shape.columns}
    return shape, {name: by_name[column.name] for name, column in columns.items()}


def fitted_column(dialect: Dialect, shape: StoredTable, column: Column, stored: StoredColumn) -> StoredColumn:
    """A column that is added to a table, or that gets another type, within the database's limits."""
    others = (other for other in shape.columns if other.name != stored.name)
    return dialect.types.fit(replace(shape, columns=(*others, stored)), {stored.name: column}).columns[-1]


def new_table(dialect: Dialect, table: TableId, shape: StoredTable) -> Create:
    """The step that creates a table."""
    return Create(dialect.ddl.create_table(table, shape), table, {c.name: c.native for c in shape.columns})


def new_column(dialect: Dialect, table: TableId, column: StoredColumn) -> Create:
    """The step that adds a column."""
    return Create(dialect.ddl.add_column(table, column), table, {column.name: column.native}, column.name)


def create(dialect: Dialect, connection: Connection, step: Create) -> None:
    """Run the step. If another session was first, check that what it has made fits."""
    table = step.table

    def find() -> StoredTable | None:
        found = dialect.catalog.find_table(connection, table)
        lacks = step.column is not None and dialect.sql.fold(step.column) not in _types(dialect, found)
        return None if lacks else found

    def make() -> None:
        can_undo = dialect.ddl.transactional_ddl and connection.savepoints
        with connection.savepoint() if can_undo else nullcontext():
            for statement in step.statements:
                connection.execute(statement)

    if theirs := ensure(find, make):
        check_fit(dialect, table, [StoredColumn(name, native) for name, native in step.types.items()], theirs)


def check_fit(
    dialect: Dialect, table: TableId, planned: Sequence[StoredColumn], found: StoredTable | None
) -> None:
    """Raise unless a table that someone else has made takes the planned columns.

    The values were checked against the planned types, and the server would round them to others.
    """
    types = _types(dialect, found)
    for column in planned:
        native = types.get(dialect.sql.fold(column.name))
        if native is None or not dialect.types.keeps_values(column.native, native):
            has = f"the column {column.name!r} as {native}" if native else f"no column {column.name!r}"
            raise TransientError(
                f"{table} changed during the load, and has {has}. "
                f"If this recurs, alter the table so that it takes {column.native} there."
            )


def _types(dialect: Dialect, found: StoredTable | None) -> dict[str, str]:
    return {dialect.sql.fold(column.name): column.native for column in found.columns} if found else {}
