"""Column-at-a-time helpers for the bulk paths."""

from __future__ import annotations

import binascii
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seatunnel_core.api import BadValueError, Column, convert, type_name
from seatunnel_core.kit.arrays import first_failure, unchunked
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.text import concat, text_bytes

BATCH_BYTES = 4 << 20
CSV_HEADER = b"-\n"
"""Starts a buffer for `parse_csv`. Arrow would take a first value's U+FEFF for a byte-order mark."""
WHOLE_ROWS = pa.large_binary()
"""The type of rows that are relayed. No single column is staged as this."""
_UNITS = {"s": " seconds", "ms": " milliseconds", "us": " microseconds", "ns": " nanoseconds"}


def is_bytes(data_type: pa.DataType) -> bool:
    """Whether a type is any of Arrow's binary ones."""
    return data_type in (pa.binary(), pa.large_binary()) or bool(pa.types.is_fixed_size_binary(data_type))


def plain_type(data_type: pa.DataType) -> pa.DataType:
    """A dictionary's value type, or any other type as it is."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def conform(array: pa.Array, name: str, wanted: pa.DataType, *, is_interval: bool = False) -> pa.Array:
    """Convert a column to the wanted type, strictly. Arrays, maps and rows become JSON where text is wanted.

    For a column that `is_interval`, a duration is a number and its unit, which the server then parses.
    """
    if pa.types.is_string(wanted) and pa.types.is_nested(array.type):
        return pc.if_else(array.is_valid(), render_json(array), None)
    if is_interval and pa.types.is_string(wanted) and pa.types.is_duration(array.type):
        return concat(array.cast(pa.int64()).cast(pa.string()), _UNITS[array.type.unit])
    if pa.types.is_string(array.type) and not pa.types.is_string(wanted) and not is_bytes(wanted):
        _check_spelling(array, name, wanted)
    return convert(array, Column(name, wanted))


def _check_spelling(text: pa.StringArray, name: str, wanted: pa.DataType) -> None:
    """`convert` is as lenient as a file needs. A database's "00501" must not become 501, nor "" NULL."""
    if pa.types.is_integer(wanted):
        plain = r"^(0|-?[1-9]\d*)$"
    elif pa.types.is_floating(wanted) or pa.types.is_decimal(wanted):
        plain = r"^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|-?Infinity|NaN)$"
    else:
        plain = r"\S"
    reason = f"the text is not plainly a {type_name(wanted)}. Correct it, or write it to a text column."
    refuse_rows(pc.invert(pc.match_substring_regex(text, plain)), reason, name)


def check_fraction(array: pa.Array, name: str, digits: int) -> None:
    """Refuse a time, or its text, with more than `digits` digits of a second. Servers would round it."""
    reason = f"the column keeps {digits} digits of a second, and would round this. Give it more."
    if digits < 6 and pa.types.is_string(array.type):
        refuse_rows(pc.match_substring_regex(array, rf"\.\d{{{digits}}}\d*[1-9]"), reason, name)
    elif digits < 6:
        ticks = array.view(pa.int64())
        step = 10 ** (6 - digits)
        refuse_rows(pc.not_equal(pc.multiply(pc.divide(ticks, step), step), ticks), reason, name)


def check_length(text: pa.Array, name: str, length: int) -> None:
    """Refuse text of over `length` characters, unless that is 0.

    Servers would silently drop spaces at its end.
    """
    if length and (pc.max(pc.binary_length(text)).as_py() or 0) > length:
        reason = f"the text is longer than the column's {length} characters. Widen the column."
        refuse_rows(pc.greater(pc.utf8_length(text), length), reason, name)


def check_utf8(text: pa.StringArray, name: str) -> None:
    """Refuse text that is not UTF-8, which a PostgreSQL database in SQL_ASCII can hold."""

    def check(part: pa.StringArray) -> None:
        part.validate(full=True)

    try:
        check(text)
    except pa.ArrowInvalid:
        row = first_failure(text, check, (pa.ArrowInvalid,))
        raise BadValueError("the text is not UTF-8. Correct it at the source.", row, name) from None


def to_hex(array: pa.Array) -> pa.StringArray:
    """Bytes as hexadecimal text."""
    return _rebuilt(array, pa.string(), binascii.hexlify(text_bytes(array)), 2, 1)


def from_hex(text: pa.Array) -> pa.BinaryArray:
    """The reverse of `to_hex`."""
    return _rebuilt(text, pa.binary(), binascii.unhexlify(text_bytes(text)), 1, 2)


def _rebuilt(array: pa.Array, data_type: pa.DataType, data: bytes, times: int, over: int) -> pa.Array:
    """`data` cut into values, each `times / over` as long as in `array`."""
    offsets = pa.Array.from_buffers(pa.int32(), len(array) + 1, [None, array.buffers()[1]], 0, array.offset)
    scaled = pc.divide(pc.multiply(pc.subtract(offsets, offsets[0]).cast(pa.int64()), times), over)
    buffers = [None, scaled.cast(pa.int32()).buffers()[1], pa.py_buffer(data)]
    return pc.if_else(array.is_valid(), pa.Array.from_buffers(data_type, len(array), buffers), None)


def joined(text: pa.StringArray, separator: str) -> pa.Buffer:
    """All the values as one buffer, with a separator between each two."""
    return text_bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), separator))


def parse_csv(data: bytes | bytearray, types: Sequence[pa.DataType]) -> list[pa.Array]:
    """Parse a server's own CSV into columns. If a date or a decimal is beyond Arrow, those come as text."""
    types = [pa.string() if pa.types.is_decimal256(kind) else kind for kind in types]
    try:
        return _parse_csv(data, types)
    except pa.ArrowInvalid:
        risky = (pa.types.is_temporal(kind) or pa.types.is_decimal(kind) for kind in types)
        return _parse_csv(data, [pa.string() if text else t for t, text in zip(types, risky, strict=True)])


def _parse_csv(data: bytes | bytearray, types: Sequence[pa.DataType]) -> list[pa.Array]:
    names = [str(number) for number in range(len(types))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=1, block_size=len(data) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=[""],
            true_values=["t", "1"],
            false_values=["f", "0"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=False,
        ),
    )
    return list(map(unchunked, table.columns))


def next_size(rows: int, size_in_bytes: int, width: int) -> int:
    """How many rows to fetch next, so that a batch stays small whatever its values."""
    return max(1, min(16 * rows, 250_000 // width, BATCH_BYTES * rows // (size_in_bytes + 1)))
