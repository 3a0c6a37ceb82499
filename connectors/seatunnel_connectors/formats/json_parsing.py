"""The ways to parse JSON, the quickest first: by its lines' layout, in Arrow, or any one value in Python."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from seatunnel_connectors.formats.blocks import as_one_value
from seatunnel_connectors.formats.json_doubles import are_doubles, keeps_numbers
from seatunnel_connectors.formats.json_layout import FieldValues, split_fields
from seatunnel_core.api import BadValueError, Column, Table, convert
from seatunnel_core.kit.arrays import unchunked

_LEAST_LINES = 1000
"""With fewer, the calls for each field cost more than going by the layout saves."""
_WRAPPING_DIGITS = 39
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
# An exponent of -30 or less, but not a part of a UUID. Starting at the dash, which is rare, makes it quick.
_TINY = re.compile(rb"-(?<=[0-9.][eE]-)(?<![0-9a-fA-F]-....-)0*+(?:[3-9][0-9]|[0-9]{3,}+)(?![\w-])")


def parse_objects(
    block: bytes, table: Table, *, declared: bool, is_complete: bool = False
) -> pa.RecordBatch | None:
    """A row for each object in `block`. None if Arrow cannot be trusted with it: then use `parse_value`.

    That is so if a value needs coercing or is wrong, or there is a map. Unless the columns were `declared`,
    and not `is_complete`, it is also so if there is a field that they lack.
    """
    ignores_others = declared and not is_complete
    rows = _parse_by_layout(block, table, declared=declared, ignores_others=ignores_others)
    if rows is None:
        rows = _parse_in_arrow(block, table, declared=declared, ignores_others=ignores_others)
    return rows


def _parse_by_layout(
    block: bytes, table: Table, *, declared: bool, ignores_others: bool
) -> pa.RecordBatch | None:
    """The rows of lines that all have the same fields, in a third of the time that Arrow's parser takes."""
    line = block[: max(0, block.find(b"\n", 0, len(block) // _LEAST_LINES))]
    try:
        first = parse_value(line.decode())
    except ValueError:
        return None
    if not isinstance(first, dict) or not (ignores_others or first.keys() <= set(table.names)):
        return None
    if not (fields := split_fields(block, line, list(first))):
        return None
    columns = {column.name: column for column in table.columns}
    arrays = {}
    for name, values in fields.items():
        column = columns.get(name)
        if column is None and _is_plain(values):
            continue
        array = _plain_column(values, column, declared=declared) if column else None
        if array is None:  # Arrow reads the escapes and the lists, and judges whatever else it is
            alone = replace(table, columns=(column or Column(name, pa.string()),), keys=())
            rows = _parse_in_arrow(values.as_objects(name), alone, declared=declared, ignores_others=False)
            if rows is None or len(rows) != len(values):
                return None
            array = rows.column(0)
        arrays[name] = array
    count = len(values)
    whole = [arrays[c.name] if c.name in arrays else pa.nulls(count, c.type) for c in table.columns]
    return pa.RecordBatch.from_arrays(whole, schema=table.arrow_schema)


def _plain_column(values: FieldValues, column: Column, *, declared: bool) -> pa.Array | None:
    """A field as its column, if each value is a scalar of the column's own kind, with no escape."""
    kind = column.type
    if values.is_null():
        return pa.nulls(len(values), kind)
    found = None
    if values.is_quoted():
        if pa.types.is_string(kind) or pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
            found = values.strings()
    elif pa.types.is_boolean(kind):
        found = values.booleans()
    elif pa.types.is_integer(kind):
        found = values.numbers(b"")
    elif pa.types.is_decimal(kind):
        found = values.numbers(b".")
    elif pa.types.is_float64(kind) or (pa.types.is_float32(kind) and declared):
        found = values.numbers(b".eE+")
    try:
        array = None if found is None else convert(found, column)
    except BadValueError:
        return None
    is_guessed_double = array is not None and pa.types.is_floating(kind) and not declared
    return None if is_guessed_double and not are_doubles(found, array) else array


def _is_plain(values: FieldValues) -> bool:
    """Whether a field that no column wants has sound scalars of one kind."""
    kinds = (pa.string(), pa.float64(), pa.bool_())
    return any(_plain_column(values, Column("_", kind), declared=True) is not None for kind in kinds)


def _parse_in_arrow(
    block: bytes, table: Table, *, declared: bool, ignores_others: bool
) -> pa.RecordBatch | None:
    if _may_have_bare_null(block) or _has_risky_number(block, table):
        return None
    try:
        schema = pa.schema([(column.name, _wire_type(column.type)) for column in table.columns])
        parsed = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema,
                unexpected_field_behavior="ignore" if ignores_others else "error",
            ),
        )
        parsed.validate(full=True)
        arrays = [convert(unchunked(parsed[column.name]), column) for column in table.columns]
    except (pa.ArrowException, BadValueError, NotImplementedError):
        return None
    rows = pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)
    return rows if declared or keeps_numbers(block, rows) else None


def parse_value(text: str) -> Any:
    """Parse one JSON value, with fractions as Decimal. Raises ValueError, whose text quotes no data."""
    try:
        return _DECODER.decode(text)
    except (ValueError, ArithmeticError, RecursionError) as error:
        reason = getattr(error, "msg", "a field is repeated, or a value is too large or too deep")
        raise ValueError(reason) from None


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("repeated field")
    return fields


_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_unique_fields)


def _wire_type(data_type: pa.DataType) -> pa.DataType:
    """What Arrow's parser can read without loss, for `convert` to finish."""
    if pa.types.is_map(data_type) or pa.types.is_binary(data_type):
        raise NotImplementedError
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, _wire_type(field.type)) for field in data_type])
    if pa.types.is_list(data_type):
        return pa.list_(_wire_type(data_type.value_type))
    if pa.types.is_decimal(data_type):
        if data_type.precision + data_type.scale > 76:  # even a short number may wrap as it is scaled
            raise NotImplementedError
        # Arrow refuses more digits than the precision, and 38 of them cannot wrap in 256 bits.
        return pa.decimal256(38 if data_type.precision <= 38 else 76, data_type.scale)
    if pa.types.is_floating(data_type):
        return pa.float64()
    return pa.string() if pa.types.is_temporal(data_type) else data_type


def _may_have_bare_null(block: bytes) -> bool:
    """Older releases of Arrow make a row of a line that says `null`, or crash on it."""
    # One pattern for both would have no first byte to skip to, and take fifteen times as long.
    return bool(re.match(rb"\s*null", block)) or _holds(block, r"\}\s*null")


def _holds(block: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(as_one_value(block), pattern)[0].as_py())


def _has_risky_number(block: bytes, table: Table) -> bool:
    """Arrow would wrap a long decimal, and make a tiny number 0."""
    types = str(table.arrow_schema.types)
    if not re.search("decimal|double|float", types):
        return False
    digits = _WRAPPING_DIGITS
    if re.search("decimal256|double|float", types) and b"0" * digits in block.translate(_DIGITS_TO_ZEROS):
        # Most such runs are in text, such as a hash. Only a decimal is read from text too.
        opening = "" if "decimal" in types else r"[:,\[]\s*-?"
        if _holds(block, f"{opening}[0-9.]{{{digits}}}"):
            return True
    # Arrow's search cannot look behind, but it is quicker and lets other threads run.
    return _holds(block, "(?i)e-[0-9]{2}") and bool(_TINY.search(block))
