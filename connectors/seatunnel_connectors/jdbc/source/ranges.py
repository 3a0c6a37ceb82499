"""Cuts a table into ranges of a key, for readers that work side by side."""

from __future__ import annotations

from decimal import Decimal
from itertools import pairwise

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import Column


def key_ranges(
    dialect: Dialect, connection: Connection, read: Read, conditions: list[str], least_rows: int
) -> list[list[str]]:
    """Cut a read into splits, and return the conditions of each. Every row meets those of exactly one.

    The database picks the bounds, by counting rows in its own order, so skew and collations do no harm.
    """
    key = _split_key(dialect, read)
    wanted = read.options.partition_num or dialect.job.parallelism
    if key is None or wanted == 1:
        return [conditions]
    name = dialect.sql.quote(key.name)
    rows = int(connection.value(read.select(dialect, f"count({name})", *conditions)))
    count = min(wanted, rows if read.options.partition_num else rows // least_rows)
    bounds: list[str] = []
    while len(bounds) < count - 1:
        after = f"{name} > {bounds[-1]}" if bounds else f"{name} IS NOT NULL"
        ordered = f"{read.select(dialect, name, *conditions, after)} ORDER BY {name}"
        skip = rows // count - 1 if bounds else rows // count  # the last bound is the split's first row
        one = dialect.sql.limited(ordered, 1, skip)
        value = connection.value(f"SELECT {dialect.sql.bound(name, key)} FROM {dialect.sql.subquery(one)}")
        if not isinstance(value, str | int | float | Decimal):
            break
        bounds.append(dialect.sql.bound_literal(value, key))
    if not bounds:
        return [conditions]
    inner = (f"{name} >= {low} AND {name} < {high}" for low, high in pairwise(bounds))
    ranges = [f"{name} < {bounds[0]} OR {name} IS NULL", *inner, f"{name} >= {bounds[-1]}"]
    return [[*conditions, one] for one in ranges]


def _split_key(dialect: Dialect, read: Read) -> Column | None:
    table = read.table
    named = read.options.partition_column
    given = [name for name in table.names if named and name.lower() == named.lower()]
    candidates = given or [*table.key(), *table.key("UNIQUE_KEY")]
    return next(
        (column for column in map(table.column, candidates) if dialect.types.is_ordered(column)), None
    )
