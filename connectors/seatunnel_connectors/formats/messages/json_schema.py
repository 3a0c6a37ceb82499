"""JSON Schema: the columns that one describes, and one that describes columns."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property, reduce
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from seatunnel_connectors.formats.json_doubles import is_double
from seatunnel_connectors.formats.json_parsing import parse_objects
from seatunnel_connectors.formats.messages.base import MessageOptions, table_of
from seatunnel_connectors.formats.messages.json import JsonFormat, parse_message
from seatunnel_connectors.formats.messages.shapes import MOST_LEVELS, Walk, WriterSchema, union
from seatunnel_core.api import BadValueError, ConfigError


class JsonSchema(WriterSchema):
    """A JSON Schema of objects. A property that has no one type is text."""

    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        self.document = json.loads(text)
        self.references = {name: json.loads(other) for name, other in references.items()}
        self._walk = Walk()
        shape = self._type(self.document, self.document, ())
        self.shape = shape if pa.types.is_struct(shape) else pa.struct([])

    def read(self, payloads: Sequence[bytes], wanted: pa.StructType) -> pa.StructArray:
        return JsonFormat(MessageOptions(), table_of(wanted)).decode(payloads).data.to_struct_array()

    def wrapped(self, payload: bytes) -> bytes:
        """A payload as Kafka Connect sends one with its schema, which tells the units of its times."""
        return b'{"schema":%s,"payload":%s}' % (self._connect_schema, payload)

    @cached_property
    def _connect_schema(self) -> bytes:
        return json.dumps(self._for_connect(self.document, self.document, self.shape)).encode()

    def _for_connect(self, schema: Any, document: Any, shape: pa.DataType) -> dict[str, Any]:
        """Confluent's converter keeps the name of a logical type as the `title`."""
        for _ in range(MOST_LEVELS):
            if not isinstance(schema, dict):
                return {}
            if "$ref" in schema:
                schema, document = self._follow(schema["$ref"], document)
            elif len(branches := [b for b in schema.get("oneOf", ()) if _says_a_type(b)]) == 1:
                [schema] = branches
            else:
                break
        else:
            return {}
        own = {"name": schema.get("title"), "parameters": schema.get("connect.parameters")}
        if pa.types.is_list(shape):
            own["items"] = self._for_connect(schema.get("items"), document, shape.value_type)
        if pa.types.is_struct(shape):
            properties = schema.get("properties", {})
            own["fields"] = [
                {"field": f.name, **self._for_connect(properties.get(f.name), document, f.type)}
                for f in shape
            ]
        return own

    def check(self, payloads: Sequence[bytes]) -> None:
        """Raise BadValueError for a payload that the schema does not allow."""
        from jsonschema import validators
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT7

        # Given a registry of its own, the validator fetches no address that a schema names.
        known: Any = Registry().with_contents(self.references.items(), default_specification=DRAFT7)
        kind = validators.validator_for(self.document, default=validators.Draft7Validator)
        validator = kind(self.document, registry=known)
        for index, payload in enumerate(payloads):
            try:
                error = next(validator.iter_errors(json.loads(payload)), None)
            except Unresolvable as lacking:
                reason = f"the registered schema refers to {lacking.ref!r}, which is none of its references."
                raise ConfigError(f"{reason} Register it as one.", option="schema_registry") from None
            if error:
                reason = f"the row breaks the rule {error.validator!r} of the registered schema. Correct it."
                raise BadValueError(reason, index, str(error.path[0]) if error.path else None)

    def _type(self, schema: Any, document: Any, above: tuple[Any, ...]) -> pa.DataType:
        """`above` has the schemas that hold this one, or refer to it."""
        if not isinstance(schema, dict) or id(schema) in map(id, above):
            return pa.string()
        inside = (*above, schema)
        if "$ref" in schema:
            return self._type(*self._follow(schema["$ref"], document), inside)
        branches = [branch for word in ("allOf", "anyOf", "oneOf") for branch in schema.get(word, ())]
        types = [self._type(b, document, inside) for b in branches if _says_a_type(b)]
        if not types or "properties" in schema:
            types.insert(0, self._own_type(schema, document, inside))
        try:
            return reduce(union, types)
        except ConfigError:
            return pa.string()

    def _own_type(self, schema: dict[str, Any], document: Any, inside: tuple[Any, ...]) -> pa.DataType:
        kinds = _kinds(schema)
        if kinds <= {"object"} and (properties := schema.get("properties")):
            objects = [id(outer) for outer in inside[:-1] if "properties" in outer]
            if self._walk.enters(id(schema), objects, len(properties)):
                return pa.struct({name: self._type(p, document, inside) for name, p in properties.items()})
        if kinds == {"array"}:
            return pa.list_(self._type(schema.get("items"), document, inside))
        if kinds and kinds <= {"integer", "number"}:
            return pa.float64() if "number" in kinds else pa.int64()
        return pa.bool_() if kinds == {"boolean"} else pa.string()

    def _follow(self, reference: str, document: Any) -> tuple[Any, Any]:
        """The schema that a `$ref` names, or None if it is not at hand, and the document that holds it."""
        name, _, pointer = reference.partition("#")
        found = document = self.references.get(name) if name else document
        for part in pointer.split("/")[1:]:
            key = unquote(part).replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found, document


