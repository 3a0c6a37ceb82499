"""JSON lines: one object on each line, matched to columns by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from seatunnel_connectors.formats.base import FormatReader, FormatWriter, OpenFile, Rows
from seatunnel_connectors.formats.inference import log_columns
from seatunnel_connectors.formats.json_parsing import parse_objects, parse_value
from seatunnel_connectors.formats.lines import LineFile, LineReader, check_encodable, open_lines
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Column,
    ConfigError,
    Json,
    Table,
    from_json_values,
    sift,
    type_name,
)
from seatunnel_core.api.json_text import render_json, render_objects
from seatunnel_core.api.text import concat

_SAMPLE_BYTES = 1 << 20
_MAX_NESTING = 32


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
        if (data := parse_objects(block, table, declared=self.declared)) is not None:
            yield data
        else:
            yield from self._parse_in_python(lines, block, table)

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
        value = parse_value(line.decode())
    except ValueError as error:
        return f"this is not one JSON object ({error})"
    return value if isinstance(value, dict) else "this is not a JSON object"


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
