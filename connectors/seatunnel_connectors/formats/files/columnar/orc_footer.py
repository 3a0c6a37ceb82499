"""What Arrow hides of an ORC file's footer: how large its columns are once decoded, and its calendar."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import pyarrow as pa
from pyarrow import orc

from seatunnel_connectors.formats.files.columnar.base import read_varint

# The numbers of fields in orc_proto.proto.
_FOOTER, _STATISTICS, _VALUES = 2, 7, 1
_WRITER, _CALENDAR = 9, 11
_JAVA, _JULIAN, _GREGORIAN = 0, 1, 2
_COMPRESSION = 2  # in the postscript
POSTSCRIPT_BYTES = 256
"""The most that follow the footer."""
_LENGTH_SUMS = {4: 3, 8: 1}  # in the statistics of strings, and of bytes
_VALUE_BYTES = 16  # ORC's own copy, and Arrow's


def decoded_bytes(file: orc.ORCFile, columns: Collection[int]) -> int:
    """The decoded size of these top-level columns, over the whole file."""
    statistics = _footer(file)[_STATISTICS]
    total, first = 0, 1  # types are numbered depth first, from the row's own
    for number, field in enumerate(file.schema):
        count = _count_types(field.type)
        own_statistics = statistics[first : first + count] if number in columns else []
        for column in map(_fields, own_statistics):
            total += _VALUE_BYTES * max([file.nrows, *column[_VALUES]])
            for kind, sum_field in _LENGTH_SUMS.items():
                total += sum(zigzag >> 1 for own in column[kind] for zigzag in _fields(own)[sum_field])
        first += count
    return total


def is_julian(file: orc.ORCFile) -> bool:
    """Whether the writer had Java's old calendar. Java's own had no other until it began to state one."""
    footer = _footer(file)
    return _JULIAN in footer[_CALENDAR] if any(footer[_CALENDAR]) else footer[_WRITER] in ([], [_JAVA])


def with_calendar(end: bytes) -> bytes:
    """The end of a file of Arrow's, with its calendar stated. Or else Java would take it for the old one."""
    start = len(end) - 1 - end[-1]
    postscript = io.BytesIO(end[start:-1])
    added = bytes([_CALENDAR << 3, _GREGORIAN])
    if any(_fields(postscript.getvalue())[_COMPRESSION]):
        added = (2 * len(added) + 1).to_bytes(3, "little") + added  # a chunk that is stored as it is
    tag, footer_length = postscript.read(1), read_varint(postscript)
    longer = tag + _varint(footer_length + len(added)) + postscript.read()
    return end[:start] + added + longer + bytes([len(longer)])


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _footer(file: orc.ORCFile) -> dict[int, list[Any]]:
    [footer] = _fields(file.reader.serialized_file_tail())[_FOOTER]
    return _fields(footer)


def _count_types(kind: pa.DataType) -> int:
    members = kind.field(0).type if pa.types.is_map(kind) else kind
    return 1 + sum(_count_types(members.field(n).type) for n in range(members.num_fields))


def _fields(message: bytes) -> dict[int, list[Any]]:
    """A protobuf message's values, by the number of their field."""
    stream, fields = io.BytesIO(message), defaultdict(list)
    while stream.tell() < len(message):
        number, kind = divmod(read_varint(stream), 8)
        value: int | bytes = (
            stream.read({1: 8, 5: 4}.get(kind) or read_varint(stream)) if kind else read_varint(stream)
        )
        fields[number].append(value)
    return fields
