"""Values as the bytes of a cell. Numbers and booleans are as Java's `Bytes` has them, the rest is text."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import Column, convert, from_json_values, type_name
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.text import render_text


def encode(array: pa.Array) -> pa.BinaryArray:
    """The bytes of each value's cell. NULL stays NULL."""
    if pa.types.is_boolean(array.type):
        return pc.if_else(array, b"\xff", b"\x00")
    if _is_packed(array.type):
        return pc.binary_reverse(array.view(pa.binary(array.type.byte_width)).cast(pa.binary()))
    if pa.types.is_nested(array.type):
        array = pc.if_else(array.is_valid(), render_json(array), None)
    return (array if pa.types.is_binary(array.type) else render_text(array)).cast(pa.binary())


def decode(cells: pa.BinaryArray, column: Column) -> pa.Array:
    """The values of a column, from their cells."""
    kind = column.type
    if kind in (pa.binary(), pa.string()):
        return convert(cells, column)
    cells = pc.if_else(pc.equal(cells, b""), None, cells)  # what `null_mode = empty` leaves
    if pa.types.is_boolean(kind) or _is_packed(kind):
        width = 1 if pa.types.is_boolean(kind) else kind.byte_width
        reason = f"the cell is not the {width} byte(s) of a {type_name(kind)}. Give the column another type."
        refuse_rows(pc.not_equal(pc.binary_length(cells), width), reason, column.name)
        if pa.types.is_boolean(kind):
            return pc.not_equal(cells, b"\x00")
        return pc.binary_reverse(cells).cast(pa.binary(width)).view(kind)
    return from_text(cells, column)


def from_text(cells: pa.BinaryArray, column: Column) -> pa.Array:
    """The values of a column, from cells or row keys that hold their text."""
    if pa.types.is_binary(column.type):
        return cells
    text = convert(cells, Column(column.name, pa.string()))
    return (
        from_json_values(text.to_pylist(), column)
        if pa.types.is_nested(column.type)
        else convert(text, column)
    )


def _is_packed(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
