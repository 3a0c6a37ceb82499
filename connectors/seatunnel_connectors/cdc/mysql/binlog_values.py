"""The values in a binlog's rows, each as a SELECT would give it."""

from __future__ import annotations

import base64
import json
import struct
import time
import zlib
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

Reader: TypeAlias = Callable[[bytes, int], tuple[Any, int]]
"""From a row's bytes and an index in them, to a value and the index after it."""

_BYTES_FOR_DIGITS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_JSON_NUMBERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}


def packed(form: str) -> Reader:
    """A reader of one value in a `struct` format."""
    unpack = struct.Struct(form).unpack_from
    size = struct.calcsize(form)
    return lambda data, at: (unpack(data, at)[0], at + size)


def integer(size: int, *, signed: bool = False) -> Reader:
    """A reader of a little-endian integer of `size` bytes."""
    return lambda data, at: (int.from_bytes(data[at : at + size], "little", signed=signed), at + size)


def fixed(size: int) -> Reader:
    """A reader of `size` bytes."""
    return lambda data, at: (data[at : at + size], at + size)


def counted(size: int) -> Reader:
    """A reader of bytes that follow their length, which takes `size` bytes."""

    def read(data: bytes, at: int) -> tuple[bytes, int]:
        end = at + size + (data[at] if size == 1 else int.from_bytes(data[at : at + size], "little"))
        return data[at + size : end], end

    return read


def then(reader: Reader, change: Callable[[Any], Any]) -> Reader:
    """A reader that passes another's value through a function."""

    def read(data: bytes, at: int) -> tuple[Any, int]:
        value, at = reader(data, at)
        return change(value), at

    return read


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
    whole = precision - scale
    groups = [n for n in (whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9) if n]
    size = left = sum(_BYTES_FOR_DIGITS[digits] for digits in groups)
    steps = []
    for digits in groups:
        left -= _BYTES_FOR_DIGITS[digits]
        steps.append((10**digits, 8 * left, 256 ** _BYTES_FOR_DIGITS[digits] - 1))
    sign_bit = 1 << 8 * size - 1
    unit = 10**scale

    def read(data: bytes, at: int) -> tuple[str, int]:
        bits = int.from_bytes(data[at : at + size])
        number = 0
        sign, bits = ("", bits - sign_bit) if bits >= sign_bit else ("-", sign_bit - 1 - bits)
        for factor, shift, mask in steps:
            number = number * factor + (bits >> shift & mask)
        return f"{sign}{number // unit}.{number % unit:0{scale}}" if scale else f"{sign}{number}", at + size

    return read


def date(data: bytes, at: int) -> tuple[str, int]:
    """Read a date, as text, so that a zero date survives."""
    bits = int.from_bytes(data[at : at + 3], "little")
    return f"{bits >> 9:04}-{bits >> 5 & 15:02}-{bits & 31:02}", at + 3


def temporal(kind: str, digits: int) -> Reader:
    """A reader of a time, datetime or timestamp, as text.

    It is stored as a big-endian number for the seconds, and a byte for each two digits of their fraction.
    """
    whole = {"time": 3, "datetime": 5, "timestamp": 4}[kind]
    spell = _clock if kind == "time" else _moment
    extra = (digits + 1) // 2
    size = whole + extra
    zero = 0 if kind == "timestamp" else 1 << 8 * (whole + extra) - 1

    def read(data: bytes, at: int) -> tuple[str, int]:
        number = int.from_bytes(data[at : at + size]) - zero
        seconds, fraction = divmod(abs(number), 256**extra)
        text = _instant(seconds) if kind == "timestamp" and number else spell(seconds)
        tail = f".{fraction:0{2 * extra}}"[: digits + 1] if digits else ""
        return f"{'-' if number < 0 else ''}{text}{tail}", at + size

    return read


def _clock(bits: int) -> str:
    return f"{bits >> 12:02}:{bits >> 6 & 63:02}:{bits & 63:02}"


def _moment(bits: int) -> str:
    year, month = divmod(bits >> 22, 13)
    return f"{year:04}-{month:02}-{bits >> 17 & 31:02} {_clock(bits & 0x1FFFF)}"


def _instant(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def labelled(labels: Sequence[bytes], size: int, *, is_set: bool) -> Reader:
    """A reader of an enum's number or a set's bits, as their labels."""
    if is_set:
        return then(integer(size), lambda bits: b",".join(x for n, x in enumerate(labels) if bits >> n & 1))
    return then(integer(size), [b"", *labels].__getitem__)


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
        return str(decimal(data[0], data[1])(data, 2)[0])
    if column_type not in (7, 10, 11, 12):
        return json.dumps(f"base64:type{column_type}:{base64.encodebytes(data).decode().rstrip()}")
    number = int.from_bytes(data, "little", signed=True)
    seconds, fraction = divmod(abs(number), 1 << 24)
    text = f"{'-' if number < 0 else ''}{(_clock if column_type == 11 else _moment)(seconds)}.{fraction:06}"
    return f'"{text[:10] if column_type == 10 else text}"'
