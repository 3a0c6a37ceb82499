"""A cursor table's position, beyond its rows: what it was reached with, and how to move it by hand."""

from __future__ import annotations

import datetime as dt
import hashlib
import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.source.reads import Read
from seatunnel_connectors.jdbc.widening import widens
from seatunnel_core.api import BadValueError, Column, ConfigError, Json, convert, type_name
from seatunnel_core.kit.tables.modes import signatures

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def terms_of(read: Read) -> Json:
    """What a position remembers of its table, to tell later whether the rows behind it may have changed."""
    own_filter = hashlib.sha256(read.own_filter.encode()).hexdigest()[:16]
    return {"types": signatures(read.table), "key": list(read.table.key()), "filter": own_filter}


def has_other_filter(read: Read, last: Json) -> bool:
    """Whether the table's own filter has changed since the position."""
    now = terms_of(read)["filter"]
    return bool(last and last.get("filter", now) != now)


def find_changed_terms(dialect: Dialect, read: Read, last: Json) -> str | None:
    """Why the rows behind a position may now read differently, as far as the table's description tells."""
    assert read.cursor
    now = terms_of(read)
    if last["column"] != read.cursor.name:
        return "it has another cursor"
    if has_other_filter(read, last):
        return "its filter has changed"
    if last.get("key", now["key"]) != now["key"]:
        return "it has another key"
    for name, old in last.get("types", {}).items():
        new = now["types"].get(name, old)
        if name not in now["types"]:  # another may have taken its place, by a rename
            return f"it has lost its column {name!r}"
        if new != old and not (read.table.column(name).native_type and widens(dialect.types, old, new)):
            return f"its column {name!r} has another type"
    return None


def new_columns(read: Read, last: Json) -> list[str]:
    """The columns that the table has gained since the position."""
    return [name for name in read.table.names if name not in last.get("types", last["columns"])]


def has_values_behind(dialect: Dialect, connection: Connection, read: Read, last: Json) -> bool:
    """Whether a row that was read has a value in a new column, as a default gives it."""
    assert read.cursor
    cursor = dialect.sql.quote(read.cursor.name)
    behind = f"{cursor} IS NULL"
    if last["high"] is not None:
        behind += f" OR {cursor} <= {dialect.sql.bound_literal(last['high'], read.cursor)}"
    filled = " OR ".join(f"{dialect.sql.quote(name)} IS NOT NULL" for name in new_columns(read, last))
    return bool(connection.rows(dialect.sql.limited(read.select(dialect, "1", behind, filled), 1)))


def moved_to(dialect: Dialect, read: Read, last: Json, text: str) -> Json:
    """The position from which a run reads every row whose cursor is at least this value."""
    assert read.cursor
    try:
        value = _parse(dialect, read.cursor, text.strip(), last["high"] if last else None)
    except (BadValueError, ValueError, ArithmeticError):
        like = f", like {last['high']}" if last and last["high"] is not None else ""
        kind = read.cursor.native_type[1] if read.cursor.native_type else type_name(read.cursor.type)
        raise ConfigError(
            f"{text!r} is no value of {read.cursor.name!r}, the cursor of table {read.table.id}. "
            f"Give a {kind}{like}.",
            option="cursor_column",
        ) from None
    moved = {"column": read.cursor.name, "floor": value, "high": value, "columns": read.table.names}
    return (last or {}) | moved | {"seen": ""}


def _parse(dialect: Dialect, cursor: Column, text: str, high: Any) -> Any:
    """The value as `Sql.bound` would have selected it."""
    if not text:
        raise ValueError("it is empty")
    if pa.types.is_timestamp(cursor.type):
        moment = dt.datetime.fromisoformat(text)
        # Every session runs in UTC.
        return str(moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment)
    if dialect.types.is_number_as_text(cursor):
        return f"{Decimal(text):f}"
    if pa.types.is_string(cursor.type):
        if not (isinstance(high, str) and _DAY.match(high)):
            return text
        # SQLite keeps times as text and compares them so. They must then be spelled alike.
        dt.datetime.fromisoformat(text)
        return text[:10] + (high[10:11] or " ") + text[11:] if len(text) > 10 else text
    value = convert(pa.array([text]), cursor)[0].as_py()
    if isinstance(value, Decimal):
        return f"{value:f}" if cursor.native_type else float(value)
    return value if isinstance(value, int | float) else str(value)
