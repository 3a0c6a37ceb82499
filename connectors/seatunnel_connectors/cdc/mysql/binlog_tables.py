"""A binlog's table map: the names and types of a table's columns, and how to read its rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from seatunnel_connectors.cdc.mysql import binlog_values as values
from seatunnel_connectors.jdbc.dialects.mysql.spelling import COLLATE
from seatunnel_core.api import DataError, TableId

_INTEGERS = {1: ("tinyint", 1), 2: ("smallint", 2), 9: ("mediumint", 3), 3: ("int", 4), 8: ("bigint", 8)}
_TEMPORAL = {17: "timestamp", 18: "datetime", 19: "time"}
_FLOAT = 4
_DOUBLE = 5
_DATE = 10
_YEAR = 13
_VARCHAR = 15
_BIT = 16
_VECTOR = 242
_JSON = 245
_DECIMAL = 246
_ENUM = 247
_SET = 248
_BLOB = 252
_CHAR = 254
_GEOMETRY = 255
_COMPRESSED = {140: _BLOB, 141: _VARCHAR}
_META_BYTES = dict.fromkeys((_FLOAT, _DOUBLE, *_TEMPORAL, _VECTOR, _JSON, _BLOB, _GEOMETRY), 1)
_META_BYTES |= dict.fromkeys((_VARCHAR, _BIT, _DECIMAL, _CHAR), 2) | dict.fromkeys(
    (*_INTEGERS, _DATE, _YEAR), 0
)
_NUMBERS = {*_INTEGERS, _FLOAT, _DOUBLE, _DECIMAL, _YEAR}
# The optional fields.
_SIGNS = 1
_NAMES = 4
_LABELS = {_SET: 5, _ENUM: 6}
_TEXT_COLLATIONS = (2, 3)
_LABEL_COLLATIONS = (10, 11)
_STORED_AS = {"uuid": "binary(16)", "inet6": "binary(16)", "inet4": "binary(4)"}


@dataclass(frozen=True)
class Collation:
    """A collation, its character set, and the most bytes that one character takes."""

    name: str
    charset: str
    most_bytes: int


@dataclass(frozen=True)
class Field:
    """A column in a table map, and how its values are read."""

    name: str
    native: str
    """In the form that `as_logged` gives."""
    read: values.Reader


def as_logged(native: str) -> str:
    """A type from the catalog, without what a table map does not tell."""
    if native.startswith(("enum(", "set(")):
        return native
    native = re.sub(r"^(\w*int|year|float|double)\([\d,]+\)|^(vector)\(\d+\)", r"\1\2", native)
    is_shape = re.match(r"geom|(multi)?(point|linestring|polygon)", native)
    return "geometry" if is_shape else _STORED_AS.get(native, native.replace(" zerofill", ""))


def length_at(data: bytes, at: int) -> tuple[int, int]:
    """Read one of the protocol's packed integers. Returns it, and the index after it."""
    size = {252: 2, 253: 3, 254: 8}.get(data[at], 0)
    return int.from_bytes(data[at + 1 : at + 1 + size], "little") if size else data[at], at + 1 + size


class _Cursor:
    """Reads through some bytes. It is false at their end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def number(self) -> int:
        number, self._at = length_at(self._data, self._at)
        return number

    def take(self, size: int | None = None) -> bytes:
        size = self.number() if size is None else size
        self._at += size
        return self._data[self._at - size : self._at]


def name_of(body: bytes) -> tuple[TableId, bytes]:
    """Split a table map into the table's id and the rest."""
    cursor = _Cursor(body)
    database = cursor.take()
    cursor.take(1)  # each name ends with a zero
    name = cursor.take(cursor.take(1)[0])
    cursor.take(1)
    return TableId(name.decode(), database.decode()), cursor.take(len(body))


