"""Guesses the types of parsed JSON values. A guess holds only for values that it leaves as they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa

from seatunnel_connectors.formats.inference.unions import MOST_LEVELS, settled
from seatunnel_connectors.formats.json_doubles import is_double
from seatunnel_core.api import type_name

# Every row has a cell for every field, so fields that few rows have cost far more than their text.
MANY_FIELDS = 1000
_MOST_CELLS_FOR_A_MEMBER = 100
_SCALARS = (pa.bool_(), pa.int64(), pa.float64())


def guess_type(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    """The type that holds all the values, with `null` for any part that has none.

    A mixture is text, and so are objects that are keyed by ids or nest over MOST_LEVELS deep.
    """
    values = [value for value in values if value is not None]
    if not values:
        return pa.null()
    if depth < MOST_LEVELS and all(isinstance(value, dict) for value in values):
        members = defaultdict(list)
        for name, member in chain.from_iterable(map(dict.items, values)):
            members[name].append(member)
        is_sparse = len(members) * len(values) > _MOST_CELLS_FOR_A_MEMBER * sum(map(len, values))
        if depth and is_sparse and len(members) > MANY_FIELDS:
            return pa.string()
        return pa.struct([(name, guess_type(own, depth + 1)) for name, own in members.items()])
    if depth < MOST_LEVELS and all(isinstance(value, list) for value in values):
        return pa.list_(guess_type(list(chain.from_iterable(values)), depth + 1))
    fitting = (scalar for scalar in _SCALARS if all(_fits(value, scalar) for value in values))
    return next(fitting, pa.string())


def find_misfit(value: Any, guessed: pa.DataType, path: str = "") -> str | None:
    """Why a guessed type would drop or change part of a value, if it would."""
    if value is None or pa.types.is_string(guessed):
        return None
    if pa.types.is_struct(guessed) and isinstance(value, dict):
        for name, member in value.items():
            if guessed.get_field_index(name) < 0:
                return f"the field {path + name!r} is not in the first rows"
            if problem := find_misfit(member, guessed.field(name).type, f"{path}{name}."):
                return problem
        return None
    if pa.types.is_list(guessed) and isinstance(value, list):
        return next(filter(None, (find_misfit(item, guessed.value_type, path) for item in value)), None)
    if _fits(value, guessed):
        return None
    return f"the first rows made {path[:-1]!r} a {type_name(settled(guessed))}, which this value is not"


def other_fields(value: Any, kind: pa.DataType, path: str = "") -> Iterator[str]:
    """The paths of a value's fields that a type has no place for."""
    if pa.types.is_struct(kind) and isinstance(value, dict):
        for name, member in value.items():
            if kind.get_field_index(name) < 0:
                yield path + name
            else:
                yield from other_fields(member, kind.field(name).type, f"{path}{name}.")
    elif pa.types.is_list(kind) and isinstance(value, list):
        for item in value:
            yield from other_fields(item, kind.value_type, path)


def numbers_as_text(value: Any, kind: pa.DataType, path: str = "") -> Iterator[str]:
    """The paths of a value's numbers that a guessed type makes text."""
    if pa.types.is_struct(kind) and isinstance(value, dict):
        for name, member in value.items():
            yield from numbers_as_text(member, kind.field(name).type, f"{path}.{name}")
    elif pa.types.is_list(kind) and isinstance(value, list):
        for item in value:
            yield from numbers_as_text(item, kind.value_type, path)
    elif pa.types.is_string(kind) and type(value) in (int, float, Decimal):
        yield path[1:]


def _fits(value: Any, scalar: pa.DataType) -> bool:
    if type(value) is int:
        return (
            -(2**63) <= value < 2**63
            if scalar == pa.int64()
            else scalar == pa.float64() and abs(value) <= 2**53
        )
    if type(value) in (float, Decimal):
        return scalar == pa.float64() and (type(value) is float or is_double(value))
    return type(value) is bool and scalar == pa.bool_()
