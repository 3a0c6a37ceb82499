"""The values in a binlog's rows, each as a SELECT would give it."""

from __future__ import annotations

import base64
import json
import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.blocks import Bytes, Indexes, Mask, from_numpy, gather, numbers_at
from seatunnel_core.kit.text import concat

_Piece: TypeAlias = str | tuple[Indexes, int]
"""Of a text: a character, or numbers and how many digits to show of them."""
_BYTES_FOR_DIGITS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_JSON_NUMBERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}


@dataclass(frozen=True)
class Reader:
    """How a column's values are stored, and the function that decodes many of them at once."""

    size: int
    """The bytes of a value or, if it `is_counted`, those of the length before it."""
    decode: Callable[[Bytes, Indexes, Indexes], pa.Array]
    """From bytes that end with eight to spare, and where each value starts and stops in them."""
    is_counted: bool = False


def little_endian(data: Bytes, starts: Indexes, size: int, *, signed: bool = False) -> Indexes:
    """The integers of `size` bytes that begin here. One of eight bytes is signed in any case."""
    numbers: Indexes = numbers_at(data, starts, "<i8")
    spare = 64 - 8 * size
    return numbers << spare >> spare if signed or not spare else numbers & (1 << 8 * size) - 1


def _big_endian(data: Bytes, starts: Indexes, size: int) -> Indexes:
    """One of eight bytes has its first bit for a sign."""
    numbers: Indexes = (numbers_at(data, starts, ">u8") >> np.uint64(64 - 8 * size)).view(np.int64)
    return numbers


def _from_integers(size: int, change: Callable[[Indexes], pa.Array], *, signed: bool = False) -> Reader:
    return Reader(size, lambda data, starts, _: change(little_endian(data, starts, size, signed=signed)))


def integer(size: int, *, signed: bool = False) -> Reader:
    """A reader of a little-endian integer of `size` bytes."""
    kind = pa.int64() if signed else pa.uint64()
    return _from_integers(size, lambda numbers: from_numpy(numbers).view(kind), signed=signed)


def floating(size: int) -> Reader:
    """A reader of a floating-point number of `size` bytes."""
    return Reader(size, lambda data, starts, _: from_numpy(numbers_at(data, starts, f"<f{size}")))


def fixed(size: int) -> Reader:
    """A reader of `size` bytes."""
    return Reader(size, gather)


def counted(size: int) -> Reader:
    """A reader of bytes that follow their length, which takes `size` bytes."""
    return Reader(size, gather, is_counted=True)


def each(reader: Reader, change: Callable[[Any], bytes]) -> Reader:
    """A reader that passes another's values through a function, one at a time."""

    def decode(data: Bytes, starts: Indexes, stops: Indexes) -> pa.BinaryArray:
        return pa.array(list(map(change, reader.decode(data, starts, stops).to_pylist())), pa.binary())

    return replace(reader, decode=decode)


def inflated(data: bytes) -> bytes:
    """A value of one of MariaDB's COMPRESSED columns.

    Its first byte is zero if the rest is plain. If not, it has a bit for a stream with no zlib header, and
    the size of the length that comes before the stream.
    """
    if not data or not data[0]:
        return data[1:]
    return zlib.decompress(data[1 + (data[0] & 7) :], -zlib.MAX_WBITS if data[0] & 8 else zlib.MAX_WBITS)


