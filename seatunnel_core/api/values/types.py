"""SeaTunnel's type names, to and from Arrow types."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping

import pyarrow as pa

from seatunnel_core.api.errors import suggest

_SCALARS = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamp_tz": pa.timestamp("us", "UTC"),
    "null": pa.null(),
}
_NAMES = {data_type: name for name, data_type in _SCALARS.items()}
# A vector is its numbers, packed big-endian. A sparse one maps each index to its number.
VECTORS = {
    **dict.fromkeys(("binary_vector", "float_vector", "float16_vector", "bfloat16_vector"), pa.binary()),
    "sparse_float_vector": pa.map_(pa.int32(), pa.float32()),
}
_ALIASES = {"byte": "tinyint", "short": "smallint", "long": "bigint"}
# These are not accepted. They only lead to the right suggestion.
_SQL_HABITS = {"varchar": "string", "text": "string", "integer": "int", "datetime": "timestamp"}
_TOKEN = re.compile(r'"[^"]*"|[<>(){}]|[^\s<>(){},=:"]+')
_MAX_NESTING = 32


def parse_type(spec: object) -> pa.DataType:
    """The Arrow type for `int`, `decimal(10, 2)`, `map<string, array<int>>` or a mapping of fields.

    Raises ValueError for anything else.
    """
    if isinstance(spec, Mapping):
        return pa.struct([(name, parse_type(member)) for name, member in spec.items()])
    tokens = deque(_TOKEN.findall(str(spec)))
    try:
        data_type = _read_type(tokens, depth=0)
    except IndexError:
        raise ValueError(f"the type {spec!r} is incomplete") from None
    if tokens:
        raise ValueError(f"unexpected {tokens[0]!r} in the type {spec!r}")
    return data_type


def type_name(data_type: pa.DataType) -> str:
    """The job-file spelling of a type. One that only Arrow has (uint64, say) keeps Arrow's name."""
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision}, {data_type.scale})"
    if pa.types.is_map(data_type):
        return f"map<{type_name(data_type.key_type)}, {type_name(data_type.item_type)}>"
    if pa.types.is_list(data_type):
        return f"array<{type_name(data_type.value_type)}>"
    if pa.types.is_struct(data_type):
        return "{" + ", ".join(f"{field.name} = {type_name(field.type)}" for field in data_type) + "}"
    return _NAMES.get(data_type, str(data_type))


def is_number(kind: pa.DataType) -> bool:
    """Whether a type is an integer, a float or a decimal."""
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def scalars_of(kind: pa.DataType) -> list[pa.DataType]:
    """The scalar types in a type, depth first."""
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        return [kind]
    return [scalar for n in range(kind.num_fields) for scalar in scalars_of(kind.field(n).type)]


def decimal_type(precision: int, scale: int) -> pa.DataType:
    """The narrower of Arrow's two decimal types that has this precision. Raises ValueError if neither has."""
    if not 1 <= precision <= 76 or not 0 <= scale <= precision:
        raise ValueError("a decimal needs a precision from 1 to 76, and a scale no larger than that")
    return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)


def _read_type(tokens: deque[str], depth: int) -> pa.DataType:
    """Take the tokens of one type from the front of `tokens`. Raises IndexError if they run out."""
    if depth > _MAX_NESTING:
        raise ValueError(f"the type nests more than {_MAX_NESTING} levels deep")
    token = tokens.popleft()
    word = _ALIASES.get(token.lower(), token.lower())
    if token.startswith('"'):
        return parse_type(token[1:-1])
    if word == "{":
        fields = []
        while (name := tokens.popleft()) != "}":
            fields.append((name.strip('"'), _read_type(tokens, depth + 1)))
        return pa.struct(fields)
    if word == "decimal":
        match [tokens.popleft() for _ in range(min(4, len(tokens)))]:
            case ["(", precision, scale, ")"] if precision.isdigit() and scale.isdigit():
                return decimal_type(int(precision), int(scale))
        raise ValueError('a decimal needs a precision and a scale, in quotes: "decimal(10, 2)"')
    if word in ("array", "map"):
        opening = tokens.popleft()
        members = [_read_type(tokens, depth + 1) for _ in range(1 if word == "array" else 2)]
        closing = tokens.popleft()
        if (opening, closing) != ("<", ">"):
            raise ValueError('write "array<int>" or "map<string, int>", in quotes')
        return pa.list_(*members) if word == "array" else pa.map_(*members)
    if word in VECTORS:
        return VECTORS[word]
    if word not in _SCALARS:
        known = [*_SCALARS, "decimal", "array", "map", *VECTORS]
        raise ValueError(f"unknown type {token!r}.{suggest(_SQL_HABITS.get(word, word), known, 'types')}")
    return _SCALARS[word]
