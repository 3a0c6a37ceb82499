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

from seatunnel_connectors.formats.messages.avro_schemas import (
    PRIMITIVES,
    AvroSchema,
    logical_type,
    physical_type,
    schema_for,
    to_arrow,
)
from seatunnel_connectors.formats.messages.base import MessageFormat, MessageOptions
from seatunnel_connectors.formats.messages.framing import FRAMED, HEADER_BYTES, looks_framed
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Table, convert, type_name
from seatunnel_core.kit.messages import suggest


class AvroFormat(MessageFormat):
    """Messages that are each one Avro record, by `avro_schema` or by a schema made from the columns."""

    def __init__(self, options: MessageOptions, table: Table, schema: AvroSchema | None = None) -> None:
        """A `schema` from a registry takes the place of that in the options."""
        super().__init__(options, table)
        shape = pa.struct(table.arrow_schema)
        self._avro = schema or parse_record(
            options.avro_schema
            or json.dumps(schema_for(shape, "Row", exact=False, null_rows=options.avro_row_nullable))
        )
        self._schema = self._avro.plain
        self._fields = {field["name"]: field for field in self._avro.root["fields"]}
        self._logical = self._wire_type(self._avro.root, shape, logical=True)
        self._physical = self._wire_type(self._avro.root, shape, logical=False)

    def check_writable(self) -> None:
        for name, field in self._fields.items():
            if name not in self.table.names and "default" not in field:
                reason = f"table {self.table.id} has no column {name!r}. Give that Avro field a default."
                raise ConfigError(reason, option="avro_schema")

    def decode(self, messages: Sequence[bytes]) -> Batch:
        if self.may_be_framed:
            self._refuse_framed(messages)
        records = self._avro.parse_all(messages, "Set `avro_schema` to its writer's.")
        arrays = to_arrow(records, self._physical, self._logical).flatten()
        return self._batch([convert(*pair) for pair in zip(arrays, self.table.columns, strict=True)])

    def _refuse_framed(self, messages: Sequence[bytes]) -> None:
        """Avro has no tags, so a header can pass for the first fields and shift all the others."""
        for index, message in enumerate(messages):
            if message[:1] == b"\0" and looks_framed(message) and self._avro.parse(message[HEADER_BYTES:]):
                raise BadValueError(f"{FRAMED} If it has none, set that to false.", index)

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
        kind, schema = self._avro.resolve(schema)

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
        if kind not in PRIMITIVES or pa.types.is_nested(target):
            reason = f"{path!r} is a {type_name(target)}, which cannot be an Avro {kind}. Change one of them."
            raise ConfigError(reason, option="avro_schema")
        return logical_type(schema) if logical else physical_type(schema)


def parse_record(text: str) -> AvroSchema:
    """Parse the schema in a job file. Raises ConfigError unless it is a record's."""
    try:
        schema = AvroSchema(text, {})
        fault = None if schema.is_record else "it has no fields"
    except Exception as error:  # fastavro raises many kinds
        fault = str(error)
    if fault is not None:
        raise ConfigError(
            f"the Avro schema is not that of a record ({fault}). Correct it.", option="avro_schema"
        )
    return schema


def _with_dicts(value: Any, data_type: pa.DataType) -> Any:
    """Arrow gives a map as a list of pairs."""
    if value is None or not data_type.num_fields:
        return value
    if pa.types.is_struct(data_type):
        return {field.name: _with_dicts(value[field.name], field.type) for field in data_type}
    if pa.types.is_map(data_type):
        return {key: _with_dicts(item, data_type.item_type) for key, item in value}
    return [_with_dicts(item, data_type.value_type) for item in value]
