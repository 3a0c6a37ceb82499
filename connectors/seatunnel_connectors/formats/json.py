"""JSON lines: one object on each line, matched to columns by name."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.json

from seatunnel_connectors.formats.base import FormatReader, FormatWriter, OpenFile, Rows
from seatunnel_connectors.formats.inference import log_columns
from seatunnel_connectors.formats.lines import LineFile, LineReader, check_encodable, open_lines
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Column,
    ConfigError,
    Json,
    Table,
    convert,
    from_json_values,
    sift,
    type_name,
)
from seatunnel_core.api.json_text import render_json, render_objects
from seatunnel_core.api.text import concat

_SAMPLE_BYTES = 1 << 20
_MAX_NESTING = 32
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789.E", b"0" * 10 + b"e")


class JsonReader(FormatReader):
    def discover(self, files: Sequence[Path]) -> Sequence[Column]:
        rows: list[Any] = []
        budget = _SAMPLE_BYTES
        for file in files:
            with open_lines(file, self.options.encoding) as lines:
                block = lines.peek(_SAMPLE_BYTES)
                lines.check_encoding(block)
                rows += [row for row in map(_parse_line, block.splitlines()) if isinstance(row, dict)]
            if (budget := budget - max(len(block), 4096)) <= 0:
                break
        row_type = _guess(rows, depth=0)
        if not pa.types.is_struct(row_type):
            raise ConfigError(
                f"{files[0]} does not start with JSON objects, one on each line. Check the file."
            )
        columns = [Column(field.name, field.type) for field in row_type]
        log_columns(files[0], columns)
        return columns

    def read(
        self, file: Path, table: Table, position: Json, optional: frozenset[str]
    ) -> Iterator[tuple[Rows, Json]]:
        with open_lines(file, self.options.encoding) as lines:
            lines.resume(position)
            while block := lines.peek():
                yield self._parse(lines, block, table), lines.position_after(block)
                lines.consume(block)

    def _parse(self, lines: LineReader, block: bytes, table: Table) -> Rows:
        if arrays := self._parse_in_arrow(block, table):
            yield pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)
        else:
            yield from self._parse_in_python(lines, block, table)

    def _parse_in_arrow(self, block: bytes, table: Table) -> list[pa.Array] | None:
        """The fast path. None if a value needs coercing or is wrong, or there is a map."""
        if self._has_risky_number(block, table):
            return None
        try:
            schema = pa.schema([(column.name, _wire_type(column.type)) for column in table.columns])
            parsed = pyarrow.json.read_json(
                pa.BufferReader(block),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=schema, unexpected_field_behavior="ignore" if self.declared else "error"
                ),
            )
            parsed.validate(full=True)
            return [convert(parsed[column.name].combine_chunks(), column) for column in table.columns]
        except (pa.ArrowException, BadValueError, NotImplementedError):
            return None

    def _has_risky_number(self, block: bytes, table: Table) -> bool:
        """Arrow would round a long number into a guessed double or wrap it, and make a tiny one 0."""
        if not re.search("decimal|double|float", str(table.arrow_schema.types)):
            return False
        shape = block.translate(_DIGITS_TO_ZEROS)
        return b"0" * (40 if self.declared else 16) in shape or b"0e-000" in shape

    def _parse_in_python(self, lines: LineReader, block: bytes, table: Table) -> Rows:
        lines.check_encoding(block)
        texts = [(number, text) for number, text in enumerate(block.splitlines()) if text.strip()]
        row_type = pa.struct(table.arrow_schema)
        rows: list[Any] = [self._read_line(text, row_type) for _, text in texts]

        def attempt(start: int, stop: int) -> pa.RecordBatch:
            for index in range(start, stop):
                if isinstance(rows[index], str):
                    raise BadValueError(rows[index], index - start)
            arrays = [
                from_json_values([row.get(c.name) for row in rows[start:stop]], c) for c in table.columns
            ]
            return pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)

        def bad_row(index: int, error: BadValueError) -> BadRow:
            number, text = texts[index]
            return BadRow(table.id, lines.where(number), error.message, error.column, text.decode())

        return sift(len(rows), attempt, bad_row)

    def _read_line(self, line: bytes, row_type: pa.DataType) -> dict[str, Any] | str:
        if isinstance(row := _parse_line(line), str):
            return f"{row}. Put one on each line."
        problem = None if self.declared else _misfit(row, row_type, "")
        return f"{problem}. Declare the columns in `schema`." if problem else row


def _parse_line(line: bytes) -> dict[str, Any] | str:
    """The line's object, or what is wrong with it."""
    try:
        value = json.loads(line.decode(), parse_float=Decimal, object_pairs_hook=_unique_fields)
    except (ValueError, ArithmeticError, RecursionError) as error:
        reason = getattr(error, "msg", "a field is repeated, or a value is too large or too deep")
        return f"this is not one JSON object ({reason})"
    return value if isinstance(value, dict) else "this is not a JSON object"


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("repeated field")
    return fields


