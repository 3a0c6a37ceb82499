"""Converts a column of Arrow to the values that the driver writes as BSON."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal, DecimalException
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId
from bson.errors import BSONError

from seatunnel_connectors.mongodb import extended_json
from seatunnel_connectors.mongodb.kinds import JSON, kind_of
from seatunnel_core.api import BadValueError, Column, convert
from seatunnel_core.kit.arrays import as_lists, first_failure
from seatunnel_core.kit.text import render_text

_REFUSALS = (ValueError, BSONError, pa.ArrowException)
_FROM_TEXT: dict[str | None, Callable[[str], Any]] = {
    "objectId": ObjectId,
    "uuid": lambda text: Binary.from_uuid(uuid.UUID(text)),
    JSON: extended_json.parse,
}


class _UnfitError(ValueError):
    """A value that BSON has no form for. Its message says what to do."""


def to_values(array: pa.Array, column: Column, *, cuts_times: bool) -> list[Any]:
    """The values for the driver. Raises BadValueError for the first that would change."""
    kind = kind_of(column)

    def attempt(some: pa.Array) -> list[Any]:
        if kind in _FROM_TEXT and pa.types.is_string(some.type):
            return _each(_FROM_TEXT[kind], some.to_pylist())
        if kind == "int":
            return list(some.to_pylist())
        return _to_values(some, cuts_times)

    try:
        return attempt(array)
    except _REFUSALS:
        index = first_failure(array, attempt, _REFUSALS)
    reason = "the value has no form in BSON. Correct it, or cast the column to a string."
    try:
        attempt(array[index : index + 1])
    except _REFUSALS as error:
        reason = str(error) if isinstance(error, _UnfitError) else reason
    raise BadValueError(reason, index, column.name)


def stored_type(data_type: pa.DataType) -> pa.DataType:
    """The type as which written values can be read back."""
    is_span = pa.types.is_duration(data_type) or pa.types.is_interval(data_type)
    if is_span or pa.types.is_null(data_type) or isinstance(data_type, pa.BaseExtensionType):
        return pa.string()
    return stored_type(data_type.value_type) if pa.types.is_dictionary(data_type) else data_type


def _to_values(array: pa.Array, cuts_times: bool) -> list[Any]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _to_values(array.dictionary_decode(), cuts_times)
    if pa.types.is_nested(kind):
        return _to_nested(array, cuts_times)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _each(DatetimeMS, _milliseconds(array, cuts_times).to_pylist())
    if pa.types.is_decimal(kind) or pa.types.is_uint64(kind):
        return _each(_to_decimal, array.to_pylist())
    if kind in (pa.int64(), pa.uint32()):
        return _each(Int64, array.to_pylist())
    if pa.types.is_floating(kind):
        array = convert(array, Column("", pa.float64()))
    elif pa.types.is_temporal(kind) or isinstance(kind, pa.BaseExtensionType):
        array = render_text(array)
    return list(array.to_pylist())


def _each(change: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return [None if value is None else change(value) for value in values]


def _milliseconds(array: pa.Array, cuts_times: bool) -> pa.Int64Array:
    if pa.types.is_timestamp(array.type):
        array = array.view(pa.timestamp(array.type.unit))  # a time with no zone is taken for one in UTC
        array = pc.floor_temporal(array, unit="millisecond") if cuts_times else array
    try:
        return array.cast(pa.timestamp("ms")).view(pa.int64())
    except pa.ArrowInvalid:
        raise _UnfitError(
            "the time is finer than the milliseconds of a date in BSON. Set cut_to_milliseconds = true, or "
            "cast the column to a string."
        ) from None


def _to_decimal(number: Decimal | int) -> Decimal128:
    try:
        return Decimal128(Decimal(number))
    except DecimalException:
        raise _UnfitError(
            "the number has more than the 34 digits of a Decimal128. Cast the column to a string."
        ) from None


def _to_nested(array: pa.Array, cuts_times: bool) -> list[Any]:
    if pa.types.is_struct(array.type):
        names = [field.name for field in array.type]
        members = [_to_values(member, cuts_times) for member in array.flatten()]
        rows = zip(array.is_valid().to_pylist(), *members, strict=True)
        return [dict(zip(names, values, strict=True)) if is_valid else None for is_valid, *values in rows]
    lists = as_lists(array)
    lengths = pc.list_value_length(lists).to_pylist()
    if not pa.types.is_map(array.type):
        items = iter(_to_values(lists.flatten(), cuts_times))
        return _each(lambda length: list(islice(items, length)), lengths)
    keys, values = lists.flatten().flatten()
    pairs = zip(render_text(keys).to_pylist(), _to_values(values, cuts_times), strict=True)
    return _each(lambda length: _to_object(pairs, length), lengths)


def _to_object(pairs: Iterator[tuple[str, Any]], length: int) -> dict[str, Any]:
    members = dict(islice(pairs, length))
    if len(members) < length:
        raise _UnfitError("the map has one key twice. Correct it, or cast the column to a string.")
    return members
