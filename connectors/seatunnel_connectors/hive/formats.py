"""The file formats as Hive reads and writes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatunnel_connectors.formats.files.base import (
    Extent,
    FormatReader,
    FormatWriter,
    Input,
    OpenFile,
    Rows,
    Steps,
)
from seatunnel_connectors.formats.files.columnar.base import ColumnarReader
from seatunnel_connectors.formats.files.columnar.calendars import refuse_julian
from seatunnel_connectors.formats.files.columnar.orc import OrcReader, OrcWriter
from seatunnel_connectors.formats.files.columnar.parquet import ParquetReader, ParquetWriter
from seatunnel_connectors.formats.files.columnar.scalars import change_every_scalar
from seatunnel_connectors.formats.files.lines import LineFile, check_encodable, line_cuts, open_lines
from seatunnel_connectors.formats.options import ReadOptions, WriteOptions
from seatunnel_connectors.hive.tables import Storage
from seatunnel_connectors.hive.text import HiveText
from seatunnel_connectors.hive.types import as_hive_sees
from seatunnel_core.api import BadRow, BadValueError, Batch, Column, Table, sift
from seatunnel_core.kit import Places
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.bad_rows import refuse_rows

_BY_POSITION = ("parquet.column.index.access", "orc.force.positional.evolution")


def encoding_of(storage: Storage) -> str:
    """The encoding of text files."""
    return storage.settings.get("serialization.encoding", "utf-8")


def create_reader(storage: Storage, names: list[str]) -> FormatReader:
    """A reader of these columns. Its `read` takes the table with all the columns that files can have."""
    options = ReadOptions.model_validate({"read_columns": names, "encoding": encoding_of(storage)})
    kinds: dict[str, type[_Reader]] = {"text": _TextReader, "parquet": _ParquetReader, "orc": _OrcReader}
    return kinds[storage.format](options, storage)


def create_writer(storage: Storage, options: WriteOptions, table: Table) -> FormatWriter:
    """A writer of rows that already have the table's types."""
    if storage.format == "text":
        return _TextWriter(options, table, storage)
    return (_ParquetWriter if storage.format == "parquet" else _OrcWriter)(options, table)


class _Reader(FormatReader):
    """A reader whose columns are the metastore's. A file may lack any of them."""

    def __init__(self, options: ReadOptions, storage: Storage) -> None:
        super().__init__(options, declared=True)
        self.storage = storage
        self.is_in_any_file = lambda name: True

    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        return ()


class _TextReader(_Reader):
    """Reads delimited text. Its fields go by position."""

    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        text = HiveText(self.storage.settings)
        with open_lines(file, self.options.encoding) as lines:
            lines.encoding_setting = "the table's `serialization.encoding`"
            lines.skip_lines(self._header_lines)
            lines.resume(extent)
            while block := lines.peek():
                plain = lines.utf8(block).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                rows = pc.split_pattern(pa.array([plain.removesuffix(b"\n")]), b"\n").values
                yield self._parse(text, rows, table, lines.mark()), lines.position_after(block)
                lines.consume(block)

    def _parse(self, text: HiveText, rows: pa.Array, table: Table, where: Callable[[int], str]) -> Rows:
        wanted = self.wanted(table)
        columns = {table.names.index(column.name): column for column in wanted.columns}
        stored = {index: column for index, column in columns.items() if index < self.storage.width}

        def attempt(start: int, stop: int) -> Batch:
            arrays = text.parse(rows[start:stop], stored)
            arrays += [pa.nulls(stop - start, column.type) for column in wanted.columns[len(stored) :]]
            data = pa.RecordBatch.from_arrays(arrays, schema=wanted.arrow_schema)
            return Batch(wanted, data).placed(Places(where, range(start, stop)))

        def bad_row(row: int, error: BadValueError) -> BadRow:
            return BadRow(table.id, where(row), error.message, error.column, rows[row].as_py().decode())

        return sift(len(rows), attempt, bad_row)

    @property
    def _header_lines(self) -> int:
        return int(self.storage.settings.get("skip.header.line.count", 0))

    def cuts(self, file: Input, table: Table, size: int, count: int) -> list[int]:
        with open_lines(file, self.options.encoding) as lines:
            lines.skip_lines(self._header_lines)
            return line_cuts(lines, size, count)


