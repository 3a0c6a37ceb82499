"""Reads Thrift's compact protocol, for the parts of Parquet's metadata that Arrow does not show."""

from __future__ import annotations

from typing import Any, BinaryIO

from seatunnel_connectors.formats.files.columnar.base import read_varint

DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading, or then using, something that is not the expected struct may raise."""

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _STRUCT = 1, 2, 3, 7, 8, 12
_INTEGERS, _LISTS = (4, 5, 6), (9, 10)


def read_struct(stream: BinaryIO) -> dict[int, Any]:
    """Read a struct's integers, lists and structs, by the number of their field. Other values are None."""
    fields: dict[int, Any] = {}
    number = 0
    while mark := stream.read(1)[0]:
        step, kind = divmod(mark, 16)
        number = number + step if step else _read_value(stream, _INTEGERS[0])
        # A field that is a boolean is all in its mark.
        fields[number] = None if kind in (_TRUE, _FALSE) else _read_value(stream, kind)
    return fields


def _read_value(stream: BinaryIO, kind: int) -> Any:
    if kind in _INTEGERS:
        zigzag = read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _STRUCT:
        return read_struct(stream)
    if kind in _LISTS:
        count, item = divmod(stream.read(1)[0], 16)
        return [_read_value(stream, item) for _ in range(read_varint(stream) if count == 15 else count)]
    size = read_varint(stream) if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
    if size > 1 << 30 or len(stream.read(size)) < size:
        raise ValueError("cut short")
    return None