def _wire_type(data_type: pa.DataType) -> pa.DataType:
    """What Arrow's parser can read without loss, for `convert` to finish."""
    if pa.types.is_map(data_type) or pa.types.is_binary(data_type):
        raise NotImplementedError
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, _wire_type(field.type)) for field in data_type])
    if pa.types.is_list(data_type):
        return pa.list_(_wire_type(data_type.value_type))
    if pa.types.is_decimal(data_type):
        return pa.decimal256(76, data_type.scale)
    if pa.types.is_floating(data_type):
        return pa.float64()
    return pa.string() if pa.types.is_temporal(data_type) else data_type


def _guess(values: list[Any], depth: int) -> pa.DataType:
    """The type that holds all the values. A mixture is kept as text."""
    values = [value for value in values if value is not None]
    if values and depth < _MAX_NESTING:
        if all(isinstance(value, dict) for value in values) and any(values):
            names = dict.fromkeys(name for value in values for name in value)
            return pa.struct(
                [(name, _guess([value.get(name) for value in values], depth + 1)) for name in names]
            )
        if all(isinstance(value, list) for value in values):
            return pa.list_(_guess([item for value in values for item in value], depth + 1))
        for scalar in (pa.bool_(), pa.int64(), pa.float64()):
            if not any(_misfit(value, scalar, "") for value in values):
                return scalar
    return pa.string()


def _misfit(value: Any, guessed: pa.DataType, path: str) -> str | None:
    """Why a guessed type would drop or change part of a value, if it would."""
    if value is None or pa.types.is_string(guessed):
        return None
    if pa.types.is_struct(guessed) and isinstance(value, dict):
        for name, member in value.items():
            if guessed.get_field_index(name) < 0:
                return f"the field {path + name!r} is not in the first rows"
            if problem := _misfit(member, guessed.field(name).type, f"{path}{name}."):
                return problem
        return None
    if pa.types.is_list(guessed) and isinstance(value, list):
        return next(filter(None, (_misfit(item, guessed.value_type, path) for item in value)), None)
    if pa.types.is_floating(guessed):
        fits = type(value) in (int, Decimal) and Decimal(repr(float(Decimal(value)))) == value
        fits = (fits and not (type(value) is int and abs(value) > 2**53)) or type(value) is float
    elif pa.types.is_integer(guessed):
        fits = type(value) is int and -(2**63) <= value < 2**63
    else:
        fits = pa.types.is_boolean(guessed) and type(value) is bool
    return (
        None if fits else f"the first rows made {path[:-1]!r} a {type_name(guessed)}, which this value is not"
    )


class JsonWriter(FormatWriter):
    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        values = [render_json(column) for column in data.columns]
        for name, value in zip(self.table.names, values, strict=True):
            check_encodable(value, self.options.encoding, name)
        return pa.record_batch(
            {"line": concat(render_objects(self.table.names, values), self.options.row_delimiter)}
        )

    def open(self, stream: BinaryIO) -> OpenFile:
        return LineFile(stream, self.options.encoding)
