"""Conversions that keep every value, or else say which one they cannot keep."""

from __future__ import annotations

import base64
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api.errors import BadValueError
from seatunnel_core.api.table import Column
from seatunnel_core.api.values.text import parse_text, render_text
from seatunnel_core.api.values.types import is_number, type_name

RowsT = TypeVar("RowsT", bound=Sequence[Any])
_CONVERSION_ERRORS = (
    ValueError,
    ArithmeticError,
    RecursionError,
    pa.ArrowNotImplementedError,
    pa.ArrowTypeError,
)


def convert(array: pa.Array, column: Column) -> pa.Array:
    """Convert `array` to the column's type. Raises BadValueError for the first value that would change."""
    return _convert_or_blame(array, column, _convert)


def from_json_values(values: Sequence[Any], column: Column) -> pa.Array:
    """Convert values from parsed JSON or a job file to the column's type, by SeaTunnel's JSON rules.

    A row may be an object or a list, and bytes are base64. Raises BadValueError as `convert` does.
    """
    return _convert_or_blame(values, column, _from_json)


def first_failure(
    rows: RowsT, attempt: Callable[[RowsT], object], errors: tuple[type[Exception], ...]
) -> int:
    """Find the index of the first row on which `attempt` raises one of `errors`, by halving.

    `attempt` must fail on the rows as a whole.
    """
    low = 0
    high = len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(rows[low:middle])  # type: ignore[arg-type]
            low = middle
        except errors:
            high = middle
    return low


def _convert_or_blame(
    rows: RowsT, column: Column, change: Callable[[RowsT, pa.DataType], pa.Array]
) -> pa.Array:
    """Convert the rows with `change`, and if that fails, raise BadValueError for the first at fault."""
    try:
        return change(rows, column.type)
    except _CONVERSION_ERRORS:
        index = first_failure(rows, lambda part: change(part, column.type), _CONVERSION_ERRORS)
    reason = f"the value is not a valid {type_name(column.type)}, or does not fit one unchanged"
    raise BadValueError(f"{reason}. Correct it, or give the column another type.", index, column.name)


