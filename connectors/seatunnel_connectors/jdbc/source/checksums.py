"""Has the server sum up ranges of a table's keys, and narrows a read to the rows that may differ."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.reads import Read

_RANGES = 4096


def sum_ranges(
    dialect: Dialect, read: Read, key: Sequence[str], columns: Sequence[str]
) -> dict[int, tuple[int, int]]:
    """For each range that has rows, their count and the sum of their hashes. It takes one scan."""
    row_hash = dialect.sql.row_hash(read.table.select(list(columns)).columns)
    query = read.select(dialect, f"{_range_of(dialect, read, key)}, count(*), sum({row_hash})")
    with dialect.client.connect("read") as connection:
        connection.begin()
        sums = connection.rows(f"{query} GROUP BY 1")
        dialect.reader.check_snapshot(connection)
    return {int(part): (int(rows), int(total)) for part, rows, total in sums}


def within_ranges(dialect: Dialect, read: Read, key: Sequence[str], ranges: Collection[int]) -> Read:
    """The read, with only the rows in these ranges."""
    return read if len(ranges) == _RANGES else _among(dialect, read, _range_of(dialect, read, key), ranges)


def with_numbers(dialect: Dialect, read: Read, column: str, numbers: Collection[int]) -> Read:
    """The read, with only the rows that have one of these numbers in a column."""
    return _among(dialect, read, dialect.sql.quote(column), numbers)


def _range_of(dialect: Dialect, read: Read, key: Sequence[str]) -> str:
    return f"({dialect.sql.row_hash(read.table.select(list(key)).columns)} & {_RANGES - 1})"


def _among(dialect: Dialect, read: Read, expression: str, numbers: Collection[int]) -> Read:
    condition = f"{expression} IN ({', '.join(map(str, sorted(numbers)))})"
    return replace(read, query=read.select(dialect, "*", condition), whole=None)
