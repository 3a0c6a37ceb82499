"""Avro messages: one record in the binary encoding, with no header, as SeaTunnel writes it.

fastavro would round a time or a double to fit its field. So each column is first converted, without loss,
to the Arrow type of its field, and dates and times reach fastavro as the integers that they are.
"""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from typing import Any

import fastavro
import pyarrow as pa

from seatunnel_connectors.formats.messages.base import MessageFormat, MessageOptions
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Table, convert, type_name
from seatunnel_core.kit.arrays import decimal_type, first_failure
from seatunnel_core.kit.messages import suggest

_PRIMITIVES = {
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
_UNFIT = (ValueError, TypeError, ArithmeticError)


class AvroFormat(MessageFormat):
    """Messages that are each one Avro record, by `avro_schema` or by a schema made from the columns."""

    def __init__(self, options: MessageOptions, table: Table) -> None:
        super().__init__(options, table)
        self._named: dict[str, Any] = {}
        try:
            text = options.avro_schema or json.dumps(_default_schema(pa.struct(table.arrow_schema), "Row"))
            record: Any = fastavro.parse_schema(json.loads(text), self._named)
            self._schema = fastavro.parse_schema(json.loads(text, object_hook=_without_temporal_types))
            self._fields = {field["name"]: field for field in record["fields"]}
        except ConfigError:
            raise
        except Exception as error:
            reason = f"the Avro schema is not that of a record ({error}). Correct it."
            raise ConfigError(reason, option="avro_schema") from None
        self._logical = self._wire_type(record, pa.struct(table.arrow_schema), logical=True)
        self._physical = self._wire_type(record, pa.struct(table.arrow_schema), logical=False)

    def check_writable(self) -> None:
        for name, field in self._fields.items():
            if name not in self.table.names and "default" not in field:
                reason = f"table {self.table.id} has no column {name!r}. Give that Avro field a default."
                raise ConfigError(reason, option="avro_schema")

    def decode(self, messages: Sequence[bytes]) -> Batch:
        records = [self._read(message, index) for index, message in enumerate(messages)]
        try:
            arrays = self._to_arrow(records).flatten()
        except _UNFIT:
            index = first_failure(records, self._to_arrow, _UNFIT)
            raise BadValueError("a value does not fit its Avro type. Correct its producer.", index) from None
        return self._batch([convert(*pair) for pair in zip(arrays, self.table.columns, strict=True)])

    def _to_arrow(self, records: Sequence[Any]) -> pa.StructArray:
        wire = pa.array(records, self._physical).view(self._logical)
        wire.validate(full=True)  # a time of day may be past midnight
        return wire

    def _read(self, message: bytes, index: int) -> Any:
        stream = io.BytesIO(message)
        try:
            record = fastavro.schemaless_reader(stream, self._schema)
            if stream.tell() == len(message):
                return record
        except Exception:  # fastavro has no error class for damaged input
            pass
        reason = "the message is not a record of this Avro schema. Set `avro_schema` to its writer's."
        raise BadValueError(reason, index)

    def encode(self, batch: Batch) -> pa.BinaryArray:
        arrays = [convert(batch.data[f.name], Column(f.name, f.type)) for f in self._logical]
        wire = pa.StructArray.from_arrays(arrays, fields=list(self._logical)).view(self._physical)
        messages = []
        for index, row in enumerate(wire.to_pylist()):
            record, stream = _with_dicts(row, self._physical), io.BytesIO()
            try:
                # Without this, fastavro writes a NULL boolean as false.
                fastavro.validate(record, self._schema)
            except fastavro.validation.ValidationError as error:
                path = error.errors[0].field.split(".")
                reason = (
                    "the value is NULL, or not one that its Avro field allows. Allow it in `avro_schema`."
                )
                raise BadValueError(reason, index, next((n for n in path if n in record), None)) from None
            fastavro.schemaless_writer(stream, self._schema, record)
            messages.append(stream.getvalue())
        return pa.array(messages, pa.binary())

    def _wire_type(self, schema: Any, target: pa.DataType, *, logical: bool, path: str = "") -> pa.DataType:
        """The Arrow type of an Avro one, with only the fields that `target` has."""
        if isinstance(schema, list) and len(branches := [s for s in schema if s != "null"]) == 1:
            schema = branches[0]
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"] if isinstance(schema, dict) else "union"

        def member(schema: Any, target: pa.DataType, name: str = "") -> pa.DataType:
            return self._wire_type(schema, target, logical=logical, path=f"{path}.{name}".strip("."))

        if kind == "record" and pa.types.is_struct(target):
            fields = {field["name"]: field["type"] for field in schema["fields"]}
            for name in (field.name for field in target if field.name not in fields):
                reason = f"the Avro schema has no field {name!r}.{suggest(name, fields, 'fields')}"
                raise ConfigError(reason, option="avro_schema")
            return pa.struct([(f.name, member(fields[f.name], f.type, f.name)) for f in target])
        if kind == "array" and pa.types.is_list(target):
            return pa.list_(member(schema["items"], target.value_type))
        if kind == "map" and pa.types.is_map(target):
            return pa.map_(pa.string(), member(schema["values"], target.item_type))
        if kind not in _PRIMITIVES or pa.types.is_nested(target):
            reason = f"{path!r} is a {type_name(target)}, which cannot be an Avro {kind}. Change one of them."
            raise ConfigError(reason, option="avro_schema")
        if schema.get("logicalType") == "decimal":
            return decimal_type(schema["precision"], schema.get("scale", 0))
        return _TEMPORAL.get(schema.get("logicalType") if logical else "", _PRIMITIVES[kind])


def _default_schema(data_type: pa.DataType, name: str) -> Any:
    """SeaTunnel's schema for a type. It has no unions, so nothing may be NULL."""
    if pa.types.is_struct(data_type):
        fields = [
            {"name": f.name, "type": _default_schema(f.type, f"{name}_{n}")} for n, f in enumerate(data_type)
        ]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_map(data_type):
        return {"type": "map", "values": _default_schema(data_type.item_type, name)}
    if pa.types.is_list(data_type):
        return {"type": "array", "items": _default_schema(data_type.value_type, name)}
    if pa.types.is_decimal(data_type):
        return {
            "type": "bytes",
            "logicalType": "decimal",
            "precision": data_type.precision,
            "scale": data_type.scale,
        }
    if pa.types.is_timestamp(data_type):
        return {"type": "long", "logicalType": f"{'' if data_type.tz else 'local-'}timestamp-millis"}
    if pa.types.is_time(data_type):
        return {"type": "long", "logicalType": "time-micros"}
    if pa.types.is_date(data_type):
        return {"type": "int", "logicalType": "date"}
    for kind, primitive in _PRIMITIVES.items():
        if primitive == data_type:
            return kind
    if pa.types.is_integer(data_type):
        return "int" if data_type.bit_width < 32 else "long"
    raise ConfigError(f"Avro has no type for {type_name(data_type)}. Cast the column.", option="format")


def _without_temporal_types(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "logicalType" or value == "decimal"}


def _with_dicts(value: Any, data_type: pa.DataType) -> Any:
    """Arrow gives a map as a list of pairs."""
    if value is None or not data_type.num_fields:
        return value
    if pa.types.is_struct(data_type):
        return {field.name: _with_dicts(value[field.name], field.type) for field in data_type}
    if pa.types.is_map(data_type):
        return {key: _with_dicts(item, data_type.item_type) for key, item in value}
    return [_with_dicts(item, data_type.value_type) for item in value]
