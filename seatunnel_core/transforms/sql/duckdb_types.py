"""Converts columns on their way into DuckDB and back."""

from __future__ import annotations

import pyarrow as pa

from seatunnel_core.api import BadValueError, Column, convert, type_name

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
}


def computing_type(stored: pa.DataType) -> pa.DataType:
    """The type that a column has within a query.

    It may differ from the stored one, since SeaTunnel has no unsigned types and DuckDB's decimals end at 38
    digits.
    """
    if pa.types.is_decimal(stored) and stored.precision > 38:
        return pa.decimal128(38, min(stored.scale, 18))
    if pa.types.is_map(stored):
        return pa.map_(computing_type(stored.key_type), computing_type(stored.item_type))
    if pa.types.is_struct(stored):
        return pa.struct([field.with_type(computing_type(field.type)) for field in stored])
    if pa.types.is_list(stored):
        return pa.list_(computing_type(stored.value_type))
    if pa.types.is_time(stored):
        return pa.time64("us")
    if stored == pa.duration("ns"):  # DuckDB would cut it without a word
        return pa.duration("us")
    if pa.types.is_fixed_size_binary(stored):
        return pa.binary()
    return _WIDER.get(stored, stored)


def to_duckdb(data: pa.RecordBatch, name: str) -> pa.Array:
    """A column of `data` in its computing type. Raises BadValueError for a value that does not fit."""
    target = computing_type(data[name].type)
    try:
        return convert(data[name], Column(name, target))
    except BadValueError as error:
        reason = f"the query needs the value as a {type_name(target)}, which it does not fit. Leave it out."
        raise BadValueError(reason, error.index, name) from None


def from_duckdb(array: pa.Array, column: Column) -> pa.Array:
    """One of DuckDB's results in the output column's type.

    Raises BadValueError for a value that does not fit. DuckDB has its own names for the parts of a list or a
    map, and gives the type of NULL as an integer.
    """
    if array.type == column.type:
        return array.cast(column.type) if pa.types.is_nested(column.type) else array
    return convert(array, column)
