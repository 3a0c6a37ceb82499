"""SQLAlchemy's types, and the Python values of its drivers."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, mysql, oracle

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_connectors.jdbc.dialects.generic import firebird
from seatunnel_connectors.jdbc.dialects.generic.sql import GenericSql
from seatunnel_core.api import Column, ConfigError, TableId
from seatunnel_core.kit.arrays import decimal_type

_BY_PYTHON_TYPE = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
    dt.time: pa.time64("us"),
    dt.datetime: pa.timestamp("us"),
}
_INSTANT = pa.timestamp("us", "UTC")
_KEY_LENGTH = 255
_DOUBLE: sa.types.TypeEngine[Any] = (
    sa.Double()
    .with_variant(sa.DOUBLE_PRECISION(), "firebird.firebird", "teradatasql", "vertica")
    .with_variant(oracle.BINARY_DOUBLE(), "oracle")
)


class GenericTypes(Types):
    """Maps types by way of SQLAlchemy's. A native type is known only once `spell` has given it."""

    kind = "sqlalchemy"
    keeps_instants_as_utc = True
    unlimited_texts = ("text", "longtext")
    sql: GenericSql

    @cached_property
    def _arrow_types(self) -> dict[str, pa.DataType]:
        """Of each native type that has been spelled so far: SQLAlchemy cannot parse one."""
        return {}

    def spell(self, kind: sa.types.TypeEngine[Any]) -> str:
        """A SQLAlchemy type as this database spells it. `arrow_type` knows that name from now on."""
        native = "" if isinstance(kind, sa.types.NullType) else kind.compile(self.sql.client.engine.dialect)
        read_as = arrow_type(kind.dialect_impl(self.sql.client.engine.dialect))
        is_octets = getattr(kind, "charset", None) == "OCTETS"  # Firebird's bytes of a limited length
        self._arrow_types.setdefault(native, pa.binary() if is_octets else read_as)
        return native

    def arrow_type(self, native: str) -> pa.DataType:
        return self._arrow_types.get(native, pa.string())

    def bare_type(self, native: str) -> str:
        return re.split(r" (?:CHARACTER SET|COLLATE|SEGMENT SIZE) ", native)[0]

    def is_ordered(self, column: Column) -> bool:
        """Not every database reads the literal of a float as that very float."""
        return super().is_ordered(column) and not pa.types.is_floating(column.type)

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        kind = created_type(column, key_size)
        if key_size and (room := self.sql.client.traits.key_characters):
            length = column.length or min(_KEY_LENGTH, room // key_size)
            if isinstance(kind, sa.LargeBinary):  # which no index takes
                return self.spell(firebird.octets(length))
            kind = created_type(replace(column, length=length), key_size)
        if getattr(column.type, "tz", None):
            plain = self.spell(created_type(Column(column.name, pa.timestamp("us")), key_size))
            if kind.compile(self.sql.client.engine.dialect) == plain:  # the database has no zones
                return plain
        return self.spell(kind)

    def decode(self, array: pa.Array, column: Column) -> pa.Array:
        if column.type == _INSTANT and self.sql.client.traits.in_utc != "{}":
            return super().decode(array, replace(column, type=pa.timestamp("us"))).cast(_INSTANT)
        return super().decode(array, column)

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        if getattr(array.type, "tz", None) and self.arrow_type(native) == pa.timestamp("us"):
            array = array.cast(pa.timestamp(array.type.unit))
        is_interval = "interval" in native.lower()
        return values.conform(array, column.name, self.arrow_type(native), is_interval=is_interval)


def arrow_type(kind: Any) -> pa.DataType:
    """The type that a column of a SQLAlchemy type is read as."""
    if isinstance(kind, sa.Float):
        return pa.float64()
    if isinstance(kind, sa.Numeric):
        fits = kind.precision and 0 <= (kind.scale or 0) <= kind.precision <= 76
        return decimal_type(kind.precision or 0, kind.scale or 0) if fits else pa.string()
    if getattr(kind, "timezone", False):
        return _INSTANT if isinstance(kind, sa.DateTime) else pa.string()
    if isinstance(kind, sa.BigInteger) and getattr(kind, "unsigned", False):
        return pa.uint64()
    with suppress(NotImplementedError):
        return _BY_PYTHON_TYPE.get(kind.python_type, pa.string())
    return pa.string()


def type_of(sample: Sequence[Any]) -> pa.DataType:
    """The type of a column, from a sample of it.

    Decimals are text, since a sample cannot tell their scale.
    """
    kinds = {
        _INSTANT if isinstance(v, dt.datetime) and v.tzinfo else _BY_PYTHON_TYPE.get(type(v), pa.string())
        for v in sample
        if v is not None
    }
    if kinds == {pa.int64(), pa.float64()}:
        return pa.float64()
    return kinds.pop() if len(kinds) == 1 else pa.string()


def created_type(column: Column, key_size: int) -> sa.types.TypeEngine[Any]:
    """The SQLAlchemy type to create a column with. Text in a key needs a length."""
    data_type = values.plain_type(column.type)
    if pa.types.is_decimal(data_type):
        return sa.Numeric(data_type.precision, data_type.scale)
    if pa.types.is_timestamp(data_type):
        zoned = bool(data_type.tz)
        return (
            sa.DateTime(zoned)
            .with_variant(mysql.DATETIME(fsp=6), "mysql", "mariadb")
            .with_variant(sa.TIMESTAMP(), "hana")
            .with_variant(oracle.TIMESTAMP(zoned), "oracle")
            .with_variant(mssql.DATETIMEOFFSET() if zoned else mssql.DATETIME2(), "mssql")  # type: ignore[no-untyped-call]
        )
    choices: list[tuple[Any, sa.types.TypeEngine[Any]]] = [
        (pa.types.is_boolean, sa.Boolean()),
        (pa.types.is_uint64, sa.Numeric(20, 0)),
        (pa.types.is_integer, sa.BigInteger()),
        (pa.types.is_floating, _DOUBLE),
        (pa.types.is_date, sa.Date()),
        (pa.types.is_time, sa.Time().with_variant(mysql.TIME(fsp=6), "mysql", "mariadb")),
        (values.is_bytes, sa.LargeBinary()),
    ]
    text = (
        sa.Unicode(column.length or _KEY_LENGTH)
        if key_size or 0 < column.length <= 2000
        else sa.UnicodeText()
    )
    return next((kind for matches, kind in choices if matches(data_type)), text)


def from_driver(cells: Sequence[Any], column: Column) -> pa.Array:
    """A driver's Python values as an array. Those that Arrow cannot take become text."""
    if any(isinstance(cell, dict | list) for cell in cells):
        raise ConfigError(
            f"the driver parses column {column.name!r} itself, which may round its numbers. "
            "CAST it to text in a `query`."
        )
    if pa.types.is_time(column.type):  # some drivers give a time of day as a duration
        cells = [
            str(cell).zfill(15 if cell.microseconds else 8) if isinstance(cell, dt.timedelta) else cell
            for cell in cells
        ]
    if not pa.types.is_string(column.type):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            return pa.array(cells)
    spelled = [cell if cell is None or isinstance(cell, bytes) else str(cell) for cell in cells]
    try:
        return pa.array(spelled)
    except UnicodeEncodeError:  # as bytes, those that are not UTF-8 are refused with their row
        return pa.array([s.encode(errors="surrogateescape") if isinstance(s, str) else s for s in spelled])
