"""PostgreSQL's types, as `format_type` spells them. One that Arrow lacks travels as its own text."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from seatunnel_connectors.jdbc import values
from seatunnel_connectors.jdbc.client import Connection
from seatunnel_connectors.jdbc.dialects.base.stored import StoredTable
from seatunnel_connectors.jdbc.dialects.base.types import Types
from seatunnel_connectors.jdbc.dialects.postgres import limits
from seatunnel_core.api import BadValueError, Column, TableId, convert
from seatunnel_core.kit.arrays import decimal_type, first_failure, regroup
from seatunnel_core.kit.bad_rows import refuse_rows
from seatunnel_core.kit.text import concat, render_text, text_bytes

KIND = "postgresql"
ENUM = " AS ENUM "
"""Joins an enum's name and its labels in a native type."""

_SIMPLE = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "text": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time without time zone": pa.time64("us"),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}
_CREATED = {data_type: name for name, data_type in _SIMPLE.items()} | {
    pa.int8(): "smallint",
    pa.uint8(): "smallint",
    pa.uint16(): "integer",
    pa.uint32(): "bigint",
    pa.uint64(): "numeric(20,0)",
    pa.float16(): "real",
    pa.date64(): "date",
}
_TEXTS = ("text", "character varying", "character")


class PostgresTypes(Types):
    """Maps PostgreSQL's types. An enum is recreated in the target's schema."""

    kind = KIND
    unordered = ("json",)

    def arrow_type(self, native: str) -> pa.DataType:
        return arrow_type(native)

    def native_type(self, connection: Connection, column: Column, table: TableId, key_size: int) -> str:
        if column.native_type and column.native_type[0] == self.kind:
            native, is_enum, _ = column.native_type[1].partition(ENUM)
            exists = self.has_type(connection, native)
            if is_enum and (not exists or self.has_type(connection, self._beside(table, native))):
                return self._beside(table, native)
            if exists and native not in ("record", "record[]", "void"):
                return native
        return native_type(column.type, column.length)

    def fit(self, shape: StoredTable, made: Mapping[str, Column]) -> StoredTable:
        return limits.fit(shape, [name for name, column in made.items() if not self.is_own(column)])

    def has_type(self, connection: Connection, native: str) -> bool:
        """Whether the database has a type of this name."""
        return bool(connection.value(f"SELECT to_regtype({self.sql.literal(native)}) IS NOT NULL"))

    def _beside(self, table: TableId, native: str) -> str:
        """The type's name, in the table's schema."""
        return f"{self.sql.quote(table.schema or '')}.{self.bare_type(native)}"

    def respell_type(self, connection: Connection, native: str) -> str:
        with connection.explained():
            result = connection.raw.execute(f"SELECT NULL::{native}").pgresult
        return str(connection.value(f"SELECT format_type({result.ftype(0)}, {result.fmod(0)})"))

    def bare_type(self, native: str) -> str:
        return re.sub(r'^("([^"]|"")+"|[^."]+)\.', "", native)

    def decode(self, array: pa.Array, column: Column) -> pa.Array:
        return decode(array, column)

    def to_storable(self, array: pa.Array, column: Column, native: str) -> pa.Array:
        if native.endswith("[]") and (pa.types.is_list(array.type) or pa.types.is_large_list(array.type)):
            return self._array_literals(array.cast(pa.list_(array.type.value_type)), column, native)
        if not self.is_own_text(array, column, native):
            return to_storable(array, column, native)
        if column.native_type != (KIND, native) and (size := re.match(r"time\w*\((\d)\)", native)):
            values.check_fraction(array, column.name, int(size[1]))
        return array

    def _array_literals(self, lists: pa.ListArray, column: Column, native: str) -> pa.StringArray:
        try:
            items = as_text(self.to_storable(lists.flatten(), column, native[:-2]))
        except BadValueError as error:
            error.index = pc.list_parent_indices(lists)[error.index].as_py()
            raise
        quoted = concat('"', pc.replace_substring_regex(items, r'(["\\])', r"\\\1"), '"').fill_null("NULL")
        return concat("{", pc.binary_join(regroup(lists, quoted), ","), "}")

    def is_number_as_text(self, column: Column) -> bool:
        return bool(column.native_type and column.native_type[1].startswith("numeric"))


def _base(native: str) -> str:
    return re.sub(r"\([-\d,]+\)", "", native)


def arrow_type(native: str) -> pa.DataType:
    """The type that a column of this native type is read as."""
    if native.endswith("[]"):
        item = arrow_type(native[:-2])
        is_plain = _base(native[:-2]) in _TEXTS or item not in (pa.string(), pa.binary())
        return pa.list_(item) if is_plain and native != "money[]" else pa.string()
    if (sized := re.fullmatch(r"numeric\((\d+),(\d+)\)", native)) and int(sized[2]) <= int(sized[1]) <= 76:
        return decimal_type(int(sized[1]), int(sized[2]))
    return pa.decimal128(19, 2) if native == "money" else _SIMPLE.get(_base(native), pa.string())


def binary_type(native: str) -> pa.DataType | None:
    """The one Arrow type whose encoding is this type's binary form. COPY itself would take any bytes."""
    if native.startswith("numeric(") and pa.types.is_decimal128(arrow_type(native)):
        return arrow_type(native)
    return pa.string() if _base(native) in _TEXTS else _SIMPLE.get(_base(native))


def read_binary(field: bytes | None, column: Column) -> int | str | None:
    """A value in the binary format, if it has a type that keys mostly have: an integer, text or a UUID."""
    if field is None or column.native_type is None:
        return None
    native = column.native_type[1]
    if native in ("smallint", "integer", "bigint"):
        return int.from_bytes(field, signed=True)
    if native == "uuid":
        return str(uuid.UUID(bytes=field))
    is_text = _base(native) in _TEXTS and not native.endswith("[]")
    return field.decode(errors="backslashreplace") if is_text else None


