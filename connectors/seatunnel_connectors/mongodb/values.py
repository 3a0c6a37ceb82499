"""Converts BSON values, as the driver gives them, to a column of Arrow."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from bson import Decimal128, Int64, ObjectId

from seatunnel_connectors.mongodb import extended_json
from seatunnel_connectors.mongodb.kinds import JSON, is_uuid, kind_of, values_of
from seatunnel_core.api import BadValueError, Column, convert, type_name
from seatunnel_core.kit.arrays import first_failure

_NONE = type(None)
_REFUSALS = (BadValueError, ValueError, OverflowError, pa.ArrowException)
_NATURAL_TYPES = (
    ({int, Int64}, pa.int64()),
    ({float}, pa.float64()),
    ({bool}, pa.bool_()),
    ({dt.datetime}, pa.timestamp("us")),
)


def to_array(values: Sequence[Any], column: Column) -> pa.Array:
    """The values in the column's type. Raises BadValueError for the first that would change."""

    def attempt(some: Sequence[Any]) -> pa.Array:
        if kind_of(column) == JSON:
            return pa.array([None if v is None else extended_json.render(v) for v in some], pa.string())
        return _to_array(some, column.type)

    try:
        return attempt(values)
    except _REFUSALS:
        index = first_failure(values, attempt, _REFUSALS)
    if pa.types.is_string(column.type):
        raise BadValueError("the text is not valid UTF-8. Correct it.", index, column.name)
    reason = f"the value is not a {type_name(column.type)}, or does not fit one unchanged"
    raise BadValueError(f"{reason}. Correct it, or declare the column as a string.", index, column.name)


def _to_array(values: Sequence[Any], target: pa.DataType) -> pa.Array:
    classes = set(map(type, values)) - {_NONE}
    if not classes:
        return pa.nulls(len(values), target)
    if pa.types.is_nested(target):
        return _to_nested(values, target, classes)
    if pa.types.is_string(target):
        return _to_text(values, classes)
    if pa.types.is_binary(target):
        if not all(issubclass(one, bytes) for one in classes):
            raise ValueError("not bytes")
        return pa.array(values, target)
    if pa.types.is_float64(target) and classes <= {float, int, Int64}:
        return pa.array(values, target)  # which refuses a whole number that a double would round
    natural = next((data_type for own, data_type in _NATURAL_TYPES if classes <= own), None)
    array = _to_text(values, classes) if natural is None else pa.array(values, natural)
    if pa.types.is_timestamp(array.type) and pa.types.is_timestamp(target):
        array = array.view(pa.timestamp("us", target.tz))  # a date in BSON is in UTC
    return convert(array, Column("", target))


def _to_text(values: Sequence[Any], classes: set[type]) -> pa.StringArray:
    if classes == {str}:
        return pa.array(values, pa.string())
    if classes == {ObjectId} and all(values):
        digits = b"".join(map(ObjectId.binary.fget, values)).hex().encode()  # type: ignore[attr-defined]
        return pa.array(np.frombuffer(digits, "S24")).cast(pa.string())
    return pa.array([None if value is None else _text_of(value) for value in values], pa.string())


def _text_of(value: Any) -> str:
    if type(value) in (str, ObjectId, Decimal128):
        return str(value)
    if type(value) is dt.datetime:
        return f"{value.isoformat(timespec='milliseconds')}Z"
    return str(value.as_uuid()) if is_uuid(value) else extended_json.render(value)


def _to_nested(values: Sequence[Any], target: pa.DataType, classes: set[type]) -> pa.Array:
    is_object = pa.types.is_struct(target) or pa.types.is_map(target)
    if classes != {dict if is_object else list}:
        raise ValueError("another shape")
    mask = pa.array([value is None for value in values], pa.bool_())
    filled = [value or {} for value in values]
    if pa.types.is_struct(target):
        members = [_to_array(values_of(filled, field.name), field.type) for field in target]
        return pa.StructArray.from_arrays(members, fields=list(target), mask=mask)
    offsets = pa.array(np.cumsum([0, *map(len, filled)]), pa.int32())
    items = list(chain.from_iterable(filled))
    if not is_object:
        return pa.ListArray.from_arrays(offsets, _to_array(items, target.value_type), mask=mask).cast(target)
    members = list(chain.from_iterable(map(dict.values, filled)))
    names, held = _to_array(items, target.key_type), _to_array(members, target.item_type)
    return pa.MapArray.from_arrays(offsets, names, held, mask=mask).cast(target)
