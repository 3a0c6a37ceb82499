"""Hive's delimited text, as its LazySimpleSerDe spells it, a column at a time."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.files.columnar.scalars import by_row
from seatunnel_core.api import Column, ConfigError, convert
from seatunnel_core.kit.arrays import as_lists, regroup
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.text import concat, holds_any

_DEEPER = [bytes([number]) for number in range(4, 9)]
_OTHER_FORMAT = "Store the table as Parquet or ORC."


class HiveText:
    """Turns lines into columns, and back. Each level of nesting has a separator of its own."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        field = settings.get("field.delim", settings.get("serialization.format"))
        item = settings.get("collection.delim", settings.get("colelction.delim"))
        self._separators = [_byte(field, 1), _byte(item, 2), _byte(settings.get("mapkey.delim"), 3), *_DEEPER]
        self._null = settings.get("serialization.null.format", "\\N").encode()
        self._escape = _byte(settings["escape.delim"], ord("\\")) if "escape.delim" in settings else b""
        escapes_ends = self._escape and settings.get("serialization.escape.crlf", "").lower() == "true"
        self._line_ends = {b"\n": b"n", b"\r": b"r"} if escapes_ends else {}
        # An escaped byte hides behind one that UTF-8 never has, while the line is split.
        marks = dict.fromkeys([self._escape, *self._separators]) if self._escape else {}
        self._hidden = {mark: bytes([0xFF, 0x80 | mark[0]]) for mark in marks}

    def parse(self, lines: pa.BinaryArray, columns: Mapping[int, Column]) -> list[pa.Array]:
        """The fields at these positions. One that a line lacks is NULL. Raises BadValueError."""
        for mark, hidden in self._hidden.items():
            lines = _replace(lines, self._escape + mark, hidden)
        fields = pc.split_pattern(lines, self._separators[0])
        return [
            by_row(partial(self._parse, kind=column.type, level=1), _member(fields, index), column.name)
            for index, column in columns.items()
        ]

    def _parse(self, raw: pa.BinaryArray, kind: pa.DataType, level: int) -> pa.Array:
        raw = pc.if_else(pc.equal(raw, self._null), None, raw)
        if not pa.types.is_nested(kind):
            return _parse_scalar(self._unescaped(raw), kind)
        parts = pc.split_pattern(raw, self._separator(level))
        if pa.types.is_struct(kind):
            members = [self._parse(_member(parts, n), field.type, level + 1) for n, field in enumerate(kind)]
            return pa.StructArray.from_arrays(members, fields=list(kind), mask=raw.is_null())
        parts = pc.if_else(pc.equal(raw, b""), pa.scalar([], parts.type), parts)
        if pa.types.is_list(kind):
            return regroup(parts, self._parse(parts.flatten(), kind.value_type, level + 1))
        pairs = pc.split_pattern(parts.flatten(), self._separator(level + 1), max_splits=1)
        keys = self._parse(_member(pairs, 0), kind.key_type, level + 2)
        refuse_rows(keys.is_null(), "a key of the map is NULL. Correct the line.")
        items = self._parse(_member(pairs, 1), kind.item_type, level + 2)
        entries = pa.StructArray.from_arrays([keys, items], fields=[kind.key_field, kind.item_field])
        return regroup(parts, entries).view(kind)

    def _unescaped(self, raw: pa.BinaryArray) -> pa.BinaryArray:
        if self._escape and holds_any(raw, self._escape):
            for end, letter in self._line_ends.items():
                raw = _replace(raw, self._escape + letter, end)
            raw = pc.replace_substring_regex(raw, f"\\x{self._escape.hex()}(.)", r"\1")
        for mark, hidden in self._hidden.items():
            raw = _replace(raw, hidden, mark)
        return raw

    def render(self, data: pa.RecordBatch) -> pa.StringArray:
        """Lines, with their ends. Raises BadValueError for a value that Hive would read as another."""
        render = partial(self._render, level=1)
        fields = [by_row(render, data[name], name) for name in data.schema.names]
        return concat(pc.binary_join_element_wise(*fields, self._separators[0].decode()), "\n")

    def _render(self, array: pa.Array, level: int) -> pa.StringArray:
        if pa.types.is_struct(array.type):
            members = [self._render(member, level + 1) for member in array.flatten()]
            joined = pc.binary_join_element_wise(*members, self._separator(level).decode())
            text = pc.if_else(array.is_null(), None, joined)
        elif pa.types.is_nested(array.type):
            text = self._render_items(as_lists(array), level, is_map=pa.types.is_map(array.type))
        else:
            text = self._escaped(render_scalar(array), level, is_string=pa.types.is_string(array.type))
        refuse_rows(
            pc.equal(text, self._null.decode()), f"Hive would read the value as NULL. {_OTHER_FORMAT}"
        )
        return text.fill_null(self._null.decode())

    def _render_items(self, lists: pa.ListArray, level: int, *, is_map: bool) -> pa.StringArray:
        if is_map:
            sides = [self._render(side, level + 2) for side in lists.flatten().flatten()]
            items = pc.binary_join_element_wise(*sides, self._separator(level + 1).decode())
        else:
            items = self._render(lists.flatten(), level + 1)
        text = pc.binary_join(regroup(lists, items), self._separator(level).decode())
        looks_empty = pc.and_(pc.equal(text, ""), pc.greater(pc.list_value_length(lists), 0))
        refuse_rows(looks_empty, f"Hive would read an array of one empty value as empty. {_OTHER_FORMAT}")
        return text

    def _escaped(self, text: pa.StringArray, level: int, *, is_string: bool) -> pa.StringArray:
        marks = [b"\n", b"\r", *self._separators[:level]]
        if self._escape and is_string:  # Hive takes the escapes out of nothing else
            spellings = {mark: mark for mark in self._hidden} | self._line_ends
            for mark, spelled in spellings.items():
                text = _replace(text, mark, self._escape + spelled)
            marks = [mark for mark in marks if mark not in spellings]
        for mark in (mark for mark in marks if holds_any(text, mark)):
            reason = f"the value holds a delimiter or a line break that is not escaped. {_OTHER_FORMAT}"
            refuse_rows(pc.match_substring(text, mark.decode()), reason)
        return text

    def _separator(self, level: int) -> bytes:
        if level >= len(self._separators):
            raise ConfigError(f"a column is nested too deeply for Hive's text. {_OTHER_FORMAT}")
        return self._separators[level]


