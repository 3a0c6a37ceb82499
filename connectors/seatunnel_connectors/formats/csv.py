"""CSV as RFC 4180 has it. An empty field is NULL, and a quoted empty field is empty text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seatunnel_connectors.formats.base import (
    NO_HEADER_MARK,
    FormatReader,
    FormatWriter,
    OpenFile,
    WriteOptions,
)
from seatunnel_connectors.formats.inference import (
    SAMPLE_BYTES,
    TypeGuess,
    convert_guessed,
    is_typed,
    log,
    log_columns,
)
from seatunnel_connectors.formats.lines import BLOCK_BYTES, LineFile, LineReader, check_encodable, open_lines
from seatunnel_core.api import BadValueError, Column, ConfigError, Json, Table, convert, type_name
from seatunnel_core.api.text import concat, holds_any

# A row added after each block. If it does not come out as a row, the block ended inside quotes.
_END = "end-of-block-7c1f9a52"
_QUOTED = re.compile(r'"(?:[^"]|"")*+"?')


class CsvReader(FormatReader):
    @property
    def _has_header(self) -> bool:
        chosen = self.options.csv_use_header_line
        return not self.declared if chosen is None else chosen

    def discover(self, files: Sequence[Path]) -> Sequence[Column]:
        if not self._has_header:
            raise ConfigError("files with no header need a `schema`. Add one.", option="csv_use_header_line")
        if self.options.skip_header_row_number and self.options.csv_use_header_line is None:
            message = "if the header follows the skipped lines, set csv_use_header_line = true."
            raise ConfigError(f"{message} If there is none, add a `schema`.", option="skip_header_row_number")
        guesses: dict[str, TypeGuess] = {}
        sampled = 0
        for file in files:
            with open_lines(file, self.options.encoding) as lines:
                names = self._start(lines)
                guesses = guesses or {name: TypeGuess() for name in names}
                for block, texts in self._blocks(lines, len(names)):
                    for name, text in zip(names, texts, strict=True):
                        if (
                            not sampled
                            and self.options.csv_use_header_line is None
                            and text.index(name).as_py() >= 0
                        ):
                            raise _looks_like_data(file)
                        guesses.get(name, TypeGuess()).see(text)
                    # A small file costs as much as a few pages of a large one.
                    if (sampled := sampled + max(len(block), 1 << 16)) >= SAMPLE_BYTES:
                        break
            if sampled >= SAMPLE_BYTES:
                break
        columns = [Column(name, guess.type) for name, guess in guesses.items()]
        log_columns(files[0], columns)
        return columns

    def read(
        self, file: Path, table: Table, position: Json, optional: frozenset[str]
    ) -> Iterator[tuple[pa.RecordBatch, Json]]:
        _refuse_nested(table)
        parse = convert if self.declared else convert_guessed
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
            for block, texts in self._blocks(lines, len(names)):
                by_name = dict(zip(names, texts, strict=True))
                absent = pa.nulls(len(texts[0]), pa.string())
                try:
                    arrays = [parse(by_name.get(column.name, absent), column) for column in table.columns]
                except BadValueError as error:
                    line = _row_lines(block, self.options.field_delimiter, len(names))[error.index]
                    raise error.at(table.id, lines.where(line)) from None
                yield (
                    pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema),
                    lines.position_after(block),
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

    def _blocks(self, lines: LineReader, width: int) -> Iterator[tuple[bytes, list[pa.StringArray]]]:
        """Blocks of whole rows with their columns as text. `lines` moves past each after it is yielded."""
        size, breaks_in_quotes = BLOCK_BYTES, False
        while block := lines.peek(size):
            last = lines.is_last(block)
            block = _cut_outside_quotes(block) if breaks_in_quotes and not last else block
            if (texts := self._parse(lines, block, width)) is not None:
                yield block, texts
                lines.consume(block)
                size = BLOCK_BYTES
            elif last:
                line = _row_lines(block, self.options.field_delimiter, width)[-1]
                raise lines.error("a quote is never closed. Correct the row.", line)
            else:
                size, breaks_in_quotes = size * 2 if breaks_in_quotes else size, True

    def _parse(self, lines: LineReader, block: bytes, width: int) -> list[pa.StringArray] | None:
        """None if the block ends inside quotes."""
        delimiter = self.options.field_delimiter
        names = [str(n) for n in range(width)]
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "error"

        ending = ("" if block.endswith((b"\n", b"\r")) else "\n") + _END + delimiter * (width - 1) + "\n"
        data = block + ending.encode()
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=width > 1,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            lines.check_encoding(block)
            if not ragged:
                raise
            if _END in ragged[0].text:
                return None
            line = _row_lines(block, delimiter, width)[ragged[0].number - 1]
            problem = f"the row has {ragged[0].actual_columns} fields, not {width}."
            raise lines.error(f"{problem} Correct it, or check field_delimiter and `schema`.", line) from None
        if parsed.column(0)[-1].as_py() != _END:
            return None
        _refuse_text_after_quotes(lines, block, delimiter)
        return [
            column.chunk(0)[:-1] if column.num_chunks == 1 else column.combine_chunks()[:-1]
            for column in parsed.columns
        ]


def _refuse_text_after_quotes(lines: LineReader, block: bytes, delimiter: str) -> None:
    """Arrow lets it pass. But `"5 inch` would then swallow every row up to the next quote in the file."""
    if (first := block.find(b'"')) < 0:
        return
    ends = rf"\x{ord(delimiter):02x}\r\n"
    field = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    start = block.rfind(b"\n", 0, first) + 1
    bounds = pa.array([start, len(block)], pa.int32()).buffers()[1]
    quoted = pa.Array.from_buffers(pa.binary(), 1, [None, bounds, pa.py_buffer(block)])
    if not pc.match_substring_regex(quoted, rf"\A(?:{field}[{ends}])*{field}\z")[0].as_py():
        sound = re.match(rf"(?:{field}[{ends}])*+".encode(), block)
        line = block.count(b"\n", 0, sound.end() if sound else 0)
        raise lines.error('text follows a closing quote. Write a quote inside a field as "".', line)


def _cut_outside_quotes(block: bytes) -> bytes:
    """The block up to the last line that ends after an even number of quotes. Only a likely row end."""
    cut, odd = len(block), block.count(b'"') % 2
    for _ in range(1000):
        if not odd:
            return block[:cut]
        if not (previous := block.rfind(b"\n", 0, cut - 1) + 1):
            break
        cut, odd = previous, (odd + block.count(b'"', previous, cut)) % 2
    return block


def _row_lines(block: bytes, delimiter: str, width: int) -> list[int]:
    """For each row of a block, how many lines come before it. Slow: only for errors."""
    separator = re.escape(delimiter)
    field = rf"(?:{_QUOTED.pattern})?[^{separator}\r\n]*"
    starts, line = [], 0
    for row in re.finditer(rf"(?=[\s\S]){field}(?:{separator}{field})*(?:\r\n?|\n|\Z)", block.decode()):
        if width == 1 or row[0].strip("\r\n"):
            starts.append(line)
        line += len(io.StringIO(row[0], newline="").readlines())
    return starts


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
