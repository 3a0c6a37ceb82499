"""JSON objects, matched to columns by name. They are written one on each line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa

from seatunnel_connectors.formats.files.base import (
    Extent,
    FormatReader,
    FormatWriter,
    Input,
    OpenFile,
    Rows,
    Steps,
)
from seatunnel_connectors.formats.files.json_documents import is_documents, read_documents
from seatunnel_connectors.formats.files.lines import (
    LineFile,
    LineReader,
    check_encodable,
    line_cuts,
    open_lines,
)
from seatunnel_connectors.formats.inference.spellings import Spellings
from seatunnel_connectors.formats.inference.types import log_columns
from seatunnel_connectors.formats.json_parsing import parse_objects, parse_value
from seatunnel_connectors.formats.options import pattern_for
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    Column,
    ConfigError,
    Table,
    convert,
    from_json_values,
    sift,
    type_name,
)
from seatunnel_core.kit import Places
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.json_text import render_json, render_objects
from seatunnel_core.kit.text import concat

_SAMPLE_BYTES = 1 << 20
_MAX_NESTING = 32
# Every row has a cell for every field, so fields that few rows have cost far more than their text.
_MANY_FIELDS = 1000
_MOST_CELLS_FOR_A_BYTE = 20
_MOST_CELLS_FOR_A_MEMBER = 100
_BATCH_CELLS = 8_000_000
_FEW_FIELDS = 24
_NOT_OBJECT = "this is not a JSON object"


class JsonReader(FormatReader):
    """Reads JSON objects: one on each line, indented, or in arrays."""

    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        rows: list[Any] = []
        budget = _SAMPLE_BYTES
        size = 0
        first = None
        for file in files:
            with open_lines(file, self.options.encoding) as lines:
                if is_documents(lines):
                    texts = [
                        text for values, _ in islice(read_documents(lines, None), 1) for _, text in values
                    ]
                else:
                    texts = [
                        text for text in lines.utf8(lines.peek(_SAMPLE_BYTES)).splitlines() if text.strip()
                    ]
            if not texts:
                continue
            first = first or file
            rows += [row for row in map(_parse_line, texts) if isinstance(row, dict)]
            size += sum(map(len, texts))
            budget -= max(sum(map(len, texts)), 4096)
            if budget <= 0:
                break
        row_type = _guess(rows, depth=0)
        if first is None:
            return []
        if not pa.types.is_struct(row_type):
            raise ConfigError(f"{first} does not start with JSON objects, in lines or in an array. Check it.")
        width = len(scalars_of(row_type))
        if width > _MANY_FIELDS and width * len(rows) > _MOST_CELLS_FOR_A_BYTE * size:
            raise ConfigError(
                f"the first rows of {first} have {width:,} different fields, and each row only a few. "
                f"The limit for such a file is {_MANY_FIELDS:,}. Declare the columns in `schema`, or read "
                "the lines as text."
            )
        columns = [Column(field.name, field.type) for field in row_type]
        log_columns(first, columns)
        return columns

    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        with open_lines(file, self.options.encoding) as lines:
            width = len(scalars_of(pa.struct(table.arrow_schema)))
            if is_documents(lines):
                for values, position in read_documents(lines, extent.start):
                    numbers, texts = zip(*values, strict=True)
                    yield self._parse_in_parts(lines, b"\n".join(texts), table, numbers, width), position
                return
            lines.resume(extent)
            while block := lines.peek():
                yield self._parse_in_parts(lines, block, table, None, width), lines.position_after(block)
                lines.consume(block)

    def cuts(self, file: Input, table: Table, size: int, count: int) -> list[int]:
        with open_lines(file, self.options.encoding) as lines:
            return [] if is_documents(lines) else line_cuts(lines, size, count)

    def _parse_in_parts(
        self, lines: LineReader, block: bytes, table: Table, numbers: Sequence[int] | None, width: int
    ) -> Rows:
        """Short rows of a wide table take far more room than their text. `width` counts its scalars."""
        cells = width * block.count(b"{") if width > _FEW_FIELDS else 0
        if cells <= _BATCH_CELLS:
            return self._parse(lines, block, table, numbers)
        texts = block.splitlines(keepends=True)
        line_numbers = numbers or range(len(texts))
        step = max(1, len(texts) * _BATCH_CELLS // cells)
        return chain.from_iterable(
            self._parse(lines, b"".join(texts[n : n + step]), table, line_numbers[n : n + step])
            for n in range(0, len(texts), step)
        )

    def _parse(self, lines: LineReader, block: bytes, table: Table, numbers: Sequence[int] | None) -> Rows:
        """`numbers` are the lines in the file of those in the block, if they are not the same."""
        # Dates in the job's own spelling are read as text first.
        dated = [c for c in table.columns if pattern_for(self.options, c.type)]
        wire = replace(
            table, columns=tuple(replace(c, type=pa.string()) if c in dated else c for c in table.columns)
        )

        mark = lines.mark()

        def where(line: int) -> str:
            return mark(numbers[line] if numbers else line)

        def finish(data: pa.RecordBatch, places: Places) -> Batch:
            spellings = Spellings(self, lines.file, lambda: iter(()))
            for column in dated:
                text = spellings.respell(data[column.name], column.name, column.type, whole=False)
                data = data.set_column(table.names.index(column.name), column.name, convert(text, column))
            return Batch(table, data).placed(places)

        with suppress(BadValueError):
            if (data := parse_objects(block, wire, declared=self.declared)) is not None:
                return iter([finish(data, _places_in(block, len(data), where))])
        texts = [(n, text) for n, text in enumerate(lines.utf8(block).splitlines()) if text.strip()]
        row_type = pa.struct(table.arrow_schema)
        rows: list[Any] = [self._read_line(text, table, row_type) for _, text in texts]

        def attempt(start: int, stop: int) -> Batch:
            for index in range(start, stop):
                if isinstance(rows[index], str):
                    raise BadValueError(rows[index], index - start)
            arrays = [
                from_json_values([row.get(c.name) for row in rows[start:stop]], c) for c in wire.columns
            ]
            places = Places(lambda index: where(texts[index][0]), range(start, stop))
            return finish(pa.RecordBatch.from_arrays(arrays, schema=wire.arrow_schema), places)

        def bad_row(index: int, error: BadValueError) -> BadRow:
            number, text = texts[index]
            return BadRow(table.id, where(number), error.message, error.column, text.decode())

        return sift(len(rows), attempt, bad_row)

    def _read_line(self, line: bytes, table: Table, row_type: pa.DataType) -> dict[str, Any] | str:
        row = _parse_line(line)
        if isinstance(row, list) and self.declared and len(row) == len(table.names):
            return dict(zip(table.names, row, strict=True))
        if not isinstance(row, dict):
            return f"{row if isinstance(row, str) else _NOT_OBJECT}. Each row must be one."
        problem = None if self.declared else _misfit(row, row_type, "")
        return f"{problem}. Declare the columns in `schema`." if problem else row


def _places_in(block: bytes, count: int, where: Callable[[int], str]) -> Places:
    """The places of the `count` objects that Arrow has found in a block, which need not each have a line."""

    @cache
    def own_lines() -> list[int] | None:
        filled = {n: text for n, line in enumerate(block.splitlines()) if (text := line.strip())}
        # No object goes on from a line that ends with `}` to one that starts with `{`.
        are_whole = all(text.startswith(b"{") and text.endswith(b"}") for text in filled.values())
        return list(filled) if are_whole and len(filled) == count else None

    def describe(row: int) -> str:
        numbers = own_lines()
        return where(numbers[row]) if numbers else f"object {row + 1} counted from {where(0)}"

    return Places(describe, range(count))


def _parse_line(line: bytes) -> dict[str, Any] | list[Any] | str:
    """The line's object or array, or what is wrong with it."""
    try:
        value = parse_value(line.decode())
    except ValueError as error:
        return f"this is not one JSON object ({error})"
    return value if isinstance(value, dict | list) else _NOT_OBJECT


def _guess(values: list[Any], depth: int) -> pa.DataType:
    """The type that holds all the values. A mixture is kept as text, and so are objects keyed by ids."""
    values = [value for value in values if value is not None]
    if values and depth < _MAX_NESTING:
        if all(isinstance(value, dict) for value in values) and any(values):
            members = defaultdict(list)
            for name, member in chain.from_iterable(map(dict.items, values)):
                members[name].append(member)
            is_sparse = len(members) * len(values) > _MOST_CELLS_FOR_A_MEMBER * sum(map(len, values))
            if depth and is_sparse and len(members) > _MANY_FIELDS:
                return pa.string()
            return pa.struct([(name, _guess(own, depth + 1)) for name, own in members.items()])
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
    """Writes one JSON object on each line."""

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        values = [render_json(column) for column in data.columns]
        for name, value in zip(self.table.names, values, strict=True):
            check_encodable(value, self.options.encoding, name)
        return pa.record_batch(
            {"line": concat(render_objects(self.table.names, values), self.options.row_delimiter)}
        )

    def open(self, stream: BinaryIO) -> OpenFile:
        return LineFile(stream, self.options.encoding)
