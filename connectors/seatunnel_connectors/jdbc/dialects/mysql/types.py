"""The types of MySQL and MariaDB, as `information_schema` spells them, with any collation after."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_connectors.jdbc.dialects.mysql import limits, zero_dates
from seatunnel_connectors.jdbc.dialects.mysql.spelling import COLLATE, bare, parse, respell
from seatunnel_core.api import Column, TableId, convert
from seatunnel_core.kit.arrays import decimal_type
from seatunnel_core.kit.bad_rows import refuse_rows

KIND = "mysql"

_COLLATIONS = "SELECT 1 FROM information_schema.collations"
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 32, "int": 32, "bigint": 64}
_SIMPLE = {
    "float": pa.float32(),
    "double": pa.float64(),
    "year": pa.int16(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "datetime": pa.timestamp("us"),
    "timestamp": pa.timestamp("us", "UTC"),
}
_BYTES = re.compile(r"bit$|.*(binary|blob|point|linestring|polygon)$|geom|vector")
_KEY_CHARACTERS = 768
# The protocol's type codes.
_CODES = {1: "tinyint", 2: "smallint", 3: "int", 8: "bigint", 9: "mediumint", 4: "float", 5: "double"}
_CODES |= {10: "date", 13: "year", 14: "date", 245: "json", 255: "geometry"}
_TIME_CODES = {7: "timestamp", 11: "time", 12: "datetime"}


class MySqlTypes(Types):
    """Maps MySQL's types. A text key gets a collation that tells every two values apart."""

    kind = KIND
    keeps_instants_as_utc = True
    default_fraction_digits = 0
    unordered = ("json", "enum(", "set(")
    unlimited_texts = ("text", "longtext")

    def arrow_type(self, native: str) -> pa.DataType:
        return arrow_type(native)

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        is_mariadb = "MariaDB" in connection.raw.get_server_info()
        exact = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"
        if column.native_type and column.native_type[0] == self.kind:
            native = column.native_type[1]
            name = parse(native)[0]
            (plain, collated, collation) = native.rpartition(COLLATE)
            known = f"{_COLLATIONS} WHERE collation_name = {self.sql.literal(collation)}"
            if (collated and not connection.value(known)) or (
                key_size and native.startswith("varchar") and not collated
            ):
                native = f"{plain or native}{COLLATE}{exact}"
            foreign = name in ("uuid", "inet4", "inet6") and not is_mariadb
            if not foreign and not (key_size and name.endswith(("text", "blob", "json"))):
                return native
        return native_type(column, key_size, exact)

    def fit(self, shape: StoredTable, made: Mapping[str, Column]) -> StoredTable:
        return limits.fit(shape, made, [name for name, column in made.items() if self.is_own(column)])

    def fills_key(self, shape: StoredTable) -> Collection[str]:
        return limits.fills_key(shape)

    def respell_type(self, connection: Connection, native: str) -> str:
        return respell(native)

    def bare_type(self, native: str) -> str:
        return bare(native)

    def decode(self, array: pa.Array, column: Column) -> pa.Array:
        if pa.types.is_float32(column.type):
            return array.cast(column.type)
        if zero_dates.is_dated(column) and not pa.types.is_temporal(array.type):
            array = zero_dates.replaced(array.cast(pa.string()), self.sql.client)
            if pa.types.is_string(column.type):
                return pc.utf8_rtrim(array, "Z")  # which marks an instant for Arrow, and not for the server
        return super().decode(array, column)

    def may_read_null(self, column: Column) -> bool:
        return zero_dates.is_dated(column) and zero_dates.behavior(self.sql.client) == zero_dates.TO_NULL

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        if not self.is_own_text(array, column, native):
            return to_storable(array, column, native)
        name, sizes = parse(native)
        if column.native_type != (KIND, native) and name in _TIME_CODES.values():
            values.check_fraction(array, column.name, sizes[0] if sizes else 0)
        return array

    def keeps_values(self, planned: str, found: str) -> bool:
        if self.bare_type(found) == "year":  # which adds a century to small numbers
            return self.bare_type(planned) == "year"
        return super().keeps_values(planned, found)


def arrow_type(native: str) -> pa.DataType:
    """The type that a column of this native type is read as."""
    name, sizes = parse(native)
    if name in _BITS:
        return pa.type_for_alias(f"{'u' if 'unsigned' in native else ''}int{_BITS[name]}")
    if name == "decimal":
        return decimal_type(*sizes)
    if name == "bit" and sizes == [1]:
        return pa.bool_()
    return pa.binary() if _BYTES.match(name) else _SIMPLE.get(name, pa.string())


