"""The steps of a load that create a table or a column, unless another run or another sink was first."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

import pyarrow as pa

from seatunnel_connectors.jdbc import narrowing
from seatunnel_connectors.jdbc.client import Connection, ensure
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect, StoredColumn, StoredTable, as_json
from seatunnel_core.api import Json, TableId, TransientError


def new_table(dialect: Dialect, table: TableId, shape: StoredTable) -> Json:
    return _step(dialect.create_table(table, shape), table, shape.columns)


def new_column(dialect: Dialect, table: TableId, column: StoredColumn) -> Json:
    return _step(dialect.add_column(table, column), table, [column]) | {"column": column.name}


def _step(statements: list[str], table: TableId, columns: Sequence[StoredColumn]) -> Json:
    return {"create": statements, "table": as_json(table), "types": [[c.name, c.native] for c in columns]}


def run(dialect: Dialect, connection: Connection, step: Json) -> None:
    table = TableId(*step["table"])

    def find() -> StoredTable | None:
        found = dialect.find_table(connection, table)
        lacks = "column" in step and dialect.fold(step["column"]) not in _types(dialect, found)
        return None if lacks else found

    def create() -> None:
        with connection.savepoint() if dialect.transactional_ddl else nullcontext():
            for statement in step["create"]:
                connection.execute(statement)

    if theirs := ensure(find, create):
        check_fit(dialect, table, [StoredColumn(*column) for column in step["types"]], theirs)


def check_fit(
    dialect: Dialect, table: TableId, planned: Sequence[StoredColumn], found: StoredTable | None
) -> None:
    """The values were checked against the planned types, and the server would round them to others."""
    types = _types(dialect, found)
    for column in planned:
        native = types.get(dialect.fold(column.name))
        if native is None or not _keeps_values(dialect, column.native, native):
            has = f"the column {column.name!r} as {native}" if native else f"no column {column.name!r}"
            raise TransientError(
                f"{table} changed during the load, and has {has}. "
                f"If this recurs, alter the table so that it takes {column.native} there."
            )


def _types(dialect: Dialect, found: StoredTable | None) -> dict[str, str]:
    return {dialect.fold(column.name): column.native for column in found.columns} if found else {}


def _keeps_values(dialect: Dialect, planned: str, found: str) -> bool:
    """Whether the server copies a value from the one type to the other unchanged, or else refuses it."""
    ours, theirs = dialect.arrow_type(planned), dialect.arrow_type(found)
    planned, found = dialect.bare_type(planned), dialect.bare_type(found)
    if planned == found:
        return True
    if planned.lower().startswith(("varchar", "character varying")):
        is_longer = found.partition("(")[0] == planned.partition("(")[0]
        is_longer &= dialect.length(found) > dialect.length(planned) > 0
        return is_longer or found.lower() in ("text", "longtext")
    if pa.types.is_integer(ours) and pa.types.is_integer(theirs):
        return found != "year"  # which adds a century to small numbers
    if pa.types.is_decimal(theirs):
        is_exact = pa.types.is_integer(ours) or pa.types.is_decimal(ours)
    else:
        is_exact = found in ("double", "double precision") and pa.types.is_integer(ours)
    return is_exact and not narrowing.is_wider(ours, theirs)
