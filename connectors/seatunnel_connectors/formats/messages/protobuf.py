"""Protocol Buffers messages, by a `.proto` text in the job file. Columns match fields by name."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, EncodeError

from seatunnel_connectors.formats.messages.base import MessageFormat, MessageOptions
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, Table, convert, type_name
from seatunnel_core.kit.arrays import first_failure
from seatunnel_core.kit.messages import suggest

_FILE = "protobuf_schema"
_SCALARS = {
    FieldDescriptor.CPPTYPE_INT32: pa.int32(),
    FieldDescriptor.CPPTYPE_INT64: pa.int64(),
    FieldDescriptor.CPPTYPE_UINT32: pa.uint32(),
    FieldDescriptor.CPPTYPE_UINT64: pa.uint64(),
    FieldDescriptor.CPPTYPE_FLOAT: pa.float32(),
    FieldDescriptor.CPPTYPE_DOUBLE: pa.float64(),
    FieldDescriptor.CPPTYPE_BOOL: pa.bool_(),
    FieldDescriptor.CPPTYPE_ENUM: pa.int32(),
    FieldDescriptor.CPPTYPE_STRING: pa.string(),
}


class ProtobufFormat(MessageFormat):
    """Messages that are each one protobuf message of the type `protobuf_message_name`."""

    def __init__(self, options: MessageOptions, table: Table) -> None:
        super().__init__(options, table)
        if not (options.protobuf_schema and options.protobuf_message_name):
            raise ConfigError(
                "protobuf needs `protobuf_schema` and `protobuf_message_name`.", option="format"
            )
        messages = _compile(options.protobuf_schema).message_types_by_name
        if (name := options.protobuf_message_name.rpartition(".")[2]) not in messages:
            reason = f"the schema has no message {name!r}.{suggest(name, messages, 'messages')}"
            raise ConfigError(reason, option="protobuf_message_name")
        self._class = message_factory.GetMessageClass(messages[name])
        self._fields = [_Field(messages[name], column.name, column.type) for column in table.columns]

    def decode(self, messages: Sequence[bytes]) -> Batch:
        parsed = []
        for index, message in enumerate(messages):
            try:
                parsed.append(self._class.FromString(message))
            except DecodeError:
                reason = (
                    "the message is not one of this protobuf schema. Correct its producer, or the schema."
                )
                raise BadValueError(reason, index) from None
        arrays = []
        for field, column in zip(self._fields, self.table.columns, strict=True):
            try:
                arrays.append(convert(field.read_all(parsed), column))
            except ValueError:
                reason = "the text is not UTF-8, or the enum has no such number. Correct the schema."
                raise BadValueError(
                    reason, first_failure(parsed, field.read_all, (ValueError,)), column.name
                ) from None
        return self._batch(arrays)

    def encode(self, batch: Batch) -> pa.BinaryArray:
        messages = [self._class() for _ in range(len(batch))]
        for field in self._fields:
            values = convert(batch.data[field.column], Column(field.column, field.type)).to_pylist()
            for index, (message, value) in enumerate(zip(messages, values, strict=True)):
                try:
                    field.write(message, value)
                except (ValueError, TypeError):
                    reason = (
                        "its protobuf field cannot hold the value. NULL needs an `optional` field, an enum "
                        "needs one of its names, and a oneof takes one value. Change the schema, or the row."
                    )
                    raise BadValueError(reason, index, field.column) from None
        encoded = []
        for index, message in enumerate(messages):
            try:
                encoded.append(message.SerializeToString(deterministic=True))
            except EncodeError as error:
                raise BadValueError(f"{error}. Give each a value.", index) from None
        return pa.array(encoded, pa.binary())


class _Field:
    """A field that a column, or a member of one, names. `type` holds the field's values as they are."""

    def __init__(self, owner: Any, column: str, target: pa.DataType) -> None:
        by_folded = {name.lower(): field for name, field in owner.fields_by_name.items()}
        if not (field := owner.fields_by_name.get(column) or by_folded.get(column.lower())):
            hint = suggest(column, owner.fields_by_name, "fields")
            raise ConfigError(f"the message {owner.name} has no field {column!r}.{hint}", option=_FILE)
        self.column, self._field = column, field
        self._is_map = bool(field.message_type and field.message_type.GetOptions().map_entry)
        self._is_list = field.is_repeated and not self._is_map
        self._check(
            pa.types.is_map(target) == self._is_map and pa.types.is_list(target) == self._is_list, target
        )
        if self._is_map:
            key, value = field.message_type.fields
            self.type = pa.map_(_SCALARS[key.cpp_type], self._item_type(value, target.item_type))
        else:
            item = self._item_type(field, target.value_type if self._is_list else target)
            self.type = pa.list_(item) if self._is_list else item

    def _check(self, fits: bool, target: pa.DataType) -> None:
        if not fits:
            reason = f"the field {self._field.full_name} is not shaped like a {type_name(target)}."
            raise ConfigError(f"{reason} Change one of them.", option=_FILE)

    def _item_type(self, field: Any, target: pa.DataType) -> pa.DataType:
        self._check(
            pa.types.is_struct(target) if field.message_type else not pa.types.is_nested(target), target
        )
        self._members = (
            [_Field(field.message_type, f.name, f.type) for f in target] if field.message_type else []
        )
        self._enum = field.enum_type if pa.types.is_string(target) else None
        if field.message_type:
            return pa.struct([(member.column, member.type) for member in self._members])
        if field.type == FieldDescriptor.TYPE_BYTES:
            return pa.binary()
        return pa.string() if self._enum else _SCALARS[field.cpp_type]

    def read_all(self, messages: Sequence[Any]) -> pa.Array:
        """The field's value in each message, as an array.

        Raises ValueError for one that Arrow cannot hold.
        """
        array = pa.array([self.read(message) for message in messages], self.type)
        array.validate(full=True)
        return array

    def read(self, message: Any) -> Any:
        """The field's value in a message, or None if it is absent."""
        if self._field.has_presence and not message.HasField(self._field.name):
            return None
        value = getattr(message, self._field.name)
        if self._is_map:
            return [(key, self._read_item(value[key])) for key in sorted(value)]
        return [self._read_item(item) for item in value] if self._is_list else self._read_item(value)

    def _read_item(self, value: Any) -> Any:
        if self._members:
            return {member.column: member.read(value) for member in self._members}
        if self._enum and value not in self._enum.values_by_number:
            raise ValueError("no such number")
        return self._enum.values_by_number[value].name if self._enum else value

    def write(self, message: Any, value: Any) -> None:
        """Set the field. Raises ValueError or TypeError for a value that would be read back as another."""
        name, oneof = self._field.name, self._field.containing_oneof
        if value is None and self._field.has_presence:
            return
        if value is None or (oneof and message.WhichOneof(oneof.name)):
            raise ValueError("it would be lost")
        container = getattr(message, name)
        if self._is_map:
            for key, item in value:
                if self._members:
                    self._fill(container[key], item)
                else:
                    container[key] = self._scalar(item)
        elif self._is_list and self._members:
            for item in value:
                self._fill(container.add(), item)
        elif self._is_list:
            container.extend([self._scalar(item) for item in value])
        elif self._members:
            self._fill(container, value)
        else:
            setattr(message, name, self._scalar(value))

    def _fill(self, message: Any, row: Any) -> None:
        message.SetInParent()
        for member in self._members:
            member.write(message, row[member.column])

    def _scalar(self, value: Any) -> Any:
        if self._enum and value not in self._enum.values_by_name:
            raise ValueError("no such name")
        return self._enum.values_by_name[value].number if self._enum else value


@cache
def _compile(text: str) -> Any:
    """Compile a `.proto` text, in a process of its own: the compiler reports to the standard error stream."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _FILE).write_text(text, "utf-8")
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oout", _FILE]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            reason = done.stderr.strip().splitlines()[-1]
            raise ConfigError(f"the schema does not compile: {reason}", option=_FILE)
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool.FindFileByName(_FILE)
