"""Finds, before any row moves, the columns that an existing table cannot take.

Only a database's declared types say how wide a column's values may be. A file's `bigint` or `string` is
often a guess, so such values are checked one by one instead.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa

from seatunnel_connectors.jdbc.dialects.base.dialect import Dialect
from seatunnel_connectors.jdbc.dialects.base.stored import StoredColumn
from seatunnel_connectors.jdbc.dialects.base.types import is_wider
from seatunnel_connectors.jdbc.values import is_bytes, plain_type
from seatunnel_core.api import Column, ConfigError, Table, TableId, type_name


def check(
    dialect: Dialect,
    table: Table,
    target: TableId,
    stored: Sequence[StoredColumn],
    mapped: Mapping[str, StoredColumn],
) -> None:
    """Raise ConfigError, with both schemas, if an input column does not fit the column that takes it."""
    faults = []
    for name, target_column in mapped.items():
        column = table.column(name)
        if fault := problem(dialect, column, target_column.native):
            faults.append(f"column {name!r} is {_spelled(column)}, {fault} {target_column.native}")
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
    """How a column fails to fit a native type, as words to put before that type. None if it fits."""
    if column.native_type == (dialect.types.kind, native) or pa.types.is_null(column.type):
        return None
    source, target = plain_type(column.type), dialect.types.arrow_type(native)
    if pa.types.is_string(source) and column.native_type and dialect.types.is_own(column):
        source = dialect.types.arrow_type(column.native_type[1])  # it may be text only for an `infinity`
    if pa.types.is_list(source) and pa.types.is_list(target):
        source, target = source.value_type, target.value_type
    ours, theirs = _family(source), _family(target)
    if theirs == "text":
        limit = dialect.types.length(native)
        same_kind = column.native_type and column.native_type[0] == dialect.types.kind
        is_longer = column.length > limit if column.length else same_kind
        return "wider than" if column.native_type and limit and ours == "text" and is_longer else None
    if ours == theirs:
        return "wider than" if column.native_type and ours == "number" and is_wider(source, target) else None
    fits = (ours == "text" and not column.native_type) or (ours, theirs) == ("date", "timestamp")
    fits |= (ours, theirs) == ("instant", "timestamp") and dialect.types.keeps_instants_as_utc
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
