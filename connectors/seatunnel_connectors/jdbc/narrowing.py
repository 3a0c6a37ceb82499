"""Finds, before any row moves, the columns that an existing table cannot take.

Only a database's declared types say how wide a column's values may be. A file's `bigint` or `string` is
often a guess, so such values are checked one by one instead.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect, StoredColumn
from seatunnel_connectors.jdbc.values import is_bytes, plain_type
from seatunnel_core.api import Column, ConfigError, Table, TableId, type_name


def check(
    dialect: Dialect,
    table: Table,
    target: TableId,
    stored: Sequence[StoredColumn],
    places: Mapping[str, StoredColumn],
) -> None:
    faults = [
        f"column {name!r} is {_spelled(table.column(name))}, {fault} {place.native}"
        for name, place in places.items()
        if (fault := problem(dialect, table.column(name), place.native))
    ]
    if faults:
        raise ConfigError(
            f"table {table.id} does not fit {target}: {'; '.join(faults)}. Alter the target, "
            "CAST the column, or set schema_save_mode = IGNORE to check each value instead.\n"
            f"  input:  {', '.join(f'{column.name} {_spelled(column)}' for column in table.columns)}\n"
            f"  target: {', '.join(f'{column.name} {column.native}' for column in stored)}",
            option="table",
        )


def _spelled(column: Column) -> str:
    return column.native_type[1] if column.native_type else type_name(column.type)


def problem(dialect: Dialect, column: Column, native: str) -> str | None:
    if column.native_type == (dialect.kind, native) or pa.types.is_null(column.type):
        return None
    source, target = plain_type(column.type), dialect.arrow_type(native)
    if pa.types.is_list(source) and pa.types.is_list(target):
        source, target = source.value_type, target.value_type
    ours, theirs = _family(source), _family(target)
    if theirs == "text":
        limit, same_kind = (
            dialect.length(native),
            column.native_type and column.native_type[0] == dialect.kind,
        )
        is_longer = column.length > limit if column.length else same_kind
        return "wider than" if column.native_type and limit and ours == "text" and is_longer else None
    if ours == theirs:
        return "wider than" if column.native_type and ours == "number" and is_wider(source, target) else None
    fits = (ours == "text" and not column.native_type) or (ours, theirs) == ("date", "timestamp")
    fits |= (ours, theirs) == ("instant", "timestamp") and dialect.keeps_instants_as_utc
    return None if fits else "which does not convert to"


def _family(data_type: pa.DataType) -> str:
    if pa.types.is_timestamp(data_type):
        return "instant" if data_type.tz else "timestamp"
    for name, *tests in (
        ("number", pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean),
        ("date", pa.types.is_date),
        ("time", pa.types.is_time),
        ("bytes", is_bytes),
        ("nested", pa.types.is_nested),
    ):
        if any(test(data_type) for test in tests):
            return str(name)
    return "text"


def is_wider(source: pa.DataType, target: pa.DataType) -> bool:
    if pa.types.is_boolean(target):
        return source not in (pa.bool_(), pa.int8())  # MySQL's BOOLEAN is a tinyint
    if pa.types.is_floating(source):
        return not pa.types.is_floating(target) or bool(source.bit_width > target.bit_width)
    (low, high, scale), (least, most, places) = _range(source), _range(target)
    if pa.types.is_floating(target):
        return bool(high * 10**scale > most)
    return low < least or high > most or scale > places


def _range(data_type: pa.DataType) -> tuple[int, int, int]:
    """The least and the greatest whole number that it holds exactly, and its decimal places."""
    if pa.types.is_decimal(data_type):
        most = 10 ** (data_type.precision - data_type.scale) - 1
        return -most, most, data_type.scale
    if pa.types.is_floating(data_type):
        most = 2**53 if data_type.bit_width == 64 else 2**24
        return -most, most, 0
    count = 2**data_type.bit_width
    return (-count // 2, count // 2 - 1, 0) if pa.types.is_signed_integer(data_type) else (0, count - 1, 0)
