"""The steps of a load that create a table or a column, unless another run of a backfill was first."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from seatunnel_connectors.jdbc.connection import Connection, ensure
from seatunnel_connectors.jdbc.dialect import Dialect, StoredColumn, StoredTable, as_json
from seatunnel_core.api import Json, TableId, TransientError


def new_table(dialect: Dialect, table: TableId, shape: StoredTable) -> Json:
    return _step(dialect.create_table(table, shape), table, shape.columns)


def new_column(dialect: Dialect, table: TableId, column: StoredColumn) -> Json:
    return _step(dialect.add_column(table, column), table, [column]) | {"column": column.name}


def taken_table(table: TableId, shape: StoredTable) -> Json:
    """Only checks the table that has taken this name."""
    return _step([], table, shape.columns)


def _step(statements: list[str], table: TableId, columns: Sequence[StoredColumn]) -> Json:
    return {"create": statements, "table": as_json(table), "types": [[c.name, c.native] for c in columns]}


def run(dialect: Dialect, connection: Connection, step: Json) -> None:
    table = TableId(*step["table"])

    def types_found() -> dict[str, str] | None:
        if (found := dialect.find_table(connection, table)) is None:
            return None
        types = {dialect.fold(column.name): column.native for column in found.columns}
        return None if "column" in step and dialect.fold(step["column"]) not in types else types

    def create() -> None:
        with connection.savepoint() if dialect.transactional_ddl else nullcontext():
            for statement in step["create"]:
                connection.execute(statement)

    if (theirs := ensure(types_found, create)) is None:
        return
    # The values were checked against the planned types, and the server would round them to others.
    for name, planned in step["types"]:
        native = theirs.get(dialect.fold(name))
        if native is None or dialect.bare_type(native) != dialect.bare_type(planned):
            found = f"the column {name!r} as {native}, not {planned}" if native else f"no column {name!r}"
            raise TransientError(
                f"{table} changed during the load, and has {found}. If this recurs, alter the table to match."
            )
