"""ClickHouse's types, and the Arrow types that stand for them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from seatunnel_connectors.clickhouse.client import quoted
from seatunnel_core.kit.arrays import decimal_type

PLAIN = {
    "Bool": pa.bool_(),
    "String": pa.string(),
    "Float32": pa.float32(),
    "Float64": pa.float64(),
    "Date32": pa.date32(),
    **{f"Int{bits}": pa.type_for_alias(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UInt{bits}": pa.type_for_alias(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_NAMES = {kind: name for name, kind in PLAIN.items()}
# SeaTunnel has no unsigned types.
_READ_AS = {
    "UInt8": "Int16",
    "UInt16": "Int32",
    "UInt32": "Int64",
    "UInt64": "Decimal(20, 0)",
    "Date": "Date32",
}
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|.""", re.DOTALL)
_FIELD = re.compile(r"(?:(`(?:\\.|[^`\\])*`|\w+)\s+)?(.*)", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "b": "\b", "f": "\f"}


@dataclass(frozen=True)
class Type:
    """A type as the server spells it, less the wrappers that change no value."""

    name: str
    arguments: tuple[str, ...] = ()
    nullable: bool = False

    @classmethod
    def parse(cls, text: str) -> Type:
        """Read a type such as `Nullable(Decimal(5, 2))`."""
        name, _, rest = text.strip().partition("(")
        arguments = tuple(_split(rest[:-1])) if rest else ()
        if name in ("LowCardinality", "SimpleAggregateFunction"):
            return cls.parse(arguments[-1])
        if name == "Nullable":
            return replace(cls.parse(arguments[0]), nullable=True)
        return cls(name, arguments)

    @property
    def members(self) -> dict[str, Type]:
        """The members of an Array, a Map or a Tuple. Without names they are numbered from 1."""
        fields = (_FIELD.findall(argument)[0] for argument in self.arguments)
        return {unquoted(name) or str(n): Type.parse(kind) for n, (name, kind) in enumerate(fields, 1)}

    @property
    def zone(self) -> str | None:
        """The time zone that a DateTime names, if it names one."""
        return next((unquoted(argument) for argument in self.arguments if argument.startswith("'")), None)

    @property
    def digits(self) -> int:
        """The digits of a second that it keeps."""
        return int(self.arguments[0]) if self.name == "DateTime64" else 0

    @property
    def decimal(self) -> pa.DataType:
        """The Arrow type of a Decimal."""
        return decimal_type(*map(int, self.arguments))


def _split(text: str) -> Iterator[str]:
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "," and not depth:
            yield text[start : token.start()].strip()
            start = token.end()
    yield text[start:].strip()


def unquoted(text: str) -> str:
    """A name or a string without its quotes and escapes."""
    if not text.startswith(("'", "`")):
        return text
    return re.sub(r"\\(.)", lambda match: _CONTROLS.get(match[1], match[1]), text[1:-1])


def read_as(kind: Type) -> tuple[str, pa.DataType]:
    """What to cast a column to on the server, and its type here. Its own Arrow has numbers for dates."""
    if kind.name in _READ_AS:
        kind = Type.parse(_READ_AS[kind.name])
    if kind.name in ("Array", "Map", "Tuple"):
        names, members = list(kind.members), [read_as(member) for member in kind.members.values()]
        sent, types = [sql for sql, _ in members], [arrow for _, arrow in members]
        if kind.name == "Array":
            return f"Array({sent[0]})", pa.list_(types[0])
        if kind.name == "Map":
            return f"Map({sent[0].removeprefix('Nullable(')[:-1]}, {sent[1]})", pa.map_(*types)
        fields = ", ".join(f"{quoted(name)} {sql}" for name, sql in zip(names, sent, strict=True))
        return f"Tuple({fields})", pa.struct(zip(names, types, strict=True))
    if kind.name in ("DateTime", "DateTime64"):
        unit = "us" if kind.digits <= 6 else "ns"
        return f"Nullable(DateTime64({_DIGITS[unit]}, 'UTC'))", pa.timestamp(
            unit, "UTC" if kind.zone else None
        )
    if kind.name == "Decimal":
        return f"Nullable(Decimal({', '.join(kind.arguments)}))", kind.decimal
    if kind.name == "FixedString":  # a cast to String would drop its last zero bytes
        return f"Nullable(FixedString({kind.arguments[0]}))", pa.string()
    name = kind.name if kind.name in PLAIN else "String"
    return f"Nullable({name})", PLAIN[name]


def created_as(kind: pa.DataType, *, nullable: bool = True) -> str:
    """The type that a new column gets for values of this Arrow type."""
    if pa.types.is_map(kind):
        return f"Map({created_as(kind.key_type, nullable=False)}, {created_as(kind.item_type)})"
    if pa.types.is_struct(kind):
        return f"Tuple({', '.join(f'{quoted(field.name)} {created_as(field.type)}' for field in kind)})"
    if pa.types.is_nested(kind):
        return f"Array({created_as(kind.value_type)})"
    if pa.types.is_decimal(kind):
        name = f"Decimal({kind.precision}, {kind.scale})"
    elif pa.types.is_timestamp(kind):
        name = f"DateTime64({_DIGITS[kind.unit]}" + (", 'UTC')" if kind.tz else ")")
    else:
        name = _NAMES.get(kind, "String")
    return f"Nullable({name})" if nullable else name