def _convert(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Convert an array. Raises one of _CONVERSION_ERRORS if any value would change."""
    source = array.type
    if source == target:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if pa.types.is_dictionary(source):
        return _convert(array.dictionary_decode(), target)
    if isinstance(source, pa.BaseExtensionType) and not pa.types.is_string(target):
        return _convert(array.storage, target)
    if pa.types.is_nested(target):
        return _convert_members(array, target)
    if pa.types.is_string(source):
        return parse_text(array, target)
    if pa.types.is_large_string(source):
        return parse_text(array.cast(pa.string()), target)
    if pa.types.is_string(target):
        return render_text(array)
    if pa.float16() in (source, target) and is_number(source) and is_number(target):
        return _convert_float16(array, target)
    if pa.types.is_interval(source) and pa.types.is_duration(target):
        return _convert(_as_duration(array), target)
    if pa.types.is_decimal(source) and pa.types.is_decimal(target) and source.scale == target.scale:
        return array.cast(target)  # with no rescaling nothing can wrap, and Arrow checks the precision
    if is_number(source) and is_number(target) and not all(map(pa.types.is_integer, (source, target))):
        # Through text, 0.1 stays 0.1 between float, double and decimal.
        converted = parse_text(render_text(array), target)
        back = parse_text(render_text(converted), source)
    elif _agree_about_time(source, target):
        converted = array.cast(target)
        back = converted.cast(source)
    else:
        raise ValueError("a unit or a time zone would be invented")
    is_nan = pc.not_equal(array, array)
    if not pc.all(pc.or_(pc.equal(back, array), is_nan)).as_py():
        raise ValueError("changed")
    return converted


def _convert_float16(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Convert to or from float16, which Arrow can only cast. A wider float gets its exact value."""
    doubles = array.cast(pa.float64()) if pa.types.is_floating(array.type) else _convert(array, pa.float64())
    if not pa.types.is_floating(target):
        return _convert(doubles, target)
    converted = doubles.cast(target)
    if pc.and_not(pc.not_equal(converted.cast(pa.float64()), doubles), pc.is_nan(doubles)).true_count:
        raise ValueError("changed")
    return converted


def _as_duration(intervals: pa.Array) -> pa.Array:
    packed = intervals.view(pa.binary(16))  # months and days in 8 bytes, and then nanoseconds in 8
    if pc.not_equal(pc.binary_slice(packed, 0, 8).view(pa.int64()), 0).true_count:
        raise ValueError("months and days have no fixed length")
    return pc.binary_slice(packed, 8, 16).view(pa.duration("ns"))


def _convert_members(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Convert a struct, a list or a map. A struct's fields go by name, and a missing one is NULL."""
    if pa.types.is_struct(target) and pa.types.is_struct(array.type):
        members = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
        children = [_convert(members.pop(f.name, pa.nulls(len(array))), f.type) for f in target]
        if any(dropped.null_count != len(array) for dropped in members.values()):
            raise ValueError("a field would be dropped")
        return pa.StructArray.from_arrays(children, fields=list(target), mask=array.is_null())
    if pa.types.is_struct(target) or pa.types.is_map(target) != pa.types.is_map(array.type):
        raise ValueError("another shape")
    entries = as_lists(array)
    return _make_lists(
        pc.list_value_length(entries), _convert(entries.flatten(), _member_type(target)), target
    )


def _from_json(values: Sequence[Any], target: pa.DataType) -> pa.Array:
    if pa.types.is_binary(target):
        decoded = [v if v is None else base64.b64decode(_json_text(v), validate=True) for v in values]
        return pa.array(decoded, target)
    if not pa.types.is_nested(target):
        return _convert(pa.array([v if v is None else _json_text(v) for v in values], pa.string()), target)
    shaped = [value if value is None else _members(value, target) for value in values]
    if pa.types.is_struct(target):
        children = [
            _from_json([None if row is None else row[index] for row in shaped], field.type)
            for index, field in enumerate(target)
        ]
        mask = pa.array([row is None for row in shaped], pa.bool_())
        return pa.StructArray.from_arrays(children, fields=list(target), mask=mask)
    lengths = pa.array([items if items is None else len(items) for items in shaped], pa.int32())
    flat = list(itertools.chain.from_iterable(items for items in shaped if items))
    return _make_lists(lengths, _from_json(flat, _member_type(target)), target)


def _members(value: Any, target: pa.DataType) -> Sequence[Any]:
    """The fields of a row, the items of an array, or the (key, value) pairs of a map."""
    if isinstance(value, str):
        value = json.loads(value, parse_float=Decimal)
    if isinstance(value, Mapping) and pa.types.is_map(target):
        return list(value.items())
    if isinstance(value, Mapping) and pa.types.is_struct(target):
        return [value.get(field.name) for field in target]
    if isinstance(value, list | tuple) and pa.types.is_struct(target) and len(value) <= target.num_fields:
        padding = [None] * (target.num_fields - len(value))
        return [*value, *padding]
    if isinstance(value, list) and pa.types.is_list(target):
        return value
    raise ValueError("another shape")


def _json_text(value: Any, nested: bool = False) -> str:
    """A value as JSON text, with a Decimal's every digit. A string gets quotes only if it is `nested`."""
    if isinstance(value, Decimal) or (isinstance(value, str) and not nested):
        return str(value)
    if isinstance(value, Mapping):
        members = (f"{_json_text(k, nested=True)}:{_json_text(v, nested=True)}" for k, v in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_json_text(item, nested=True) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


def as_lists(array: pa.Array) -> pa.ListArray:
    """View any kind of list as a plain one, and a map as a list of (key, value) rows."""
    if pa.types.is_map(array.type):
        return array.view(pa.list_(_member_type(array.type)))
    if not pa.types.is_nested(array.type) or pa.types.is_struct(array.type):
        raise ValueError("not a list")
    return array.cast(pa.list_(array.type.value_type))


def _member_type(container: pa.DataType) -> pa.DataType:
    if pa.types.is_map(container):
        return pa.struct([container.key_field, container.item_field])
    return container.value_type


def _make_lists(lengths: pa.Array, members: pa.Array, target: pa.DataType) -> pa.Array:
    """Cut `members` into lists or maps of these lengths. A NULL length gives NULL."""
    offsets = pc.cumulative_sum(pa.concat_arrays([pa.array([0], pa.int32()), lengths.fill_null(0)]))
    lists = pa.ListArray.from_arrays(offsets, members, mask=lengths.is_null())
    if not pa.types.is_map(target):
        return lists.cast(target)
    if members.field(0).null_count:
        raise ValueError("a map key is null")
    return lists.view(target)


def regroup(lists: pa.ListArray, members: pa.Array) -> pa.ListArray:
    """Make lists of the same lengths as `lists`, with `members` instead of its flattened items."""
    return _make_lists(pc.list_value_length(lists), members, pa.list_(members.type))


def _agree_about_time(source: pa.DataType, target: pa.DataType) -> bool:
    """Whether both types are temporal or neither is, and both have a time zone or neither has."""
    both_or_neither = pa.types.is_temporal(source) == pa.types.is_temporal(target)
    return bool(both_or_neither and _has_zone(source) == _has_zone(target))


def _has_zone(data_type: pa.DataType) -> bool:
    return bool(getattr(data_type, "tz", None))
