"""Avro schemas: the columns that one describes, and one that describes columns."""

from __future__ import annotations

import base64
import datetime as dt
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

import fastavro
import pyarrow as pa

from seatunnel_connectors.formats.messages.shapes import Walk, WriterSchema, decimal_text, pruned
from seatunnel_core.api import BadValueError, Column, ConfigError, convert, type_name
from seatunnel_core.kit.arrays import decimal_type, first_failure

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "bytes": pa.binary(),
    "enum": pa.string(),
    "fixed": pa.binary(),
}
_TEMPORAL = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "local-timestamp-millis": pa.timestamp("ms"),
    "local-timestamp-micros": pa.timestamp("us"),
    "local-timestamp-nanos": pa.timestamp("ns"),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
}
# Debezium marks its types with `connect.name`, and not as Avro's logical types.
_DEBEZIUM = {
    "io.debezium.time.Date": pa.date32(),
    "io.debezium.time.Time": pa.time32("ms"),
    "io.debezium.time.MicroTime": pa.time64("us"),
    "io.debezium.time.NanoTime": pa.time64("ns"),
    "io.debezium.time.Timestamp": pa.timestamp("ms"),
    "io.debezium.time.MicroTimestamp": pa.timestamp("us"),
    "io.debezium.time.NanoTimestamp": pa.timestamp("ns"),
}
_ZONED = "io.debezium.time.ZonedTimestamp"
_ANY_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_AS_TEXT = pa.large_string()
"""In a physical type, marks a value that is made into text before Arrow gets it."""
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNITS = {"s": "millis", "ms": "millis", "us": "micros", "ns": "nanos"}
_UNFIT = (ValueError, TypeError, ArithmeticError, RecursionError)


class AvroSchema(WriterSchema):
    """An Avro schema. One that is not a record's has the one field `value`."""

    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        """Each of `references` must come after those that it needs. Raises whatever fastavro does."""
        written = json.loads(text)
        self.is_record = isinstance(written, dict) and written.get("type") == "record"
        if not self.is_record:  # a record of one field is written just as that field is
            field = {"name": "value", "type": written}
            text = json.dumps({"type": "record", "name": "_Wrapper", "fields": [field]})
        self.named: dict[str, Any] = {}
        plainly_named: dict[str, Any] = {}
        for part in (*references.values(), text):
            self.root: Any = fastavro.parse_schema(json.loads(part), self.named)
            plain = json.loads(part, object_hook=_without_temporal_types)
            self.plain = fastavro.parse_schema(plain, plainly_named)
            """The schema for fastavro, in which dates and times are integers."""

    @cached_property
    def shape(self) -> pa.StructType:
        return self._row(_column_type, pa.string())

    @cached_property
    def _wire_types(self) -> tuple[pa.StructType, pa.StructType]:
        return self._row(physical_type, _AS_TEXT), self._row(_debezium_type, _AS_TEXT)

    def read(self, payloads: Sequence[bytes], wanted: pa.StructType) -> pa.StructArray:
        physical, logical = self._wire_types
        physical = pruned(physical, wanted)
        records = self.parse_all(payloads)
        if str(_AS_TEXT) in str(physical):
            pairs = zip(records, map(self._parse_for_text, payloads), strict=True)
            records = [_with_texts(record, telling or record, physical) for record, telling in pairs]
        rows = to_arrow(records, physical, pruned(logical, physical))
        return convert(rows, Column("", pruned(self.shape, physical)))

    def parse(self, payload: bytes) -> Any:
        """The record that takes up the whole payload, or None if it is not one."""
        stream = io.BytesIO(payload)
        with suppress(Exception):  # fastavro has no error class for damaged input
            record = fastavro.schemaless_reader(stream, self.plain)
            if stream.tell() == len(payload):
                return record
        return None

    def _parse_for_text(self, payload: bytes) -> Any:
        """The record with what text must tell: dates and times as such, and which record a union holds."""
        for schema in (self.root, self.plain):
            with suppress(ValueError, OverflowError):  # a time that Python cannot hold
                stream = io.BytesIO(payload)
                return fastavro.schemaless_reader(
                    stream, schema, return_record_name=True, return_record_name_override=True
                )
        return None

    def parse_all(self, payloads: Sequence[bytes], advice: str = "Correct its producer.") -> list[Any]:
        """The record in each payload. Raises BadValueError."""
        records = list(map(self.parse, payloads))
        if None in records:
            reason = f"the message is not a record of this Avro schema. {advice}"
            raise BadValueError(reason, records.index(None))
        return records

    def resolve(self, schema: Any) -> tuple[str, Any]:
        """The kind and the definition of a type, past its name, and a union that one type holds."""
        if isinstance(schema, list):
            branches = [s for s in schema if s != "null" and not (s == "int" and "long" in schema)]
            schema = branches[0] if len(branches) == 1 else schema
        if isinstance(schema, str):
            schema = self.named.get(schema, {"type": schema})
        return schema["type"] if isinstance(schema, dict) else "union", schema

    def _row(self, leaf: Callable[[Any], pa.DataType], text: pa.DataType) -> pa.StructType:
        """The record's type, with `leaf` for each primitive, and `text` for what Arrow has no type for."""
        walk = Walk()

        def type_of(written: Any, above: tuple[str, ...]) -> pa.DataType:
            kind, schema = self.resolve(written)
            if kind == "array":
                return pa.list_(type_of(schema["items"], above))
            if kind == "map":
                return pa.map_(pa.string(), type_of(schema["values"], above))
            is_record = kind == "record" and schema["name"] != _ANY_DECIMAL
            if is_record and (walk.enters(schema["name"], above, len(schema["fields"])) or not above):
                inside = (*above, schema["name"])
                return pa.struct({f["name"]: type_of(f["type"], inside) for f in schema["fields"]})
            return leaf(schema) if kind in PRIMITIVES and kind != "null" else text

        return type_of(self.root, ())