def decimal(precision: int, scale: int) -> Reader:
    """A reader of a decimal, as text.

    It is stored in big-endian groups of up to nine digits. The first bit is the sign, and a negative is
    inverted.
    """
    groups = _digit_groups(precision, scale)

    def decode(data: Bytes, starts: Indexes, _: Indexes) -> pa.StringArray:
        is_negative = data[starts] < 128
        pieces: list[_Piece] = []
        for digits in groups:
            size = _BYTES_FOR_DIGITS[digits]
            bits = _big_endian(data, starts, size) ^ (0 if pieces else 1 << 8 * size - 1)
            pieces.append((bits ^ is_negative * ((1 << 8 * size) - 1), digits))
            starts = starts + size
        if scale:
            pieces.insert((precision - scale + 8) // 9, ".")
        return _signed(_unpadded(_spell(*pieces), scale + 2 if scale else 1), is_negative)

    return Reader(sum(_BYTES_FOR_DIGITS[digits] for digits in groups), decode)


def _digit_groups(precision: int, scale: int) -> list[int]:
    whole = precision - scale
    return [n for n in (whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9) if n]


def temporal(kind: str, digits: int) -> Reader:
    """A reader of a time, datetime or timestamp, as text.

    It is stored as a big-endian number for the seconds, and a byte for each two digits of their fraction.
    """
    whole, spell = {"time": (3, _clock), "datetime": (5, _moment), "timestamp": (4, _instant)}[kind]
    extra = (digits + 1) // 2
    size = whole + extra

    def decode(data: Bytes, starts: Indexes, _: Indexes) -> pa.StringArray:
        numbers = _big_endian(data, starts, size)
        if kind != "timestamp":  # the others have their first bit set if they are not negative
            numbers = numbers + -(1 << 8 * size - 1)
        seconds, fraction = np.divmod(np.abs(numbers), 256**extra)
        pieces = spell(seconds)
        if kind == "timestamp":  # whose zero is the zero date
            pieces = [p if isinstance(p, str) else (p[0] * (numbers != 0), p[1]) for p in pieces]
        if digits:
            pieces += [".", (fraction // 10 ** (digits % 2), digits)]
        text = _spell(*pieces)
        if kind != "time":
            return text
        return _signed(_unpadded(text, len("00:00:00") + bool(digits) + digits), numbers < 0)

    return Reader(size, decode)


def _day(year: Indexes, month: Indexes, day: Indexes) -> list[_Piece]:
    return [(year, 4), "-", (month, 2), "-", (day, 2)]


def _clock(bits: Indexes, hour_digits: int = 3) -> list[_Piece]:
    return [(bits >> 12, hour_digits), ":", (bits >> 6 & 63, 2), ":", (bits & 63, 2)]


def _moment(bits: Indexes) -> list[_Piece]:
    year, month = np.divmod(bits >> 22, 13)
    return [*_day(year, month, bits >> 17 & 31), " ", *_clock(bits & 0x1FFFF, 2)]


def _instant(seconds: Indexes) -> list[_Piece]:
    days = (seconds // 86400).view("M8[D]")
    months = days.astype("M8[M]")
    year, month = np.divmod(months.view(np.int64), 12)
    day = _day(year + 1970, month + 1, (days - months).view(np.int64) + 1)
    return [*day, " ", (seconds // 3600 % 24, 2), ":", (seconds // 60 % 60, 2), ":", (seconds % 60, 2)]


def _spell(*pieces: _Piece) -> pa.StringArray:
    """Text of one length, with zeros before each number that has fewer digits than its piece."""
    count = next(len(piece[0]) for piece in pieces if not isinstance(piece, str))
    places: list[Bytes] = []
    for piece in reversed(pieces):
        if isinstance(piece, str):
            places.append(np.full(count, ord(piece), np.uint8))
            continue
        numbers = piece[0].astype(np.uint32)
        for _ in range(piece[1]):
            tens = numbers // 10
            places.append((numbers - 10 * tens).astype(np.uint8) + ord("0"))
            numbers = tens
    offsets = np.arange(count + 1, dtype=np.int32) * len(places)
    characters = np.ascontiguousarray(np.array(places[::-1]).T).reshape(-1)
    return pa.Array.from_buffers(pa.string(), count, [None, *map(pa.py_buffer, (offsets, characters))])


def _unpadded(text: pa.StringArray, least: int) -> pa.StringArray:
    """Without the zeros at its start, as far as that leaves `least` characters."""
    return pc.ascii_lpad(pc.ascii_ltrim(text, "0"), least, "0")


def _signed(text: pa.StringArray, is_negative: Mask) -> pa.StringArray:
    return pc.if_else(is_negative, concat("-", text), text) if is_negative.any() else text


BOOLEAN = _from_integers(1, lambda bits: pa.array(bits != 0))
YEAR = _from_integers(1, lambda years: from_numpy(np.where(years, years + 1900, 0)))
DATE = _from_integers(3, lambda bits: _spell(*_day(bits >> 9, bits >> 5 & 15, bits & 31)))
"""As text, so that a zero date survives."""


def labelled(labels: Sequence[bytes], size: int, *, is_set: bool) -> Reader:
    """A reader of an enum's number or a set's bits, as their labels."""
    if is_set:
        return each(integer(size), lambda bits: b",".join(x for n, x in enumerate(labels) if bits >> n & 1))
    return _from_integers(size, pa.array([b"", *labels], pa.binary()).take)


def json_text(data: bytes) -> bytes:
    """MySQL's binary JSON, spelled as the server spells it."""
    return (_json(data, data[0], 1) if data else "null").encode()


def _json(data: bytes, kind: int, at: int) -> str:
    if kind < 4:
        return _json_container(data, at, is_object=kind < 2, width=4 if kind % 2 else 2)
    if kind == 4:
        return ("null", "true", "false")[data[at]]
    if kind in _JSON_NUMBERS:
        return str(struct.unpack_from(_JSON_NUMBERS[kind], data, at)[0])
    if kind == 11:
        return _json_double(struct.unpack_from("<d", data, at)[0])
    if kind == 12:
        return json.dumps(_json_bytes(data, at).decode(), ensure_ascii=False)
    return _json_opaque(data[at], _json_bytes(data, at + 1))


def _json_container(data: bytes, start: int, *, is_object: bool, width: int) -> str:
    def number(at: int, size: int = width) -> int:
        return int.from_bytes(data[at : at + size], "little")

    count = number(start)
    keys = start + 2 * width
    values = keys + count * (width + 2) if is_object else keys
    members = []
    for index in range(count):
        entry = values + index * (width + 1)
        kind = data[entry]
        is_inline = kind in (4, 5, 6) or (kind in (7, 8) and width == 4)
        text = _json(data, kind, entry + 1 if is_inline else start + number(entry + 1))
        if is_object:
            key = keys + index * (width + 2)
            name = start + number(key)
            spelled = data[name : name + number(key + width, 2)].decode()
            text = f"{json.dumps(spelled, ensure_ascii=False)}: {text}"
        members.append(text)
    return ("{%s}" if is_object else "[%s]") % ", ".join(members)


def _json_bytes(data: bytes, at: int) -> bytes:
    length = shift = 0
    while True:
        length = length | (data[at] & 127) << shift
        shift = shift + 7
        at = at + 1
        if data[at - 1] < 128:
            return data[at : at + length]


def _json_double(value: float) -> str:
    shortest = Decimal(repr(value)).normalize()
    point = shortest.adjusted() + 1
    if point < -14 or (point > 15 and len(shortest.as_tuple().digits) <= point):
        return f"{shortest:e}".replace("+", "")
    text = f"{shortest:f}"
    return text if "." in text else f"{text}.0"


def _json_opaque(column_type: int, data: bytes) -> str:
    if column_type == 246:
        return _json_decimal(data[0], data[1], data[2:])
    if column_type not in (7, 10, 11, 12):
        return json.dumps(f"base64:type{column_type}:{base64.encodebytes(data).decode().rstrip()}")
    number = int.from_bytes(data, "little", signed=True)
    seconds, fraction = divmod(abs(number), 1 << 24)
    hours, day = seconds >> 12, ""
    if column_type != 11:
        year, month = divmod(seconds >> 22, 13)
        hours, day = hours & 31, f"{year:04}-{month:02}-{seconds >> 17 & 31:02} "
    text = (
        f"{'-' if number < 0 else ''}{day}{hours:02}:{seconds >> 6 & 63:02}:{seconds & 63:02}.{fraction:06}"
    )
    return f'"{text[:10] if column_type == 10 else text}"'


def _json_decimal(precision: int, scale: int, data: bytes) -> str:
    """As `decimal` reads a column of them. For one value, that would take far longer."""
    size = len(data)
    bits = int.from_bytes(data) ^ 1 << 8 * size - 1
    is_negative = data[0] < 128
    bits ^= is_negative * ((1 << 8 * size) - 1)
    number = 0
    for digits in _digit_groups(precision, scale):
        size -= _BYTES_FOR_DIGITS[digits]
        group, bits = divmod(bits, 256**size)
        number = number * 10**digits + group
    whole, fraction = divmod(number, 10**scale)
    return f"{'-' if is_negative else ''}{whole}" + (f".{fraction:0{scale}}" if scale else "")
