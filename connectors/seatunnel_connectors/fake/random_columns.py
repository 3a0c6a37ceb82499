"""Random columns of any type, made without a loop over rows."""

from __future__ import annotations

import math
import random
import string
import struct
from collections.abc import Sequence
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.fake.options import FakeTableOptions, NumberOptions
from seatunnel_core.api import BadValueError, Column, ConfigError, from_json_values, type_name
from seatunnel_core.kit.arrays import row_numbers
from seatunnel_core.kit.text import concat, parse_text

_LARGEST_FLOATS = {16: 65504.0, 32: 3.4028234663852886e38, 64: 1.7976931348623157e308}
_MOST_DIMENSIONS = 1 << 20
_MOST_ITEMS = 1 << 26
_SPARSENESS = 100
_NOW = {
    "CURRENT_DATE": "%Y-%m-%d",
    "CURRENT_TIME": "%H:%M:%S.%f",
    "CURRENT_TIMESTAMP": "%Y-%m-%d %H:%M:%S.%f",
}


def with_now(value: object, kind: pa.DataType) -> object:
    """Replace a word such as CURRENT_DATE by the present time in UTC, if the type is a date or a time.

    Any other value comes back as it is.
    """
    if pa.types.is_temporal(kind) and isinstance(value, str) and value.upper() in _NOW:
        now = datetime.now(UTC).strftime(_NOW[value.upper()])
        return f"{now}Z" if getattr(kind, "tz", None) else now
    return value


