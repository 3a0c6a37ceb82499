"""Between an index's mapping and a table's columns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa

from seatunnel_core.api import Column, Table, parse_type, type_name

SYSTEM = "elasticsearch"
_TEXTS = (
    "text",
    "keyword",
    "constant_keyword",
    "wildcard",
    "match_only_text",
    "search_as_you_type",
    "ip",
    "version",
)
_READ_AS = {
    **dict.fromkeys((*_TEXTS, "token_count"), pa.string()),
    # A document keeps all the digits that it was given, however few are indexed.
    **dict.fromkeys(("double", "float", "half_float", "scaled_float"), pa.float64()),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "unsigned_long": pa.decimal128(20, 0),
    "binary": pa.binary(),
    "date": pa.timestamp("us"),
    "date_nanos": pa.timestamp("ns"),
}
_CREATED_AS = {
    **{_READ_AS[name]: name for name in ("boolean", "byte", "short", "integer", "long", "double", "binary")},
    pa.float32(): "float",
    pa.date32(): "date",
}
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}


def field_of(column: Column) -> dict[str, Any]:
    """The mapping that a source found for the column, if it has come unchanged from an index."""
    system, field = column.native_type or ("", "")
    return json.loads(field) if system == SYSTEM else {}


def holds_json(column: Column) -> bool:
    """Whether its values are the JSON text of an object, a range, a shape or the like."""
    field = field_of(column)
    return bool(field) and field.get("type") not in _READ_AS and column.type == pa.string()


def mapping_for(table: Table) -> dict[str, Any]:
    """The mapping of a new index. It knows neither arrays nor decimals, so the types also go in `_meta`."""
    columns = [column for column in table.columns if column.name != "_id"]
    fields = {column.name: _own_field(column) or _field(column.type) for column in columns}
    types = [[column.name, type_name(column.type)] for column in columns if not field_of(column)]
    # Or a map's first value that looks like a date would make its key refuse all other text.
    guesses = {"date_detection": False} if any("map<" in str(column.type) for column in columns) else {}
    return {
        **guesses,
        "_meta": {"seatunnel_columns": types},
        "properties": {name: field for name, field in fields.items() if field},
    }


def _own_field(column: Column) -> dict[str, Any]:
    field = {"type": column.sink_type} if column.sink_type else _portable(field_of(column))
    if pa.types.is_timestamp(column.type):
        field.pop("format", None)  # however it was spelled, it is written in ISO 8601
    return field


def _portable(field: Mapping[str, Any]) -> dict[str, Any]:
    """A field's mapping, without what refers to the settings or the other fields of its own index."""
    kept = {
        k: v for k, v in field.items() if not k.endswith(("analyzer", "normalizer", "similarity", "copy_to"))
    }
    for key in kept.keys() & {"properties", "fields"}:
        kept[key] = {name: _portable(member) for name, member in kept[key].items() if "path" not in member}
    return kept


def _field(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(kind):
        return {"properties": {member.name: field for member in kind if (field := _field(member.type))}}
    if pa.types.is_map(kind):
        return {"type": "object"}
    if pa.types.is_nested(kind):
        return _field(kind.value_type)
    if pa.types.is_decimal(kind) or pa.types.is_timestamp(kind):
        return {"type": "double" if pa.types.is_decimal(kind) else "date"}
    return {"type": _CREATED_AS[kind]} if kind in _CREATED_AS else {} if pa.types.is_null(kind) else _TEXT


def fields_in(mappings: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The fields of some indexes, by dotted name. Where the indexes disagree, a field is text."""
    found: dict[str, dict[str, Any]] = {}
    for mapping in mappings:
        for name, field in _stored(mapping):
            if any(found.setdefault(name, field).get(key) != field.get(key) for key in ("type", "format")):
                found[name] = _TEXT
    return found


def _stored(mapping: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The mapped fields, and the runtime fields that take their value from the document."""
    fields = dict(_walk(mapping))
    for name, field in mapping.get("runtime", {}).items():
        if not _is_computed(field):
            fields.setdefault(name.partition(".")[0], {"type": "object"} if "." in name else field)
            fields.setdefault(name, field)
    yield from fields.items()


def _is_computed(field: Mapping[str, Any]) -> bool:
    return "script" in field or field.get("type") == "lookup"


def has_vectors(mappings: Sequence[Mapping[str, Any]]) -> bool:
    """Whether any of the indexes has a field of vectors."""
    return any("vector" in field.get("type", "") for mapping in mappings for _, field in _walk(mapping))


def _walk(field: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for name, member in field.get("properties", {}).items():
        yield prefix + name, member
        yield from _walk(member, f"{prefix}{name}.")


def date_formats(mappings: Sequence[Mapping[str, Any]], name: str) -> str:
    """How a field's dates are spelled. Nothing is known if the indexes of a pattern disagree."""
    fields = [field for mapping in mappings for found, field in _stored(mapping) if found == name] or [{}]
    first, *others = {field.get("format", "strict_date_optional_time||epoch_millis") for field in fields}
    return "" if others else str(first)


def not_kept(mapping: Mapping[str, Any]) -> Iterator[str]:
    """The fields that the index can search by, but leaves out of its documents."""

    def is_in(name: str, patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in patterns)

    mapped = dict(_walk(mapping))
    yield from (
        n for n, field in mapping.get("runtime", {}).items() if _is_computed(field) and n not in mapped
    )
    rules = mapping.get("_source", {})
    for name, field in mapped.items() if rules else ():
        is_kept = is_in(name, rules.get("includes") or ["*"]) and not is_in(name, rules.get("excludes", ()))
        if not (is_kept or "properties" in field or "path" in field):
            yield name


def written_types(mappings: Sequence[Mapping[str, Any]]) -> dict[str, pa.DataType]:
    """The columns that our sink noted, if it made all these indexes alike."""
    noted, types = [mapping.get("_meta", {}).get("seatunnel_columns", []) for mapping in mappings], {}
    for name, spelling in noted[0] if all(other == noted[0] for other in noted) else ():
        with suppress(ValueError):  # a type that only Arrow has
            types[name] = parse_type(spelling)
    return types


def column_for(name: str, field: Mapping[str, Any]) -> Column:
    """The column that a mapped field is read as."""
    if not field:
        return Column(name, pa.string())
    return Column(
        name, _READ_AS.get(field.get("type", ""), pa.string()), native_type=(SYSTEM, json.dumps(field))
    )