def has_lasting_bytes(native: str) -> bool:
    """Whether a type's binary form means the same on every server.

    An interval's does not, since an older server takes its infinity for a number. Nor do a database's own
    types.
    """
    return _base(native.removesuffix("[]")) in (*_SIMPLE, *_TEXTS, "numeric", "uuid", "json", "jsonb")


def native_type(data_type: pa.DataType, length: int = 0) -> str:
    """The type to create a column with, from its Arrow type. `length` limits text."""
    data_type = values.plain_type(data_type)
    if pa.types.is_decimal(data_type):
        return f"numeric({data_type.precision},{data_type.scale})"
    if pa.types.is_timestamp(data_type):
        return f"timestamp {'with' if data_type.tz else 'without'} time zone"
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        array = f"{native_type(data_type.value_type)}[]"
        return array if pa.types.is_list(arrow_type(array)) and "[][]" not in array else "json"
    for matches, name in (
        (pa.types.is_nested, "json"),  # jsonb would reorder the keys
        (pa.types.is_time, "time without time zone"),
        (pa.types.is_duration, "interval"),
        (values.is_bytes, "bytea"),
    ):
        if matches(data_type):
            return name
    name = _CREATED.get(data_type, "text")
    return f"character varying({length})" if name == "text" and 0 < length <= 10_485_760 else name


def special_values(name: str, data_type: pa.DataType) -> str | None:
    """A condition for the values that Arrow cannot hold, such as NaN or infinity. None if there are none."""
    if pa.types.is_list(data_type):
        shape = f"array_ndims({name}) > 1 OR array_lower({name}, 1) <> 1"
        item = special_values("item", data_type.value_type)
        return f"{shape} OR EXISTS (SELECT FROM unnest({name}) item WHERE {item})" if item else shape
    if pa.types.is_decimal(data_type):
        return f"{name}::numeric = 'NaN'"
    if pa.types.is_time(data_type):
        return f"{name} = '24:00'"
    return f"{name} < '0001-01-01' OR {name} >= '10000-01-01'" if pa.types.is_temporal(data_type) else None


def selected(name: str, column: Column) -> tuple[str, pa.DataType]:
    """What COPY selects for a column, and the type to parse that as."""
    if pa.types.is_list(column.type):
        odd = special_values(name, pa.list_(pa.string()))
        # A cast of each item would drop a character(n)'s padding.
        items = f"{name}::text" if pa.types.is_string(column.type.value_type) else name
        return f"CASE WHEN {odd} THEN '0' ELSE to_json({items}::text[]) END", pa.string()
    if pa.types.is_binary(column.type):
        return f"encode({name}, 'hex')", pa.string()
    is_money = column.native_type == (KIND, "money") and pa.types.is_decimal(column.type)
    return f"{name}::numeric" if is_money else name, column.type


def decode(array: pa.Array, column: Column) -> pa.Array:
    """Turn a column from the form that `selected` asks for into its own type."""
    if pa.types.is_binary(column.type):
        return values.from_hex(array)
    if pa.types.is_string(array.type):
        values.check_utf8(array, column.name)
    if pa.types.is_list(column.type):
        try:
            array = _parse_lists(array)
        except pa.ArrowInvalid:
            row = first_failure(array, _parse_lists, (pa.ArrowInvalid,))
            raise BadValueError("the array is not a simple list.", row, column.name) from None
    return convert(array, column)


def _parse_lists(text: pa.Array) -> pa.Array:
    lines = text_bytes(concat('{"v":', text.fill_null("null"), "}\n"))
    table = pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(block_size=len(lines) + 1, use_threads=False),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema([("v", pa.list_(pa.string()))])),
    )
    return table["v"].combine_chunks()


def to_storable(array: pa.Array, column: Column, native: str) -> pa.Array:
    """The values as a column of this type keeps them. Raises for one that it would round or cut."""
    if native.endswith("[]"):
        return convert(array, Column(column.name, pa.string()))
    wanted = arrow_type(native)
    array = values.conform(array, column.name, wanted, is_interval=_base(native) not in _TEXTS)
    size = re.search(r"\((\d+)\)", native)
    if size and pa.types.is_temporal(wanted):
        values.check_fraction(array, column.name, int(size[1]))
    elif size and _base(native) in _TEXTS:
        values.check_length(array, column.name, int(size[1]))
    elif native in ("name", '"char"'):
        too_long = pc.greater(pc.binary_length(array), 63 if native == "name" else 1)
        refuse_rows(too_long, f"a {native} column would cut this text. Use a text column.", column.name)
    elif pa.types.is_string(wanted):
        scale = re.fullmatch(r"(?:numeric\(\d+,|\D+\()(-?\d+)\).*", native)
        if scale:
            _check_digits(array, column.name, native, int(scale[1]))
    return array


def _check_digits(text: pa.Array, name: str, native: str, scale: int) -> None:
    """For the sized types that travel as text, which the server would round."""
    if native.startswith(("numeric", "interval", "time")):
        extra = rf"\.\d{{{scale}}}\d*[1-9]" if scale >= 0 else rf"\.\d*[1-9]|[1-9]\d{{0,{-scale - 1}}}(\.|$)"
        rounded = pc.match_substring_regex(text, rf"{extra}|\d[eE]-")
        refuse_rows(rounded, f"a {native} column would round this. Give it more digits.", name)


def as_text(array: pa.Array) -> pa.StringArray:
    """Values as the text that the server parses."""
    if pa.types.is_binary(array.type):
        return concat("\\x", values.to_hex(array))
    return array if pa.types.is_string(array.type) else render_text(array)