class RandomColumns:
    """Makes columns of random values, within the ranges and templates of one table's options."""

    def __init__(self, options: FakeTableOptions) -> None:
        self._options = options
        self._random = random.Random()
        self._vectors = options.table_schema.vectors() if options.table_schema else {}

    def column(self, column: Column, count: int) -> pa.Array:
        """Make `count` values for a column, which are all its default if it has one.

        Raises ConfigError if the options give values that its type cannot hold.
        """
        try:
            if column.default is not None:
                return self._choose([with_now(column.default, column.type)], column.type, count)
            if column.name in self._vectors:
                return self._vector(column.name, count)
            return self._values(column.type, count, column.length)
        except (BadValueError, ValueError, OverflowError):
            name = self._vectors[column.name][0] if column.name in self._vectors else type_name(column.type)
            raise ConfigError(
                f"the range, template or default for column {column.name!r} does not fit {name}. Correct it."
            ) from None

    def _values(self, kind: pa.DataType, count: int, length: int = 0) -> pa.Array:
        options = self._options
        _check_size(count)
        if pa.types.is_string(kind) and options.strings:
            return self._choose(options.strings, kind, count)
        if pa.types.is_string(kind) or pa.types.is_binary(kind):
            length = length or (options.string_length if pa.types.is_string(kind) else options.bytes_length)
            return self._text(string.ascii_letters, length, count).cast(kind)
        if pa.types.is_boolean(kind):
            return pc.equal(self._integers(0, 2, count), 1)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return self._numbers(kind, count)
        if pa.types.is_decimal(kind):
            digits = self._text(string.digits, kind.precision, count)
            decimal = pa.decimal128 if kind.precision <= 38 else pa.decimal256
            return digits.cast(decimal(kind.precision, 0)).view(kind)
        if pa.types.is_temporal(kind):
            return self._dates_or_times(kind, count)
        if pa.types.is_struct(kind):
            return pa.StructArray.from_arrays([self._values(f.type, count) for f in kind], fields=list(kind))
        if pa.types.is_map(kind):
            keys = self._values(kind.key_type, 8 * options.map_size).unique()[: options.map_size]
            repeated = _repeat(keys, count)
            items = self._values(kind.item_type, len(repeated))
            return pa.MapArray.from_arrays(_offsets(count, len(keys)), repeated, items)
        if pa.types.is_list(kind):
            items = self._values(kind.value_type, count * options.array_size)
            return pa.ListArray.from_arrays(_offsets(count, options.array_size), items)
        return pa.nulls(count)

    def _numbers(self, kind: pa.DataType, count: int) -> pa.Array:
        settings = getattr(self._options, f"{type_name(kind)}_values") or NumberOptions()
        if settings.template:
            return self._choose(settings.template, kind, count)
        if pa.types.is_integer(kind):
            high = 2 ** (kind.bit_width - 1) - 1 if settings.max is None else math.ceil(settings.max)
            return self._integers(math.ceil(settings.min), high, count).cast(kind)
        top = _LARGEST_FLOATS[kind.bit_width] if settings.max is None else settings.max
        return self._floats(settings.min, top, count, kind)

    def _floats(self, low: float, high: float, count: int, kind: pa.DataType) -> pa.Array:
        if high < low or pc.any(pc.is_inf(pa.array([float(low), float(high)], kind))).as_py():
            raise ValueError("empty range, or too wide")
        share = pc.random(count, initializer=self._random.getrandbits(63))
        # As a weighted mean, since `high - low` may overflow.
        values = pc.add(pc.multiply(share, float(high)), pc.multiply(pc.subtract(1.0, share), float(low)))
        return values.cast(kind)

    def _vector(self, column: str, count: int) -> pa.Array:
        options = self._options
        name, size = self._vectors[column]
        step = 8 if name == "binary_vector" else 1
        size = size or (options.bits if name == "binary_vector" else options.dimension)
        if not 0 < size <= _MOST_DIMENSIONS or size % step:
            raise ConfigError(
                f"the dimension of column {column!r} must be from {step} to {_MOST_DIMENSIONS:,}, in steps "
                f"of {step}. Correct its `columnScale`, or the source's dimension."
            )
        if name == "binary_vector":
            return _cut(self._random.randbytes(count * size // 8), count)
        top = options.vector_max
        if top is None:
            top = _LARGEST_FLOATS[16 if name == "float16_vector" else 32]
        numbers = self._floats(options.vector_min, top, count * size, pa.float32())
        if name == "sparse_float_vector":
            # One index from each stretch of a hundred, so that a vector's are distinct and in order.
            starts = _repeat(_offsets(size - 1, _SPARSENESS), count)
            indices = pc.add(starts, self._integers(0, _SPARSENESS, len(numbers)).cast(pa.int32()))
            return pa.MapArray.from_arrays(_offsets(count, size), indices, numbers)
        code = "e" if name == "float16_vector" else "f"
        packed = struct.pack(f">{len(numbers)}{code}", *numbers.to_pylist())
        if name == "bfloat16_vector":  # a bfloat16 is the first half of a float
            packed = memoryview(packed).cast("H")[::2].tobytes()
        return _cut(packed, count)

    def _dates_or_times(self, kind: pa.DataType, count: int) -> pa.Array:
        def part(template: Sequence[int], default: Sequence[int], width: int = 2) -> pa.Array:
            return self._choose([f"{value:0{width}}" for value in template or default], pa.string(), count)

        options = self._options
        day = concat(
            part(options.years, [date.today().year], 4),
            "-",
            part(options.months, range(1, 13)),
            "-",
            part(options.days, range(1, 29)),
        )
        time = concat(
            part(options.hours, range(24)),
            ":",
            part(options.minutes, range(60)),
            ":",
            part(options.seconds, range(60)),
        )
        if pa.types.is_timestamp(kind):
            return parse_text(concat(day, " ", time, "Z" if kind.tz else ""), kind)
        return parse_text(day if pa.types.is_date(kind) else time, kind)

    def _choose(self, values: Sequence[object], kind: pa.DataType, count: int) -> pa.Array:
        return from_json_values(values, Column("", kind)).take(self._integers(0, len(values), count))

    def _integers(self, low: int, high: int, count: int) -> pa.Int64Array:
        """Random integers from `low` up to, but without, `high`, or all `low` if the two are equal."""
        if high < low:
            raise ValueError("empty range")
        raw = pa.Array.from_buffers(
            pa.uint64(), count, [None, pa.py_buffer(self._random.randbytes(8 * count))]
        )
        span = pa.scalar(max(high - low, 1), pa.uint64())
        remainder = pc.subtract(raw, pc.multiply(pc.divide(raw, span), span))
        return pc.add(remainder.view(pa.int64()), pa.scalar(low, pa.int64()))

    def _text(self, alphabet: str, length: int, count: int) -> pa.StringArray:
        _check_size(length * count)
        letter_of_byte = (alphabet.encode() * 256)[:256]
        data = self._random.randbytes(length * count).translate(letter_of_byte)
        return pa.StringArray.from_buffers(count, _offsets(count, length).buffers()[1], pa.py_buffer(data))


def _check_size(items: int) -> None:
    if items > _MOST_ITEMS:
        raise ConfigError(f"a value may hold {_MOST_ITEMS:,} items or letters at most. Lower the sizes.")


def _offsets(count: int, size: int) -> pa.Int32Array:
    """The offsets of `count` lists or strings that each have `size` items."""
    return pc.multiply(row_numbers(count + 1), size).cast(pa.int32())


def _cut(data: bytes, count: int) -> pa.BinaryArray:
    """Cut bytes into `count` values of one length."""
    pieces = pa.Array.from_buffers(pa.binary(len(data) // count), count, [None, pa.py_buffer(data)])
    return pieces.cast(pa.binary())


def _repeat(values: pa.Array, count: int) -> pa.Array:
    """All of `values`, `count` times over."""
    as_one_list = pa.ListArray.from_arrays([0, len(values)], values)[0]
    return pa.repeat(as_one_list, count).flatten()
