"""Checks a query's results for the types and values that DuckDB changes silently on their way to Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import BadValueError
from seatunnel_core.kit.arrays import as_lists, first_failure
from seatunnel_core.transforms.sql.query import refusal

_NEVER_KEPT = frozenset({"bignum", "bit", "time with time zone", "type", "union", "variant"})
_LIMITS = {
    "hugeint": "the number has more than 38 digits",
    "uhugeint": "the number has more than 38 digits",
    "interval": "the interval's hours come to more than 292 years",
}


def check_type(name: str, duck_type: Any) -> None:
    """Refuse an output column whose type, or a part of it, no Arrow type stands for."""
    if duck_type.id in _NEVER_KEPT:
        raise refusal(
            f"the query's column {name!r} has DuckDB's type {duck_type.id.upper()}, which cannot be passed "
            "on unchanged. CAST it to another type, such as VARCHAR."
        )
    for member in _member_types(duck_type):
        check_type(name, member)


def check_values(name: str, duck_type: Any, array: pa.Array) -> None:
    """Raise BadValueError for the first value of an output column that its Arrow type did not hold."""

    def check(rows: pa.Array) -> None:
        for type_id, values in _scalars(duck_type, rows):
            if type_id in _LIMITS and _has_overflowed(type_id, values):
                raise OverflowError(_LIMITS[type_id])

    try:
        check(array)
    except OverflowError as error:
        index = first_failure(array, check, (OverflowError,))
        raise BadValueError(f"{error}. CAST it to VARCHAR.", index, name) from None


def _has_overflowed(type_id: str, values: pa.Array) -> bool:
    if type_id == "interval":
        # DuckDB counts microseconds, so any nanoseconds are left from a wrap around.
        nanoseconds = pc.binary_slice(values.view(pa.binary(16)), 8, 16).view(pa.int64())
        return bool(pc.not_equal(pc.multiply(pc.divide(nanoseconds, 1000), 1000), nanoseconds).true_count)
    least, most = (int(bound.as_py() or 0) for bound in pc.min_max(values).values())
    return max(-least, most) >= 10**38 or (type_id == "uhugeint" and least < 0)


def _member_types(duck_type: Any) -> list[Any]:
    if duck_type.id in ("list", "array"):
        _, item_type = duck_type.children[0]
        return [item_type]
    if duck_type.id in ("struct", "tuple", "map"):
        return [member for _, member in duck_type.children]
    return []


def _scalars(duck_type: Any, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """The values of each scalar type in a column, depth first."""
    member_types = _member_types(duck_type)
    if not member_types:
        yield duck_type.id, array
        return
    if pa.types.is_map(array.type):
        array = as_lists(array).flatten()
    members = array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]
    for member_type, member in zip(member_types, members, strict=True):
        yield from _scalars(member_type, member)