def fields_of(
    table: TableId,
    body: bytes,
    collations: Mapping[int, Collation],
    transcode: Callable[[Sequence[bytes], str], Sequence[bytes | None]],
    *,
    is_mariadb: bool,
    signs_years: bool,
) -> list[Field] | None:
    """The columns in a table map, or None if it was logged without their names.

    Early versions give a YEAR no bit for its sign, which `signs_years` tells.
    """
    cursor = _Cursor(body)
    kinds = []
    codes = cursor.take()
    metadata = _Cursor(cursor.take())
    cursor.take((len(codes) + 7) // 8)
    extras: dict[int, bytes] = {}
    while cursor:
        kind = cursor.number()
        extras[kind] = cursor.take()
    if _NAMES not in extras:
        return None
    for code in codes:
        if (size := _META_BYTES.get(_COMPRESSED.get(code, code))) is None:
            raise DataError(
                f"table {table} has a time in the format of an old version. "
                "Rebuild the table with ALTER TABLE ... FORCE."
            )
        meta = metadata.take(size)
        kinds.append((meta[0] if code == _CHAR and meta[0] in _LABELS else code, meta))
    names = _Cursor(extras[_NAMES])
    labels = {code: _Cursor(extras.get(n, b"")) for code, n in _LABELS.items()}
    signs = (byte >> shift & 1 for byte in extras.get(_SIGNS, b"") for shift in range(7, -1, -1))
    of_text = _collations(extras, *_TEXT_COLLATIONS)
    of_labels = _collations(extras, *_LABEL_COLLATIONS)
    fields = []
    for code, meta in kinds:
        if code in _NUMBERS:
            has_sign = code != _YEAR or signs_years
            native, read = _number(code, meta, unsigned=has_sign and bool(next(signs)))
        elif code in _LABELS:
            collation = collations[next(of_labels)]
            listed = [labels[code].take() for _ in range(labels[code].number())]
            spelled = ",".join(map(_spelled, transcode(listed, collation.charset)))
            native = f"{'set' if code == _SET else 'enum'}({spelled}){COLLATE}{collation.name}"
            read = values.labelled(listed, meta[1], is_set=code == _SET)
        elif code in (_VARCHAR, _CHAR, _BLOB):
            native, read = _text(code, meta, collations[next(of_text)])
        elif code in _COMPRESSED:
            native, read = _text(_COMPRESSED[code], meta, collations[next(of_text)], header=1)
            read = values.each(read, values.inflated)
        else:
            if code == _VECTOR or (code == _GEOMETRY and is_mariadb):
                next(of_text)
            native, read = _other(code, meta)
        fields.append(Field(names.take().decode(), native, read))
    return fields


def _collations(extras: Mapping[int, bytes], by_default: int, by_column: int) -> Iterator[int]:
    """One for each column in turn: all are listed, or a default and the exceptions."""
    cursor = _Cursor(extras.get(by_column, b""))
    while cursor:
        yield cursor.number()
    cursor = _Cursor(extras[by_default])
    exceptions = {}
    default = cursor.number()
    while cursor:
        index = cursor.number()
        exceptions[index] = cursor.number()
    yield from (exceptions.get(index, default) for index in range(1 << 16))


def _spelled(label: bytes | None) -> str:
    """As information_schema has it, which knows no emoji."""
    text = re.sub("[\U00010000-\U0010ffff]", "?", (label or b"").decode())
    escapes = {"\\": "\\\\", "'": "''", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
    return f"'{text.translate(str.maketrans(escapes))}'"


def _number(code: int, meta: bytes, *, unsigned: bool) -> tuple[str, values.Reader]:
    sign = " unsigned" if unsigned else ""
    if code in _INTEGERS:
        name, size = _INTEGERS[code]
        return name + sign, values.integer(size, signed=not unsigned)
    if code == _DECIMAL:
        return f"decimal({meta[0]},{meta[1]}){sign}", values.decimal(meta[0], meta[1])
    if code == _YEAR:
        return "year", values.YEAR
    return (f"float{sign}", values.floating(4)) if code == _FLOAT else (f"double{sign}", values.floating(8))


def _text(code: int, meta: bytes, collation: Collation, header: int = 0) -> tuple[str, values.Reader]:
    """`header` counts the bytes of a column's greatest length that are not for its value."""
    is_bytes = collation.charset == "binary"
    suffix = "" if is_bytes else COLLATE + collation.name
    if code == _BLOB:
        size = ("tiny", "", "medium", "long")[meta[0] - 1]
        return f"{size}{'blob' if is_bytes else 'text'}{suffix}", values.counted(meta[0])
    most = int.from_bytes(meta, "little") if code == _VARCHAR else meta[1] | (~meta[0] & 0x30) << 4
    read = values.counted(1 if most < 256 else 2)
    if is_bytes and code == _CHAR:  # logged without the zeros at its end
        read = values.each(read, lambda value: value.ljust(most, b"\0"))
    name = ("var" if code == _VARCHAR else "") + ("binary" if is_bytes else "char")
    return f"{name}({(most - header) // collation.most_bytes}){suffix}", read


def _other(code: int, meta: bytes) -> tuple[str, values.Reader]:
    if code in _TEMPORAL:
        return _TEMPORAL[code] + (f"({meta[0]})" if meta[0] else ""), values.temporal(
            _TEMPORAL[code], meta[0]
        )
    if code == _DATE:
        return "date", values.DATE
    if code == _BIT:
        bits = 8 * meta[1] + meta[0]
        return f"bit({bits})", values.BOOLEAN if bits == 1 else values.fixed((bits + 7) // 8)
    if code == _JSON:
        return "json", values.each(values.counted(meta[0]), values.json_text)
    return "vector" if code == _VECTOR else "geometry", values.counted(meta[0])
