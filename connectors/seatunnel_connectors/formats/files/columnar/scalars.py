"""Changes the scalars of a column, at any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import repeat

import pyarrow as pa

from seatunnel_core.api import BadValueError
from seatunnel_core.kit.arrays import as_lists, first_failure, regroup


def change_scalars(array: pa.Array, changes: Iterator[Callable[[pa.Array], pa.Array]]) -> pa.Array:
    """The same shape, in which each scalar in order has gone through the next of `changes`."""
    kind = array.type
    if pa.types.is_struct(kind):
        members = [change_scalars(member, changes) for member in array.flatten()]
        fields = [field.with_type(member.type) for field, member in zip(kind, members, strict=True)]
        return pa.StructArray.from_arrays(members, fields=fields, mask=array.is_null())
    if not pa.types.is_nested(kind):
        return next(changes)(array)
    lists = as_lists(array)
    members = change_scalars(lists.flatten(), changes)
    lists = regroup(lists, members)
    return lists.view(pa.map_(*members.type)) if pa.types.is_map(kind) else lists


def scalars_in(array: pa.Array) -> list[pa.Array]:
    """The values of each scalar, in order."""
    if pa.types.is_struct(array.type):
        return [scalars for member in array.flatten() for scalars in scalars_in(member)]
    return scalars_in(as_lists(array).flatten()) if pa.types.is_nested(array.type) else [array]


def by_row(change: Callable[[pa.Array], pa.Array], rows: pa.Array, name: str) -> pa.Array:
    """Change a column. An error from inside a nested value gets the number of its row."""
    try:
        return change(rows)
    except BadValueError:
        index = first_failure(rows, change, (BadValueError,))
    try:
        change(rows[index : index + 1])  # the first error may have been about a later row
    except BadValueError as error:
        raise BadValueError(error.message, index, name) from None
    raise AssertionError("a row is at fault")


def change_every_scalar(array: pa.Array, change: Callable[[pa.Array], pa.Array], name: str) -> pa.Array:
    """Change all scalars alike. A BadValueError names its row and the column."""
    return by_row(lambda rows: change_scalars(rows, repeat(change)), array, name)
