"""Cuts a table into ranges of a key or of its pages, for readers that work side by side."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import Column, Json

_FIRST_STEP_ROWS = 1000
_STEP_SECONDS = 0.5
_MOST_GROWTH = 4


def estimates(dialect: Dialect, connection: Connection, reads: Sequence[Read]) -> dict[str, int]:
    """By table id, roughly how many rows those reads have that can be cut by pages."""
    tables = {
        read.whole: str(read.table.id)
        for read in reads
        if read.whole and not (read.cursor or read.options.partition_column or read.options.partition_num)
    }
    return {
        tables[table]: rows for table, rows in dialect.reader.estimate_rows(connection, list(tables)).items()
    }


def page_ranges(
    dialect: Dialect, connection: Connection, reads: Sequence[Read], least_rows: int
) -> dict[str, list[str]]:
    """By table id, the ranges of pages to read. A table gets as many as its share of the rows calls for."""
    sizes = estimates(dialect, connection, reads)
    total = sum(sizes.values()) or 1
    ranges: dict[str, list[str]] = {}
    for read in reads:
        if read.whole and (rows := sizes.get(name := str(read.table.id))) is not None:
            count = min(round(dialect.job.parallelism * rows / total), rows // least_rows)
            ranges[name] = dialect.reader.page_ranges(connection, read.whole, count) if count > 1 else []
    return ranges


def key_ranges(
    dialect: Dialect, connection: Connection, read: Read, conditions: list[str], least_rows: int
) -> list[list[str]]:
    """Cut a read into splits, and return the conditions of each. Every row meets those of exactly one."""
    key = _split_key(dialect, read)
    values = key_bounds(dialect, connection, read, conditions, least_rows)
    if key is None or not values:
        return [conditions]
    name = dialect.sql.quote(key.name)
    bounds = [dialect.sql.bound_literal(value, key) for value in values]
    inner = (f"{name} >= {low} AND {name} < {high}" for low, high in pairwise(bounds))
    ranges = [f"{name} < {bounds[0]} OR {name} IS NULL", *inner, f"{name} >= {bounds[-1]}"]
    return [[*conditions, one] for one in ranges]


def key_bounds(
    dialect: Dialect, connection: Connection, read: Read, conditions: list[str], least_rows: int
) -> list[Json]:
    """The key at which each split of a read starts, apart from the first.

    The database picks them, by counting rows in its own order, so skew and collations do no harm.
    """
    key = _split_key(dialect, read)
    wanted = read.options.partition_num or dialect.job.parallelism
    if key is None or wanted == 1:
        return []
    name = dialect.sql.quote(key.name)
    rows = int(connection.value(read.select(dialect, f"count({name})", *conditions)))
    count = min(wanted, rows if read.options.partition_num else rows // least_rows)
    bounds: list[Json] = []
    while len(bounds) < count - 1:
        after = f"{name} > {dialect.sql.bound_literal(bounds[-1], key)}" if bounds else f"{name} IS NOT NULL"
        skip = rows // count - 1 if bounds else rows // count  # the last bound is the split's first row
        if (value := _nth_key(dialect, connection, read, key, [*conditions, after], skip)) is None:
            break
        bounds.append(value)
    return bounds


def steps(
    dialect: Dialect, connection: Connection, read: Read, conditions: list[str], start: Json
) -> Iterator[tuple[list[str], Json]]:
    """Cut a split into ranges of its key that each take half a second, for a load that can be resumed.

    Each comes as its conditions, and the key at which the next one starts. That is None for the last, and
    for a table with no index to cut it by.
    """
    leading = (read.table.column(key.columns[0]) for key in read.table.keys)
    key = next((column for column in leading if _can_cut_by(dialect, read, column)), None)
    if key is None:
        yield conditions, None
        return
    name, rows = dialect.sql.quote(key.name), _FIRST_STEP_ROWS
    while True:
        began = time.monotonic()
        low = None if start is None else dialect.sql.bound_literal(start, key)
        after = f"{name} > {low}" if low else f"{name} IS NOT NULL"
        start = _nth_key(dialect, connection, read, key, [*conditions, after], rows)
        limits = [f"{name} >= {low}"] if low else []
        if start is not None:
            high = dialect.sql.bound_literal(start, key)
            limits.append(f"{name} < {high}" if low else f"{name} < {high} OR {name} IS NULL")
        yield [*conditions, *limits], start
        if start is None:
            return
        speed_up = _STEP_SECONDS / max(time.monotonic() - began, 0.001)
        rows = max(_FIRST_STEP_ROWS, int(rows * min(speed_up, _MOST_GROWTH)))


def select_bound(dialect: Dialect, connection: Connection, column: Column, query: str) -> Any:
    """A column's value in the one row of a query, in the form that `Sql.bound_literal` takes."""
    selected = dialect.sql.bound(dialect.sql.quote(column.name), column)
    return dialect.sql.plain_bound(connection.value(f"SELECT {selected} FROM {dialect.sql.subquery(query)}"))


def _nth_key(
    dialect: Dialect, connection: Connection, read: Read, key: Column, conditions: list[str], skip: int
) -> Json:
    """The key of the row that comes after `skip` others, as plain data. None if there is none."""
    name = dialect.sql.quote(key.name)
    one = dialect.sql.limited(f"{read.select(dialect, name, *conditions)} ORDER BY {name}", 1, skip)
    value = select_bound(dialect, connection, key, one)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, str | int | float) else None


def _split_key(dialect: Dialect, read: Read) -> Column | None:
    table = read.table
    named = read.options.partition_column
    given = [name for name in table.names if named and name.lower() == named.lower()]
    candidates = given or [*table.key(), *table.key("UNIQUE_KEY")]
    return next(
        (column for column in map(table.column, candidates) if _can_cut_by(dialect, read, column)), None
    )


def _can_cut_by(dialect: Dialect, read: Read, column: Column) -> bool:
    """The bounds of a range may be stored, so they must not be values that the job masks."""
    is_private = column.name in dialect.private_columns.get(read.table.id, ())
    return not is_private and dialect.types.is_ordered(column)
