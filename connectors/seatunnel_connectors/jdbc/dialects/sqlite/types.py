"""SQLite's types. A declared type is only a preference there, so every value is checked both ways."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_connectors.jdbc.values import conform
from seatunnel_core.api import BadValueError, Column, TableId, convert
from seatunnel_core.kit.arrays import decimal_type
from seatunnel_core.kit.json_text import render_json

_DIGITS_IN_A_REAL = 15
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC)(?:_TEXT)?\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")


class SqliteTypes(Types):
    """Maps SQLite's declared types, by its rules for a column's affinity."""

    kind = "sqlite"
    typed_columns = False

    def arrow_type(self, native: str) -> pa.DataType:
        return arrow_type(native) or pa.string()

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        if pa.types.is_uint64(column.type):
            return native_type(pa.decimal128(20, 0))
        return native_type(column.type)

    def bare_type(self, native: str) -> str:
        return native.upper()

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        return to_storable(array, column.name, native)


def arrow_type(declared: str) -> pa.DataType | None:
    """The type to read a column as. None if only its values can tell."""
    declared = declared.upper()
    if (decimal := _DECIMAL.fullmatch(declared)) and 0 < int(decimal[1]) <= 76:
        return decimal_type(int(decimal[1]), min(int(decimal[2] or 0), int(decimal[1])))
    # SQLite's own rules for a column's affinity come first, in its order.
    for words, data_type in (
        ("INT", pa.int64()),
        ("CHAR|CLOB|TEXT", pa.string()),
        ("BLOB", pa.binary()),
        ("REAL|FLOA|DOUB", pa.float64()),
        ("BOOL", pa.bool_()),
        ("DATE|TIME", pa.string()),
    ):
        if re.search(words, declared):
            return data_type
    return None


def type_of_values(storage_classes: set[str]) -> pa.DataType:
    """The type to read a column as, from what `typeof` says of its values."""
    if "blob" in storage_classes:
        return pa.binary()
    if "text" in storage_classes or not storage_classes - {"null"}:
        return pa.string()
    return pa.float64() if "real" in storage_classes else pa.int64()


def native_type(data_type: pa.DataType) -> str:
    """The type to declare a column with."""
    if pa.types.is_decimal(data_type):
        # "TEXT" in the name keeps SQLite from rounding the value to a REAL.
        name = "DECIMAL" if data_type.precision <= _DIGITS_IN_A_REAL else "DECIMAL_TEXT"
        return f"{name}({data_type.precision}, {data_type.scale})"
    for matches, name in (
        (pa.types.is_boolean, "BOOLEAN"),
        (pa.types.is_integer, "INTEGER"),
        (pa.types.is_floating, "REAL"),
        (pa.types.is_binary, "BLOB"),
        (pa.types.is_fixed_size_binary, "BLOB"),
        (pa.types.is_date, "DATE"),
        (pa.types.is_time, "TIME"),
        (pa.types.is_timestamp, "TIMESTAMP"),
    ):
        if matches(data_type):
            return name
    return "TEXT"


def from_stored(values: Sequence[Any]) -> pa.Array:
    """The driver's values as an array. A column of mixed values becomes text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # A mixture, such as numbers among text.
        return pa.array([v if v is None or isinstance(v, bytes) else str(v) for v in values])


def to_storable(array: pa.Array, name: str, declared: str) -> pa.Array:
    """The values as integers, doubles, text or bytes, which a column of this type stores as they are."""
    if pa.types.is_nested(array.type):
        array = pc.if_else(array.is_valid(), render_json(array), None)
    wanted = arrow_type(declared)
    if wanted is not None and not pa.types.is_binary(wanted) and not _is_date_column(declared):
        array = conform(array, name, wanted)
    keeps_text = not declared or re.search("CHAR|CLOB|TEXT|BLOB", declared.upper())
    if pa.types.is_decimal(array.type) and not keeps_text:
        with suppress(BadValueError):
            return convert(array, Column(name, pa.int64()))
        return convert(array, Column(name, pa.float64()))
    if pa.types.is_string(array.type) and not keeps_text:
        _refuse(
            _would_be_respelled(array), name, f"a {declared} column would store this text as another number"
        )
    if pa.types.is_floating(array.type):
        _refuse(pc.is_nan(array), name, "SQLite would store this NaN as NULL")
        return convert(array, Column(name, pa.float64()))
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return convert(array, Column(name, pa.int64()))
    is_bytes = pa.types.is_binary(array.type) or pa.types.is_fixed_size_binary(array.type)
    return array if is_bytes else convert(array, Column(name, pa.string()))


def _is_date_column(declared: str) -> bool:
    """These hold ISO text or epoch numbers, as their users please."""
    return bool(re.fullmatch(r"(DATE|TIME|DATETIME|TIMESTAMP)(\(\d\))?", declared.upper()))


def _would_be_respelled(text: pa.StringArray) -> pa.BooleanArray:
    numeric = pc.match_substring_regex(text, r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$")
    plain = pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,17}|-?(0|[1-9]\d{0,8})\.\d{1,6})$")
    return pc.and_not(numeric, plain)


def _refuse(faulty: pa.BooleanArray, name: str, reason: str) -> None:
    if faulty.true_count:
        raise BadValueError(f"{reason}. Write it to a TEXT column.", faulty.index(True).as_py(), name)
