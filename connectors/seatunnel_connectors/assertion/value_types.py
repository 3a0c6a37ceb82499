"""Checks the rule `field_type`.

It is about each value and not about its column: an empty array is of any array type.
"""

from __future__ import annotations

import functools

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.kit.arrays import as_lists, regroup, row_numbers

# Arrow has several types for one of SeaTunnel's.
_FAMILIES = (
    lambda t: pa.types.is_string(t) or pa.types.is_large_string(t),
    lambda t: pa.types.is_binary(t) or pa.types.is_large_binary(t) or pa.types.is_fixed_size_binary(t),
    lambda t: pa.types.is_timestamp(t) and not t.tz,
    lambda t: pa.types.is_timestamp(t) and t.tz,
    pa.types.is_time,
    pa.types.is_date,
)


def has_type(array: pa.Array, wanted: pa.DataType) -> pa.BooleanArray:
    """A mask of the values that are of the `wanted` type. A NULL, at any depth, has only the type `null`."""
    if pa.types.is_null(wanted):
        return array.is_null()
    if pa.types.is_dictionary(array.type):
        return has_type(array.dictionary_decode(), wanted)
    return pc.and_(array.is_valid(), _fits(array, wanted)).fill_null(False)


def _fits(array: pa.Array, wanted: pa.DataType) -> pa.BooleanArray | bool:
    """As `has_type`, for the values that are not NULL. It is one boolean if the types alone decide."""
    actual = array.type
    if pa.types.is_decimal(wanted) and pa.types.is_decimal(actual) and wanted.scale == actual.scale:
        whole = pa.decimal128(38, 0) if pa.types.is_decimal128(actual) else pa.decimal256(76, 0)
        digits = pc.utf8_ltrim(array.view(whole).cast(pa.string()), "-")
        return pc.less_equal(pc.binary_length(digits), wanted.precision)
    if not (pa.types.is_nested(wanted) and pa.types.is_nested(actual)):
        return wanted == actual or any(family(wanted) and family(actual) for family in _FAMILIES)
    if _shape(wanted) != _shape(actual):
        return False
    if pa.types.is_struct(wanted):  # by position, whatever the names
        members = (has_type(member, f.type) for member, f in zip(array.flatten(), wanted, strict=True))
        return functools.reduce(pc.and_, members, True)
    lists = as_lists(array)
    verdicts = regroup(lists, has_type(lists.flatten(), wanted.field(0).type))
    wrong = pc.list_parent_indices(verdicts).filter(pc.invert(verdicts.flatten()))
    return pc.invert(pc.is_in(row_numbers(len(lists)), wrong))


def _shape(container: pa.DataType) -> tuple[bool, bool, int]:
    return pa.types.is_struct(container), pa.types.is_map(container), container.num_fields
