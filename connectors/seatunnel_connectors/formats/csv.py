"""CSV as RFC 4180 has it. An empty field is NULL, and a quoted empty field is empty text."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.base import (
    NO_HEADER_MARK,
    FormatReader,
    FormatWriter,
    OpenFile,
    Rows,
    WriteOptions,
)
from seatunnel_connectors.formats.csv_blocks import CsvBlock, read_blocks
from seatunnel_connectors.formats.inference import (
    SAMPLE_BYTES,
    TypeGuess,
    convert_guessed,
    is_typed,
    log,
    log_columns,
)
from seatunnel_connectors.formats.lines import LineFile, LineReader, check_encodable, open_lines
from seatunnel_core.api import BadRow, Column, ConfigError, Json, Table, convert, sift, type_name
from seatunnel_core.api.text import concat, holds_any


class CsvReader(FormatReader):
    @property
    def _has_header(self) -> bool:
        chosen = self.options.csv_use_header_line
        return not self.declared if chosen is None else chosen

    def discover(self, files: Sequence[Path]) -> Sequence[Column]:
        if not self._has_header:
            raise ConfigError("files with no header need a `schema`. Add one.", option="csv_use_header_line")
        unsure = self.options.csv_use_header_line is None
        if self.options.skip_header_row_number and unsure:
            message = "if the header follows the skipped lines, set csv_use_header_line = true."
            raise ConfigError(f"{message} If there is none, add a `schema`.", option="skip_header_row_number")
        guesses: dict[str, TypeGuess] = {}
        sampled = 0
        for file in files:
            with open_lines(file, self.options.encoding) as lines:
                names = self._start(lines)
                guesses = guesses or {name: TypeGuess() for name in names}
                for block in read_blocks(lines, self.options.field_delimiter, len(names)):
                    for name, text in zip(names, block.texts, strict=True):
                        if not sampled and unsure and text.index(name).as_py() >= 0:
                            raise _looks_like_data(file)
                        guesses.get(name, TypeGuess()).see(text)
                    # A small file costs as much as a few pages of a large one.
                    if (sampled := sampled + max(len(block.data), 1 << 16)) >= SAMPLE_BYTES:
                        break
            if sampled >= SAMPLE_BYTES:
                break
        columns = [Column(name, guess.type) for name, guess in guesses.items()]
        log_columns(files[0], columns)
        return columns

    def read(
        self, file: Path, table: Table, position: Json, optional: frozenset[str]
    ) -> Iterator[tuple[Rows, Json]]:
        _refuse_nested(table)
        with open_lines(file, self.options.encoding) as lines:
            names = self._start(lines)
            if not self._has_header:
                names = table.names
                first = self._fields(lines.peek(4096).partition(b"\n")[0].lower())
                if position is None and sorted(first) == sorted(name.lower() for name in names):
                    log.warning(
                        "%s looks like a header. To skip it, set csv_use_header_line = true", lines.where()
                    )
            elif names:
                self.match_columns(file, names, table, optional)
            lines.resume(position)
            for block in read_blocks(lines, self.options.field_delimiter, len(names)):
                yield self._convert(lines, block, names, table), lines.position_after(block.data)

    def _convert(self, lines: LineReader, block: CsvBlock, names: list[str], table: Table) -> Rows:
        parse = convert if self.declared else convert_guessed
        by_name, count = dict(zip(names, block.texts, strict=True)), len(block.texts[0])
        absent = pa.nulls(count, pa.string())

        def attempt(start: int, stop: int) -> pa.RecordBatch:
            arrays = [parse(by_name.get(column.name, absent)[start:stop], column) for column in table.columns]
            return pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)

        def bad_row(place: int, reason: str, column: str | None = None) -> BadRow:
            line, text = block.rows[place]
            return BadRow(table.id, lines.where(line), reason, column, text)

        for place, fields in block.ragged.items():
            problem = f"the row has {fields} fields, not {len(names)}."
            yield bad_row(place, f"{problem} Correct it, or check field_delimiter and `schema`.")
        yield from sift(
            count, attempt, lambda row, error: bad_row(block.places[row], error.message, error.column)
        )

    def _start(self, lines: LineReader) -> list[str]:
        """Move to the first row, and return the header's names if there is a header."""
        for _ in range(self.options.skip_header_row_number):
            if not lines.read_line():
                break
        if not self._has_header:
            return []
        try:
            records = csv.reader(
                iter(lines.read_line, ""), delimiter=self.options.field_delimiter, strict=True
            )
            names = [name.strip() for name in next(filter(None, records), [])]
        except csv.Error:
            raise lines.error("the header has a misplaced quote. Correct it.", -1) from None
        chosen = self.options.model_fields_set
        if len(names) == 1 and "field_delimiter" not in chosen and (other := re.search(r"[;\t|]", names[0])):
            raise lines.error(f"the fields seem to be separated by {other[0]!r}. Set field_delimiter.", -1)
        suspect = NO_HEADER_MARK in lines.path.name or any(not name or is_typed(name) for name in names)
        if suspect and "csv_use_header_line" not in chosen:
            raise _looks_like_data(lines.path)
        if len(set(names)) < len(names):
            raise lines.error("the header names a column twice. Rename one, or give a `schema`.", -1)
        return names

    def _fields(self, line: bytes) -> list[str]:
        return [
            field.strip('" \r') for field in line.decode(errors="replace").split(self.options.field_delimiter)
        ]


def _looks_like_data(file: Path) -> ConfigError:
    return ConfigError(
        f"the first line of {file} looks like data, not like column names. If the files have no header, "
        "declare their columns in `schema`. If it is a header, set csv_use_header_line = true."
    )


def _refuse_nested(table: Table) -> None:
    for column in table.columns:
        if pa.types.is_nested(column.type):
            raise ConfigError(
                f"CSV cannot hold column {column.name!r} of table {table.id}: {type_name(column.type)}. "
                "Use json or parquet, or leave the column out.",
                option="file_format_type",
            )


class CsvWriter(FormatWriter):
    def __init__(self, options: WriteOptions, table: Table) -> None:
        super().__init__(options, table)
        _refuse_nested(table)

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        fields = []
        for name, array in zip(self.table.names, data.columns, strict=True):
            text = convert(array, Column(name, pa.string()))
            check_encodable(text, self.options.encoding, name)
            fields.append(self._quote(text).fill_null(""))
        lines = pc.binary_join_element_wise(*fields, self.options.field_delimiter)
        return pa.record_batch({"line": concat(lines, self.options.row_delimiter)})

    def open(self, stream: BinaryIO) -> OpenFile:
        names = self._quote(pa.array(self.table.names)).to_pylist()
        header = self.options.field_delimiter.join(names) + self.options.row_delimiter
        return LineFile(stream, self.options.encoding, header if self.options.enable_header_write else "")

    def _quote(self, text: pa.StringArray) -> pa.StringArray:
        delimiter = self.options.field_delimiter
        needed = pc.equal(text, "")
        # 0xEF starts a byte-order mark, which a reader would drop from the start of a file.
        if holds_any(text, b'"\r\n\xef' + delimiter.encode()):
            needed = pc.match_substring_regex(text, rf'^$|^\x{{FEFF}}|["\r\n\x{ord(delimiter):02x}]')
        if not needed.true_count:
            return text
        return pc.if_else(needed, concat('"', pc.replace_substring(text, '"', '""'), '"'), text)