def physical_type(schema: Any) -> pa.DataType:
    """The type in which fastavro gives and takes a primitive's values."""
    if schema.get("logicalType") == "decimal":
        return decimal_type(schema["precision"], schema.get("scale", 0))
    return PRIMITIVES[schema["type"]]


def logical_type(schema: Any) -> pa.DataType:
    """The type that a primitive's values stand for. It has the layout of the physical one."""
    return _TEMPORAL.get(schema.get("logicalType"), physical_type(schema))


def _debezium_type(schema: Any) -> pa.DataType:
    return _DEBEZIUM.get(schema.get("connect.name"), logical_type(schema))


def _column_type(schema: Any) -> pa.DataType:
    return pa.timestamp("us", "UTC") if schema.get("connect.name") == _ZONED else _debezium_type(schema)


def to_arrow(records: Sequence[Any], physical: pa.DataType, logical: pa.DataType) -> pa.StructArray:
    """The records as an array of the logical type. Raises BadValueError."""

    def attempt(part: Sequence[Any]) -> pa.StructArray:
        wire = pa.array(part, physical).view(logical)
        wire.validate(full=True)  # a time of day may be past midnight
        return wire

    try:
        return attempt(records)
    except _UNFIT:
        index = first_failure(records, attempt, _UNFIT)
        raise BadValueError("a value does not fit its Avro type. Correct its producer.", index) from None


def _with_texts(value: Any, telling: Any, physical: pa.DataType) -> Any:
    """`telling` is the same value, as `_parse_for_text` gives it."""
    if value is None:
        return None
    if physical == _AS_TEXT:
        return _text(telling)
    if isinstance(telling, tuple):  # fastavro names a record that the schema refers to by its name
        _, telling = telling
    if pa.types.is_struct(physical):
        return {f.name: _with_texts(value[f.name], telling[f.name], f.type) for f in physical}
    if pa.types.is_map(physical):
        return {key: _with_texts(item, telling[key], physical.item_type) for key, item in value.items()}
    if pa.types.is_list(physical):
        return [_with_texts(*pair, physical.value_type) for pair in zip(value, telling, strict=True)]
    return value


def _text(value: Any) -> str:
    """A value as JSON, or as it is if JSON would only put it in quotes."""
    plain = _as_json(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False, separators=(",", ":"))


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple):  # one of a union's several records, which Avro's own JSON names too
        name, record = value
        return _as_json(record) if name == _ANY_DECIMAL else {name: _as_json(record)}
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and isinstance(value["value"], bytes):
        return decimal_text(value["value"], value["scale"])
    if isinstance(value, dict):
        return {name: _as_json(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | UUID) else value


def schema_for(data_type: pa.DataType, name: str, *, exact: bool, null_rows: bool = False) -> Any:
    """The Avro schema for a type.

    SeaTunnel's has timestamps in milliseconds, and no NULLs except, with `null_rows`, for nested rows. An
    `exact` one holds every value, and has the defaults that let a registry take it for a later version of one
    with fewer fields.
    """

    def member(member_type: pa.DataType, member_name: str) -> Any:
        schema = schema_for(member_type, member_name, exact=exact, null_rows=null_rows)
        is_nullable = exact or (null_rows and pa.types.is_struct(member_type))
        return ["null", schema] if is_nullable and schema != "null" else schema

    if pa.types.is_struct(data_type):
        fields = []
        for number, field in enumerate(data_type):
            if exact and not _NAME.fullmatch(field.name):
                reason = f"{field.name!r} cannot be an Avro field's name. Use only A-Z, 0-9 and _."
                raise ConfigError(reason, option="format")
            inner = f"{name}_{field.name if exact else number}"
            default = {"default": None} if exact else {}
            fields.append({"name": field.name, "type": member(field.type, inner), **default})
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_map(data_type):
        return {"type": "map", "values": member(data_type.item_type, name)}
    if pa.types.is_list(data_type):
        return {"type": "array", "items": member(data_type.value_type, name)}
    if pa.types.is_timestamp(data_type):
        unit = _UNITS[data_type.unit] if exact else "millis"
        return {"type": "long", "logicalType": f"{'' if data_type.tz else 'local-'}timestamp-{unit}"}
    return _primitive_for(data_type)


def _primitive_for(data_type: pa.DataType) -> Any:
    if pa.types.is_decimal(data_type):
        digits = {"precision": data_type.precision, "scale": data_type.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if pa.types.is_time(data_type):
        return {"type": "long", "logicalType": "time-micros"}
    if pa.types.is_date(data_type):
        return {"type": "int", "logicalType": "date"}
    for kind, primitive in PRIMITIVES.items():
        if primitive == data_type:
            return kind
    if pa.types.is_integer(data_type):
        return "int" if data_type.bit_width < 32 else "long"
    raise ConfigError(f"Avro has no type for {type_name(data_type)}. Cast the column.", option="format")


def _without_temporal_types(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "logicalType" or value == "decimal"}
