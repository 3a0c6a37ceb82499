"""`cursor_column`: works out what is new in a table since its last position.

A position is the greatest cursor value seen, `high`, and a window behind it from `floor` on, in which rows
may still appear: ties, and late commits. `seen` has a fingerprint of each row in the window, and of each
whose cursor is NULL. The window is compared row by row; what lies between two windows is simply read.
"""

from __future__ import annotations

import datetime as dt
import math
import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa

from seatunnel_connectors.jdbc import sql_text
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.options import JdbcSourceOptions
from seatunnel_connectors.jdbc.source.ranges import select_bound
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_core.api import ConfigError, DataError, Json

_DIGITS = 16


@dataclass(frozen=True)
class NewRows:
    """Which rows of a table are new, and its position once they are read."""

    position: Json
    between: list[str] | None = None
    """The conditions for rows that are all new, if there are any."""
    edges: str = ""
    """The condition for rows that may be."""
    wanted: Counter[str] = field(default_factory=Counter)
    """The fingerprints of those that are."""
    compared: list[str] = field(default_factory=list)
    """The columns that the fingerprints cover."""
    is_behind: bool = False
    """Whether the table has rows, and all are before the position, as when it was reloaded with new ids."""


def pack(fingerprints: Counter[str]) -> str:
    """Fingerprints as the one string that a position stores."""
    return "".join(sorted(fingerprints.elements()))


def unpack(text: str) -> Counter[str]:
    """The reverse of `pack`."""
    return Counter(text[start : start + _DIGITS] for start in range(0, len(text), _DIGITS))


def find_new_rows(
    dialect: Dialect, connection: Connection, options: JdbcSourceOptions, read: Read, last: Json
) -> NewRows:
    """Compare a table with its `last` position. The connection should be in one snapshot throughout."""
    cursor = read.cursor
    table = read.table
    assert cursor
    if not dialect.types.is_ordered(cursor):
        raise ConfigError(
            f"{cursor.name!r} cannot be a cursor. Name a time or a number.", option="cursor_column"
        )
    if last and last["column"] != cursor.name:
        raise ConfigError(
            f"the position of table {table.id} is by {last['column']!r}. Put that back, or read it "
            f"again with `--full-refresh --table {table.id}`.",
            option="cursor_column",
        )
    name = dialect.sql.quote(cursor.name)

    def compare(operator: str, value: Any) -> str:
        return f"{name} {operator} {dialect.sql.bound_literal(value, cursor)}"

    def any_row(*conditions: str) -> bool:
        return bool(connection.rows(dialect.sql.limited(read.select(dialect, "1", *conditions), 1)))

    def fingerprints(names: list[str], condition: str) -> Counter[str]:
        def select(what: str) -> str:
            return read.select(dialect, what, condition)

        compared = table.select(names).columns
        with closing(dialect.reader.fetch_fingerprints(connection, select, [], compared)) as parts:
            return Counter(one for (part,) in parts for one in part.cast(pa.string()).to_pylist())

    if options.cursor_nulls == "FAIL" and any_row(f"{name} IS NULL"):
        raise DataError(
            f"table {table.id} has rows whose {cursor.name!r} is NULL. Fill it in, or set cursor_nulls."
        )
    old_floor, old_high = (last["floor"], last["high"]) if last else (None, None)
    unread = f"{name} IS NOT NULL" if old_high is None else compare(">=", old_floor)
    greatest = dialect.sql.limited(f"{read.select(dialect, name, unread)} ORDER BY {name} DESC", 1)
    high = select_bound(dialect, connection, cursor, greatest)
    nulls = [f"{name} IS NULL"] if options.cursor_nulls == "READ" and cursor.nullable else []
    if high is None:
        floor, high = old_floor, old_high
        between, window, edges = None, [], []
    else:
        floor = _look_back(dialect, high, read.cursor_lookback, read)
        window = [f"{compare('>=', floor)} AND {compare('<=', high)}"]
        between = [compare("<", floor)]
        edges = [f"{unread} AND {window[0]}"]
        if old_high is not None:
            between.append(compare(">", old_high))
            edges.append(f"{unread} AND {compare('<=', old_high)}")
    # Neither a column that is added, nor one that differs in each run, must make the rows look new.
    made_up = sql_text.made_up_columns(dialect, read.options.query) if read.options.query else set()
    lasting = [column for column in table.names if column == cursor.name or column.lower() not in made_up]
    compared = [column for column in last["columns"] if column in table.names] if last else lasting
    has_stayed = bool(window) and (floor, high) == (old_floor, old_high)  # the edges are then the window
    # The window comes first: with no snapshot, a row that arrives between the two is repeated, and not lost.
    in_window = fingerprints(lasting, _either(window + nulls))
    is_known = has_stayed and compared == lasting
    at_edges = in_window if is_known else fingerprints(compared, _either(edges + nulls))
    wanted = at_edges - unpack(last["seen"] if last else "")
    seen = pack(in_window)
    position = {"column": cursor.name, "floor": floor, "high": high, "columns": lasting, "seen": seen}
    if last and not window and not seen:
        position = last  # a filter may only be hiding the rows that it has fingerprints of
    is_behind = not window and old_high is not None and any_row(f"{name} IS NOT NULL")
    all_new = between if between and not has_stayed and any_row(*between) else None
    return NewRows(position, all_new, _either(edges + nulls), wanted, compared, is_behind)


def _either(conditions: list[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or "1 = 0"


def _look_back(dialect: Dialect, high: Any, distance: float, read: Read) -> Any:
    cursor = read.cursor
    assert cursor
    text = str(high)
    moment = re.match(r"(?!0000)\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d(?::\d\d)?)?", text)
    is_numeric = dialect.types.is_number_as_text(cursor)
    is_text = isinstance(high, str) and pa.types.is_string(cursor.type) and not is_numeric
    is_number = not is_text and re.fullmatch(r"-?[\d.]+(e[+-]?\d+)?", text)
    if not (is_text or is_number or moment or pa.types.is_time(cursor.type)):
        raise DataError(
            f"table {read.table.id} has a {cursor.name!r} that no later row could pass, such as infinity. "
            "Leave such rows out with where_condition."
        )
    if not distance:
        return high
    if is_number:
        floor = math.floor(Decimal(text)) - math.ceil(distance)
        return str(floor) if isinstance(high, str) else floor
    if not moment:
        raise ConfigError(
            f"{cursor.name!r} is not a time or a number. Remove this option.", option="cursor_lookback"
        )
    # Spelled as the value is, since SQLite compares these as text.
    earlier = dt.datetime.fromisoformat(moment[0]) - dt.timedelta(seconds=math.ceil(distance))
    return earlier.isoformat(moment[1] or " ")[: len(moment[0])]