def _kinds(schema: dict[str, Any]) -> set[str]:
    kinds = schema.get("type", [])
    return ({kinds} if isinstance(kinds, str) else set(kinds)) - {"null"}


def _says_a_type(branch: Any) -> bool:
    """Whether a branch is more than `null`, or than a rule such as `required`."""
    words = {"$ref", "properties", "enum", "const", "allOf", "anyOf", "oneOf"}
    return isinstance(branch, dict) and bool(_kinds(branch) or words & branch.keys())


def refuse_unlisted(payloads: Sequence[bytes], shape: pa.StructType) -> None:
    """Raise BadValueError for a JSON message with a field that `shape` lacks, as an open schema allows.

    So too for a number that a double would round.
    """
    if parse_objects(b"\n".join([*payloads, b""]), table_of(shape), declared=False) is not None:
        return
    for index, payload in enumerate(payloads):
        refuse_misfit(parse_message(payload, index), shape, index)


def refuse_misfit(value: Any, shape: pa.DataType, index: int, name: str = "") -> None:
    """Raise BadValueError if a value has a field that `shape` lacks, or a number that it would round."""
    if isinstance(value, list) and pa.types.is_list(shape):
        for item in value:
            refuse_misfit(item, shape.value_type, index, name)
    elif isinstance(value, dict) and pa.types.is_struct(shape):
        for own, member in value.items():
            if shape.get_field_index(own) < 0:
                reason = (
                    f"no registered schema lists the field {own!r}. Register it, or give the job a `schema`."
                )
                raise BadValueError(reason, index)
            refuse_misfit(member, shape.field(own).type, index, name or own)
    elif type(value) in (int, Decimal) and shape == pa.float64() and not is_double(Decimal(value)):
        raise BadValueError("a double would round the number. Declare a decimal in `schema`.", index, name)


def json_schema_for(shape: pa.StructType) -> str:
    """The JSON Schema of the objects that the format `json` writes for these columns."""
    start = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Row"}
    return json.dumps({**start, **_describe(shape), "type": "object"})


def _describe(data_type: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(data_type):
        # Only a closed object can gain a property and stay backward compatible, as registries judge it.
        properties = {field.name: _describe(field.type) for field in data_type}
        return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    if pa.types.is_map(data_type):
        return {"type": ["object", "null"], "additionalProperties": _describe(data_type.item_type)}
    if pa.types.is_list(data_type):
        return {"type": ["array", "null"], "items": _describe(data_type.value_type)}
    if pa.types.is_integer(data_type):
        return {"type": ["integer", "null"]}
    if pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        return {"type": ["number", "null"]}
    return {"type": ["boolean" if pa.types.is_boolean(data_type) else "string", "null"]}