class _ColumnarReader(_Reader, ColumnarReader):
    """Matches columns by name or, where Hive does, by position."""

    def match_columns(
        self, file: Input, names: Sequence[str], table: Table, optional: frozenset[str]
    ) -> dict[str, str]:
        is_asked = any(self.storage.settings.get(key, "").lower() == "true" for key in _BY_POSITION)
        if is_asked or all(re.fullmatch(r"_col\d+", name) for name in names):  # as old Hive wrote ORC
            return dict(zip(table.names, names, strict=False))
        return super().match_columns(file, names, table, optional)

    def cast(self, array: pa.Array, column: Column) -> pa.Array:
        if pa.types.is_binary(array.type) and pa.types.is_string(column.type):
            array = array.view(pa.string())  # Impala does not mark its strings
            try:
                array.validate(full=True)
            except pa.ArrowInvalid:
                raise BadValueError(
                    "a value is not UTF-8. Make the column binary.", 0, column.name, fatal=True
                ) from None
        return super().cast(as_hive_sees(array), column)

    def _check_type(self, file: Input, table: Table, column: Column, own: pa.DataType) -> None:
        """The metastore's type holds, and a value that does not fit it is a bad row."""


class _ParquetReader(_ColumnarReader, ParquetReader):
    """Reads a table's Parquet files."""


class _OrcReader(_ColumnarReader, OrcReader):
    """Reads a table's ORC files."""


class _TextWriter(FormatWriter):
    """Writes delimited text."""

    def __init__(self, options: WriteOptions, table: Table, storage: Storage) -> None:
        super().__init__(options, table)
        self._text = HiveText(storage.settings)

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        lines = self._text.render(data)
        check_encodable(lines, self.options.encoding, ", ".join(self.table.names))
        return pa.record_batch({"line": lines})

    def open(self, stream: BinaryIO) -> OpenFile:
        return LineFile(stream, self.options.encoding)


def _check_times(data: pa.RecordBatch, check: Callable[[pa.Array], pa.Array]) -> None:
    for field in data.schema:
        if any(map(pa.types.is_temporal, scalars_of(field.type))):
            change_every_scalar(data[field.name], check, field.name)


def _refuse_old(array: pa.Array) -> pa.Array:
    return refuse_julian(
        array, "before 15 October 1582, Hive would read another day. Change it, or store the table as text."
    )


def _refuse_unreadable_in_orc(array: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(array.type):
        # Arrow writes such a fraction as a negative number, on which Java's reader fails.
        has_fraction = pc.not_equal(pc.subsecond(array), 0)
        refuse_rows(
            pc.and_(pc.less(array.view(pa.int64()), 0), has_fraction),
            "Hive could not read an ORC file with a fraction of a second before 1970. Round the timestamp, "
            "or store the table as Parquet.",
        )
    return _refuse_old(array)


class _OrcWriter(OrcWriter):
    """Writes ORC as Hive reads it."""

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        _check_times(data, _refuse_unreadable_in_orc)
        return super().encode(data)


class _ParquetWriter(ParquetWriter):
    """Writes Parquet as Hive 2 and 3 read it: they take no decimal that is stored as an integer."""

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        data = super().encode(data)
        _check_times(data, _refuse_old)
        return data

    def open(self, stream: BinaryIO) -> OpenFile:
        file: OpenFile = pq.ParquetWriter(
            stream,
            self.table.arrow_schema,
            compression=self.options.compress_codec,
            use_deprecated_int96_timestamps=self.options.parquet_avro_write_timestamp_as_int96,
            store_schema=False,
        )
        return file
