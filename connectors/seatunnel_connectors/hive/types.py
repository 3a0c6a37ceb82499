"""Hive's types, and the Arrow types that stand for them."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pyarrow as pa

from seatunnel_core.api import Column, ConfigError

_SCALARS = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
_NAMES = {kind: name for name, kind in _SCALARS.items()} | {
    pa.uint8(): "smallint",
    pa.uint16(): "int",
    pa.uint32(): "bigint",
    pa.uint64(): "decimal(20,0)",
    pa.float16(): "float",
    pa.date64(): "date",
    pa.large_binary(): "binary",
}
_TEXT = re.compile(r"(?:var)?char\((\d+)\)")
_DECIMAL = re.compile(r"decimal(?:\((\d+)(?:, *(\d+))?\))?")
_NESTED = re.compile(r"(array|map|struct)<(.*)>")
_MOST_DIGITS = 38


def to_column(name: str, spelled: str, comment: str | None = None) -> Column:
    """The column that one of Hive's becomes. Raises ValueError for a type that has no counterpart."""
    limit = _TEXT.fullmatch(spelled := spelled.strip().lower())
    return Column(name.lower(), _to_arrow(spelled), length=int(limit[1]) if limit else 0, comment=comment)


def _to_arrow(spelled: str) -> pa.DataType:
    if spelled in _SCALARS or _TEXT.fullmatch(spelled):
        return _SCALARS.get(spelled, pa.string())
    if digits := _DECIMAL.fullmatch(spelled):
        return pa.decimal128(int(digits[1] or 10), int(digits[2] or 0))
    if not (nested := _NESTED.fullmatch(spelled)):
        raise ValueError(spelled)
    members = list(split_at_commas(nested[2]))
    if nested[1] == "struct":
        fields = (member.partition(":") for member in members)
        return pa.struct([(name.strip("` "), _to_arrow(kind.strip())) for name, _, kind in fields])
    return (pa.map_ if nested[1] == "map" else pa.list_)(*map(_to_arrow, members))


def lengths_in(spelled: str) -> list[int]:
    """The most characters of each scalar in a type, in order, or 0 where there is no limit."""
    if nested := _NESTED.fullmatch(spelled := spelled.strip().lower()):
        members = (m.partition(":")[2] if nested[1] == "struct" else m for m in split_at_commas(nested[2]))
        return [length for member in members for length in lengths_in(member)]
    limit = _TEXT.fullmatch(spelled)
    return [int(limit[1]) if limit else 0]


def split_at_commas(text: str) -> Iterator[str]:
    """The parts of a list, which commas inside brackets or quotes do not divide."""
    depth = start = 0
    for mark in re.finditer(r"'(?:\\.|[^'\\])*'|[<>(),]", text):
        depth += (mark[0] in "<(") - (mark[0] in ">)")
        if mark[0] == "," and not depth:
            yield text[start : mark.start()].strip()
            start = mark.end()
    yield text[start:].strip()


def to_hive(kind: pa.DataType) -> str:
    """The type for a new column. What Hive lacks is kept as its text."""
    if pa.types.is_dictionary(kind):
        return to_hive(kind.value_type)
    if pa.types.is_struct(kind):
        return f"struct<{','.join(f'{check_name(field.name)}:{to_hive(field.type)}' for field in kind)}>"
    if pa.types.is_map(kind):
        return f"map<{to_hive(kind.key_type)},{to_hive(kind.item_type)}>"
    if pa.types.is_nested(kind):
        return f"array<{to_hive(kind.value_type)}>"
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= _MOST_DIGITS:
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_fixed_size_binary(kind):
        return "binary"
    return "timestamp" if pa.types.is_timestamp(kind) else _NAMES.get(kind, "string")


def check_name(name: str) -> str:
    """A new column's name as Hive keeps it. Raises ConfigError for one that a metastore may refuse."""
    if not re.fullmatch(r"(?a)\w{1,128}", name):
        raise ConfigError(f"{name!r} is no name for a column of Hive's. Rename it, as by FieldMapper.")
    return name.lower()


def as_hive_sees(array: pa.Array) -> pa.Array:
    """The same values, with the names of fields in lower case, and instants as timestamps in UTC."""
    kind = _as_seen(array.type)
    return array if kind == array.type else array.view(kind)


def _as_seen(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(
            [field.with_name(field.name.lower()).with_type(_as_seen(field.type)) for field in kind]
        )
    if pa.types.is_map(kind):
        return pa.map_(_as_seen(kind.key_type), _as_seen(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_as_seen(kind.value_type)))
    return pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind
