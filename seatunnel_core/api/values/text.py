"""Turns scalar values into text and back, a column at a time, with nothing lost either way.

Arrow's own casts wrap long decimals around, read `0xFFFFFFFF` as -1 and overflow to infinity. The guards here
are for those.
"""

from __future__ import annotations

import binascii
import decimal
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api.values.time_text import render_durations, render_out_of_range

# Other spellings, each as a pattern and its replacement in the form that Arrow reads.
_DATE = (r"^(\d{4})[/.年]?(\d\d)[/.月]?(\d\d)日?", r"\1-\2-\3")
_TIME = (r"^(\d{4}-\d\d-\d\d) ?(\d\d)时?(\d\d)分?(\d\d)秒?$", r"\1 \2:\3:\4")
_TRAILING_ZEROS = (r"(\.\d{6})0+($|[Z+-])", r"\1\2")
_DOUBLE_DIGITS = 15
"""Two numbers of so many digits are never the same double."""
_MANY_VALUES = 1000


def parse_text(text: pa.StringArray, target: pa.DataType) -> pa.Array:
    """Read text as `target`. Raises ValueError if a value is not one, or does not fit."""
    parse, respellings = _parser(target)
    try:
        return parse(text, target)
    except ValueError:
        text = pc.utf8_trim_whitespace(text)
        for pattern, replacement in respellings:
            text = pc.replace_substring_regex(text, pattern, replacement)
        return parse(pc.if_else(pc.equal(text, ""), None, text), target)


def render_text(array: pa.Array) -> pa.StringArray:
    """Render each value as text that keeps all of it. A fraction of a second shows only if it is not zero."""
    if getattr(array.type, "extension_name", None) == "arrow.uuid":
        return render_uuids(array)
    if pa.types.is_dictionary(array.type):
        return render_text(array.dictionary_decode())
    if pa.types.is_duration(array.type) or pa.types.is_interval(array.type):
        return render_durations(array)
    if pa.types.is_decimal(array.type) and array.type.scale > 6:
        return _plain_decimals(array)
    if pa.types.is_timestamp(array.type) and array.type.tz:
        text = render_text(array.cast(pa.timestamp(array.type.unit)))
        if holds_any(text, b"y"):  # "infinity" has no zone
            return concat(text, pc.if_else(pc.ends_with(text, "y"), "", "Z"))
        return concat(text, "Z")
    text = array.cast(pa.string())
    if pa.types.is_floating(array.type):
        text = pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
        if holds_any(text, b"n"):  # "inf" or "nan"
            text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
    elif (pa.types.is_timestamp(array.type) or pa.types.is_time(array.type)) and array.type.unit != "s":
        text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
    if pa.types.is_temporal(array.type) and holds_any(text, b"<"):  # "<value out of range: N>"
        far = pc.starts_with(text, "<").fill_null(False)
        text = pc.replace_with_mask(text, far, render_out_of_range(array.filter(far)))
    return text


def render_uuids(array: pa.Array) -> pa.StringArray:
    """Render values of 16 bytes as UUIDs, such as `9b2e6c1a-7f43-4c8e-9d21-0a5b3c7e8f10`."""
    array = getattr(array, "storage", array)
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string())
    digits = binascii.hexlify(array.buffers()[1].slice(16 * array.offset, 16 * len(array)))
    text = pa.Array.from_buffers(pa.binary(32), len(array), [None, pa.py_buffer(digits)]).cast(pa.string())
    for index in (20, 16, 12, 8):
        text = pc.binary_replace_slice(text, index, index, "-")
    return pc.if_else(array.is_valid(), text, None)


def concat(*parts: pa.Array | str) -> pa.StringArray:
    """Join columns and constants, row by row. A NULL in any gives NULL."""
    return pc.binary_join_element_wise(*parts, "")


def holds_any(text: pa.StringArray, characters: bytes) -> bool:
    """Whether the column holds one of these ASCII characters: far quicker than a match on each value."""
    data = text_bytes(text).to_pybytes()
    return any(character in data for character in characters)


def text_bytes(text: pa.StringArray) -> pa.Buffer:
    """The bytes of all a column's values, end to end, without a copy."""
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return pa.py_buffer(b"")
    bounds = memoryview(offsets)[: 4 * (text.offset + len(text) + 1)].cast("i")
    return data[bounds[text.offset] : bounds[-1]]


def _parser(
    target: pa.DataType,
) -> tuple[Callable[[pa.Array, pa.DataType], pa.Array], list[tuple[str, str]]]:
    """The strict parser for a type, and the other spellings to try when it refuses."""
    if pa.types.is_integer(target):
        return _parse_integers, [(r"^\+?(-?\d+)(\.0*)?$", r"\1")]
    if pa.types.is_floating(target):
        return _parse_floats, []
    if pa.types.is_decimal(target):
        return _parse_decimals, []
    if pa.types.is_time(target):
        return _parse_times, [_TRAILING_ZEROS]
    if pa.types.is_temporal(target):
        return pc.cast, [_DATE, _TIME, _TRAILING_ZEROS]
    if pa.types.is_null(target):
        return _parse_nulls, []
    return pc.cast, []


def _parse_integers(text: pa.Array, target: pa.DataType) -> pa.Array:
    if holds_any(text, b"xX"):
        raise ValueError("hexadecimal")
    return text.cast(target)


def _parse_floats(text: pa.Array, target: pa.DataType) -> pa.Array:
    numbers = text.cast(target)
    # Infinity or zero is wrong if the text had a digit other than 0 before any exponent.
    out_of_range = pc.or_(pc.is_inf(numbers), pc.equal(numbers, 0))
    if pc.any(pc.match_substring_regex(text.filter(out_of_range), r"^[^eE]*[1-9]")).as_py():
        raise ValueError("out of range")
    return numbers


def _parse_decimals(text: pa.Array, target: pa.DataType) -> pa.Array:
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    digits = longest + target.scale
    if digits <= 76 and not holds_any(text, b"eE"):
        is_short = longest <= _DOUBLE_DIGITS and 0 <= target.scale <= _DOUBLE_DIGITS
        if is_short and len(text) >= _MANY_VALUES and (quick := _parse_through_doubles(text, target)):
            return quick
        if digits > 38:  # a direct cast could wrap around
            return text.cast(pa.decimal256(76, target.scale)).cast(target)
        return text.cast(target)
    exact = decimal.Context(target.precision, traps=[decimal.Inexact, decimal.InvalidOperation])
    unit = decimal.Decimal(1).scaleb(-target.scale)
    try:
        values = [v if v is None else exact.quantize(decimal.Decimal(v), unit) for v in text.to_pylist()]
        return pa.array(values, target)
    except (ArithmeticError, TypeError):
        raise ValueError("does not fit") from None


def _parse_through_doubles(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Read numbers of few digits as decimals, in half the time of Arrow's cast. None unless all fit."""
    if not pa.types.is_decimal128(target):
        return None
    doubles = text.cast(pa.float64())
    validity, data = doubles.buffers()
    values = np.frombuffer(data, np.float64, doubles.offset + len(doubles))
    units = np.rint(values * 10.0**target.scale)
    # The units have as few digits as the text, so if they give its double, they are its number.
    limit = 10.0 ** min(target.precision, _DOUBLE_DIGITS)
    if not (np.abs(units).max() < limit and np.array_equal(units / 10.0**target.scale, values)):
        return None
    words = np.empty((len(units), 2), np.int64)
    words[:, 0] = units
    words[:, 1] = words[:, 0] >> 63
    return pa.Array.from_buffers(target, len(text), [validity, pa.py_buffer(words)], offset=doubles.offset)


def _parse_times(text: pa.Array, target: pa.DataType) -> pa.Array:
    return concat("1970-01-01 ", text).cast(pa.timestamp(target.unit)).cast(target)


def _parse_nulls(text: pa.Array, target: pa.DataType) -> pa.Array:
    if text.null_count != len(text):
        raise ValueError("not null")
    return pa.nulls(len(text))


def _plain_decimals(array: pa.Array) -> pa.StringArray:
    """Render decimals with no exponent. Arrow would write a small one as 0E-10."""
    scale = array.type.scale
    whole = pa.decimal128(38, 0) if pa.types.is_decimal128(array.type) else pa.decimal256(76, 0)
    signed = array.view(whole).cast(pa.string())
    digits = pc.utf8_lpad(pc.utf8_ltrim(signed, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(signed, "-"), "-", "")
    return concat(sign, pc.utf8_replace_slice(digits, -scale, -scale, "."))
