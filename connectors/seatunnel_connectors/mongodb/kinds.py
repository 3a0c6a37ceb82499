"""Works out a collection's columns from its documents.

A kind says what the values of one field have been so far. It is text, so that it can be stored, and it is the
column's native type, by which the sink writes an ObjectId as one again. Kinds only ever widen.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias

import pyarrow as pa
from bson import Binary, Decimal128, Int64, ObjectId

from seatunnel_connectors.mongodb.client import Document
from seatunnel_core.api import Column, ConfigError, parse_type

Kinds: TypeAlias = Mapping[str, str]
"""By field, in the order of the columns. A field that has only been null is left out."""

SYSTEM = "mongodb"
JSON = "json"
"""Each value is its Extended JSON."""
MIXED = "mixed"
"""Values of several types. A string is itself, and so cannot be told from the value that it spells."""
MOST_FIELDS = 4000

_ARROW_TYPES = {
    "bool": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    "double": pa.float64(),
    "date": pa.timestamp("us", "UTC"),
    "binData": pa.binary(),
}
_OF_CLASS = {
    bool: "bool",
    int: "int",
    Int64: "long",
    float: "double",
    str: "string",
    ObjectId: "objectId",
    dt.datetime: "date",
    bytes: "binData",
}
_SPELLED_ALIKE = {JSON: ("int", "long"), MIXED: ("int", "long", "string", "objectId", "uuid", JSON)}
_UUID_SUBTYPE = 4
_MOST_DIGITS = 38
_FEWEST_WHOLE_DIGITS = 20  # room for any Int64, and few enough for the scale to grow as a widening
_LARGEST_EXACT_DOUBLE = 2**53


def values_of(documents: Sequence[Document], name: str) -> list[Any]:
    """One field of each document, with None where it is missing."""
    return list(map(dict.get, documents, repeat(name)))


def column_for(name: str, kind: str) -> Column:
    """The column of a field."""
    data_type = _ARROW_TYPES.get(kind, pa.string())
    if kind.startswith("decimal"):
        data_type = parse_type(kind)
    return Column(name, data_type, native_type=(SYSTEM, kind))


def kind_of(column: Column) -> str | None:
    """The kind of a column that has come from MongoDB unchanged."""
    return column.native_type[1] if column.native_type and column.native_type[0] == SYSTEM else None


def widen(kinds: Kinds, documents: Sequence[Document], *, mixture: str) -> Kinds:
    """The kinds that also hold these documents. Unrelated types give `mixture`: MIXED or JSON."""
    names = dict.fromkeys(chain.from_iterable(documents))
    if len(names.keys() | kinds.keys()) > MOST_FIELDS:
        raise ConfigError(
            f"the documents have more than {MOST_FIELDS:,} different fields. Name the wanted ones in "
            "`schema`, or set flat.sync-string = true."
        )
    widened = dict(kinds)
    for name in names:
        # As plain text, the ids 1 and "1" would be one key.
        own_mixture = JSON if name == "_id" else mixture
        if kind := _widen_one(kinds.get(name), values_of(documents, name), own_mixture):
            widened[name] = kind
    return widened


def may_round(earlier: Kinds, later: Kinds) -> bool:
    """Whether a field that has had an Int64 has become a double, which may not hold that."""
    return any(kind == "long" and later[name] == "double" for name, kind in earlier.items())


def respells(earlier: Kinds, later: Kinds) -> bool:
    """Whether a field has become text in which its earlier values read otherwise than a sink has them."""
    changed = ((kind, later[name]) for name, kind in earlier.items() if later[name] != kind)
    return any(now in _SPELLED_ALIKE and was not in _SPELLED_ALIKE[now] for was, now in changed)


def _widen_one(kind: str | None, values: Sequence[Any], mixture: str) -> str | None:
    classes = set(map(type, values)) - {type(None)}
    if not classes or kind == mixture:
        return kind
    found = {_kind_of_class(one, values) for one in classes} | ({kind} if kind else set())
    fractions = found - {"int", "long"}
    if not fractions:
        return "long" if "long" in found else "int"
    if fractions == {"double"}:
        is_exact = Int64 not in classes or all(
            abs(v) <= _LARGEST_EXACT_DOUBLE for v in values if type(v) is Int64
        )
        return "double" if is_exact else mixture
    if all(one.startswith("decimal") for one in fractions):
        return _decimal_kind(kind, values) or mixture
    return found.pop() if len(found) == 1 else mixture


def _kind_of_class(value_class: type, values: Sequence[Any]) -> str:
    if value_class is Decimal128:
        return "decimal"
    if value_class is Binary and all(is_uuid(value) for value in values if type(value) is Binary):
        return "uuid"
    return _OF_CLASS.get(value_class, JSON)


def is_uuid(value: Any) -> bool:
    """Whether a value is a UUID in the standard representation."""
    return type(value) is Binary and value.subtype == _UUID_SUBTYPE and len(value) == 16


def _decimal_kind(kind: str | None, values: Sequence[Any]) -> str | None:
    """The decimal that holds these numbers and those of `kind`, if there is one."""
    whole_digits, scale = _FEWEST_WHOLE_DIGITS, 0
    if kind and kind.startswith("decimal"):
        earlier = parse_type(kind)
        whole_digits, scale = earlier.precision - earlier.scale, earlier.scale
    for value in values:
        if type(value) is Decimal128:
            _, digits, exponent = value.to_decimal().as_tuple()
            if not isinstance(exponent, int):  # NaN or an infinity
                return None
            scale, whole_digits = max(scale, -exponent), max(whole_digits, len(digits) + exponent)
    return f"decimal({whole_digits + scale}, {scale})" if whole_digits + scale <= _MOST_DIGITS else None
