"""Columns on their way into DuckDB and back."""

from __future__ import annotations

import pyarrow as pa

from seatunnel_core.api import Column, convert


def computing_type(stored: pa.DataType) -> pa.DataType:
    """A column's type in a query. SeaTunnel has no unsigned types, and DuckDB's decimals end at 38 digits."""
    if pa.types.is_decimal(stored) and stored.precision > 38:
        return pa.decimal128(38, min(stored.scale, 18))
    wider = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64()}
    return (wider | {pa.uint64(): pa.decimal128(20, 0)}).get(stored, stored)


def hand_in(data: pa.RecordBatch, name: str) -> pa.Array:
    return convert(data[name], Column(name, computing_type(data[name].type)))


def hand_back(array: pa.Array, column: Column) -> pa.Array:
    """DuckDB has its own names for the parts of a list or a map, and gives whole numbers for NULL."""
    if array.type == column.type:
        return array.cast(column.type) if pa.types.is_nested(column.type) else array
    return convert(array, column)