def type_of_field(field: Any) -> str:
    """The type of a column in a result, from PyMySQL's description of it."""
    code = field.type_code
    unsigned = bool(field.flags & 32)
    if code in _CODES:
        return _CODES[code] + (" unsigned" if unsigned and _CODES[code] in _BITS else "")
    if code in _TIME_CODES:
        return f"{_TIME_CODES[code]}({min(field.scale, 6)})"
    if code in (0, 246):
        precision = field.length - bool(field.scale) - (not unsigned)
        return f"decimal({min(65, max(precision, field.scale, 1))},{field.scale})"
    if code == 16:
        return f"bit({field.length})"
    if field.charsetnr == 63 and code != 6:
        return "longblob"
    return f"varchar({field.length // 4})" if 4 <= field.length < 1024 else "longtext"


def native_type(column: Column, key_size: int, exact_collation: str) -> str:
    """The type to create a column with, from its Arrow type. `fit` then cuts a key to InnoDB's limit."""
    data_type = values.plain_type(column.type)
    if pa.types.is_integer(data_type):
        name = {8: "tinyint", 16: "smallint", 32: "int", 64: "bigint"}[data_type.bit_width]
        return name + (" unsigned" if pa.types.is_unsigned_integer(data_type) else "")
    if pa.types.is_decimal(data_type) and data_type.precision <= 65 and 0 <= data_type.scale <= 30:
        return f"decimal({data_type.precision},{data_type.scale})"
    for matches, name in (
        (pa.types.is_boolean, "tinyint(1)"),
        (pa.types.is_float64, "double"),
        (pa.types.is_floating, "float"),
        (pa.types.is_date, "date"),
        (pa.types.is_time, "time(6)"),
        (pa.types.is_timestamp, "datetime(6)"),  # TIMESTAMP ends in 2038
        (values.is_bytes, "longblob"),
    ):
        if matches(data_type):
            return name
    if key_size:
        # The usual collations would take "a", "A" and "a " for one key.
        name = f"varchar({column.length})" if 0 < column.length <= _KEY_CHARACTERS else "longtext"
        return f"{name}{COLLATE}{exact_collation}"
    return f"varchar({column.length})" if 0 < column.length < 256 else "longtext"


def special_values(name: str, data_type: pa.DataType) -> str | None:
    """A condition for the dates and times that Arrow cannot hold. None for other types."""
    if pa.types.is_time(data_type):
        return f"TIME_TO_SEC({name}) < 0 OR HOUR({name}) > 23"
    # Zero dates, and the impossible ones that ALLOW_INVALID_DATES lets in.
    odd = f"{name} IS NOT NULL AND NOT COALESCE(DAY({name}) BETWEEN 1 AND DAY(LAST_DAY({name})), 0)"
    return f"CAST({name} AS CHAR) LIKE '0000%' OR {odd}" if pa.types.is_temporal(data_type) else None


def to_storable(array: pa.Array, column: Column, native: str) -> pa.Array:
    """The values as a column of this type keeps them. Raises for one that it would round, cut or pad."""
    (name, sizes) = parse(native)
    wanted = arrow_type(native)
    if name == "datetime" and getattr(array.type, "tz", None):
        array = array.cast(pa.timestamp(array.type.unit))
    array = values.conform(array, column.name, wanted)

    def refuse(faulty: pa.Array, change: str) -> None:
        refuse_rows(faulty, f"a {name} column {change}. Give the column another type.", column.name)

    if pa.types.is_floating(wanted):
        refuse(pc.invert(pc.is_finite(array)), "holds no NaN or infinity")
        if len(sizes) == 2:
            convert(array, Column(column.name, decimal_type(min(sizes[0], 76), sizes[1])))
        return array.cast(pa.float64())
    if name in ("time", "datetime", "timestamp"):
        values.check_fraction(array, column.name, sizes[0] if sizes else 0)
        return array.cast(pa.timestamp("us")) if name == "timestamp" else array
    if name == "year":
        refuse(pc.and_(pc.greater(array, 0), pc.less(array, 100)), "would add a century to this")
        return pc.utf8_lpad(array.cast(pa.string()), 4, "0")  # "0" would be 2000
    if name == "binary":
        refuse(pc.not_equal(pc.binary_length(array), sizes[0]), f"holds exactly {sizes[0]} bytes")
    elif name == "enum":
        labels = labels_of(native)
        if column.native_type and column.native_type[0] == KIND and column.native_type[1].startswith("enum("):
            labels.append("")  # what a lax session stores for a wrong label
        refuse(pc.and_not(array.is_valid(), pc.is_in(array, pa.array(labels))), "has no such label")
    elif name in ("char", "varchar"):
        values.check_length(array, column.name, sizes[0])
        if name == "char":
            refuse(pc.ends_with(array, " "), "would drop the spaces at the end")
    return array


def labels_of(native: str) -> list[str]:
    """The labels of an enum or a set."""
    return [_unescape(label) for label in re.findall(r"'((?:[^']|'')*)'", native)]


def _unescape(label: str) -> str:
    escapes = {"n": "\n", "r": "\r", "0": "\0"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), label.replace("''", "'"))