def _byte(setting: str | None, default: int) -> bytes:
    """Hive takes a number for the byte itself, and of any other text only the first character."""
    is_number = setting and re.fullmatch(r"-?\d+", setting) and -128 <= int(setting) < 128
    code = int(setting) if setting and is_number else ord(setting[0]) if setting else default
    if not 0 <= code < 0x80:
        raise ConfigError(f"the table's delimiter {setting!r} is not ASCII, which is not supported.")
    return bytes([code])


def _replace(values: pa.Array, old: bytes, new: bytes) -> pa.Array:
    return pc.replace_substring(values, old, new) if holds_any(values, old[:1]) else values


def _member(lists: pa.ListArray, index: int) -> pa.Array:
    """One item of each list, and NULL where that is too short."""
    is_there = pc.greater(pc.list_value_length(lists), index)
    return lists.values.take(pc.if_else(is_there, pc.add(lists.offsets[:-1], index), None))


def _parse_scalar(raw: pa.BinaryArray, kind: pa.DataType) -> pa.Array:
    if pa.types.is_binary(kind):
        return _each(raw, _from_base64, kind)
    text = raw.view(pa.string())
    if pa.types.is_string(kind):
        return text
    return convert(pc.if_else(pc.equal(text, ""), None, text), Column("", kind))


def _from_base64(value: bytes) -> bytes:
    """Hive takes what is not base64 as it is."""
    try:
        return base64.b64decode(value + b"=" * (-len(value) % 4), validate=True)
    except binascii.Error:
        return value


def _each(array: pa.Array, change: Callable[[bytes], bytes], kind: pa.DataType) -> pa.Array:
    values: Sequence[bytes | None] = array.to_pylist()  # Arrow has no base64
    return pa.array([None if value is None else change(value) for value in values], kind)


def render_scalar(array: pa.Array) -> pa.StringArray:
    """Values as Java spells and parses them."""
    if pa.types.is_binary(array.type):
        return _each(array, base64.b64encode, pa.string())
    if pa.types.is_decimal(array.type):
        return convert(array, Column("", pa.string()))
    text = array.cast(pa.string())
    if pa.types.is_floating(array.type):
        return _replace(_replace(text, b"inf", b"Infinity"), b"nan", b"NaN")
    if pa.types.is_temporal(array.type):
        is_far = pc.invert(pc.match_substring_regex(text, r"^\d{4}-"))
        refuse_rows(is_far, "Hive has only the years up to 9999. Correct the value.")
        return pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    return text
