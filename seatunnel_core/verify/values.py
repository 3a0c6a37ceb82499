"""Brings a column's values, from the job and from its target, into one form in which equal means equal."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import BadValueError, Column, convert
from seatunnel_core.kit.json_text import render_json
from seatunnel_core.kit.text import render_text

_MOST_MISFITS = 200
"""In one batch. Each takes a search, so beyond this many the other values count as misfits too."""
_MOST_EXACT_DIGITS = 18


@dataclass(frozen=True)
class Pair:
    """A column as the job gives it, and as its target has it."""

    given: Column
    held: Column | None
    """None if the target lacks it. It then counts as NULL there."""

    @property
    def type(self) -> pa.DataType:
        """What both sides are compared as: the target's type, unless that is text with several spellings."""
        given = self.given.type
        if self.held is None:
            return given
        has_one_spelling = pa.types.is_integer(given) or pa.types.is_nested(given) or _is_bytes(given)
        is_parsed = pa.types.is_string(self.held.type) and not (has_one_spelling or _is_kept_as_text(given))
        return given if is_parsed else self.held.type

    @property
    def is_json(self) -> bool:
        """Whether the target has spelled these JSON values anew, with its own spaces and order of keys."""
        is_kept = self.held is None or self.held.native_type == self.given.native_type
        return not is_kept and _native(self.held) in ("json", "jsonb")

    @property
    def is_padded(self) -> bool:
        """Whether the target's type has a fixed length, and so does not keep the spaces at a text's end."""
        return pa.types.is_string(self.type) and _native(self.held).startswith(("char(", "character("))


def comparable(array: pa.Array, pair: Pair) -> tuple[pa.Array, pa.Array | None]:
    """The values in a form that DuckDB hashes well, and the text of those that do not fit the pair's type."""
    values, misfits = fit(array, pair.type)
    if pair.is_padded:
        values = pc.utf8_rtrim(values, " ")
    return _hashable(values), misfits


def fit(array: pa.Array, wanted: pa.DataType) -> tuple[pa.Array, pa.Array | None]:
    """The values as this type, with NULL for those that would change, and beside them the text of those."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == wanted:
        return array, None
    try:
        values = _convert(array, wanted)
    except BadValueError:
        values = _convert_those_that_fit(array, wanted)
    if values.null_count == array.null_count:
        return values, None
    return values, pc.if_else(values.is_null(), as_text(array), None)


def as_text(array: pa.Array) -> pa.StringArray:
    """Any values as text that keeps all of them."""
    if pa.types.is_nested(array.type) or _is_bytes(array.type):
        return pc.if_else(array.is_valid(), render_json(array), None)
    return render_text(array)


def _convert(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_nested(array.type) and pa.types.is_string(wanted):
        return as_text(array)
    if pa.types.is_timestamp(array.type) and pa.types.is_timestamp(wanted):
        # A column with no zone keeps an instant as its time in UTC.
        array = array.view(pa.timestamp(array.type.unit, wanted.tz))
    if pa.types.is_time(array.type) and pa.types.is_timestamp(wanted):
        # ORC has no time of day, and keeps one as a moment of 1970-01-01.
        array = array.cast(pa.time64("ns")).view(pa.timestamp("ns", wanted.tz))
    return convert(array, Column("", wanted))


def _convert_those_that_fit(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    # Misfits tend to be one value many times, such as `infinity`.
    distinct = array if pa.types.is_nested(array.type) else pc.unique(array)
    parts, rest = [], distinct
    for _ in range(_MOST_MISFITS):
        try:
            parts.append(_convert(rest, wanted))
            rest = rest[:0]
            break
        except BadValueError as error:
            parts += [_convert_or_nulls(rest[: error.index], wanted), pa.nulls(1, wanted)]
            rest = rest[error.index + 1 :]
    values = pa.concat_arrays([*parts, pa.nulls(len(rest), wanted)])
    return values if distinct is array else values.take(pc.index_in(array, distinct))


def _convert_or_nulls(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    try:
        return _convert(array, wanted)
    except BadValueError:
        return pa.nulls(len(array), wanted)


def _hashable(values: pa.Array) -> pa.Array:
    """DuckDB's hash of a wide number takes 0 for -1, and it would round a time to microseconds."""
    kind = values.type
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_floating(kind):
        return values.cast(pa.float64())
    if _is_bytes(kind):
        return values.cast(pa.binary())
    is_narrow = pa.types.is_decimal128(kind) and 0 <= kind.scale <= kind.precision <= _MOST_EXACT_DIGITS
    if is_narrow or pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_string(kind):
        return values
    return as_text(values)


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or bool(pa.types.is_fixed_size_binary(kind))


def _is_kept_as_text(kind: pa.DataType) -> bool:
    """Whether it is a type that can be written as text, but not read from it."""
    is_span = pa.types.is_duration(kind) or pa.types.is_interval(kind)
    return bool(is_span or pa.types.is_null(kind) or pa.types.is_dictionary(kind)) or isinstance(
        kind, pa.BaseExtensionType
    )


def _native(column: Column | None) -> str:
    return column.native_type[1].lower() if column and column.native_type else ""
