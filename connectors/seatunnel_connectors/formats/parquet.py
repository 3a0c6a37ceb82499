"""Parquet. Columns are matched by name, and keep their names and their precision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from seatunnel_connectors.formats.base import FormatReader, FormatWriter, OpenFile, Rows, WriteOptions
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Column,
    ConfigError,
    DataError,
    Json,
    Table,
    convert,
    sift,
    type_name,
)
from seatunnel_core.api.bad_rows import row_text

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 65_536


class ParquetReader(FormatReader):
    def discover(self, files: Sequence[Path]) -> Sequence[Column]:
        with _open(files[0]) as parquet:
            return [Column(field.name, _plain(field.type), field.nullable) for field in parquet.schema_arrow]

    def read(
        self, file: Path, table: Table, position: Json, optional: frozenset[str]
    ) -> Iterator[tuple[Rows, Json]]:
        with _open(file) as parquet:
            names = parquet.schema_arrow.names
            self.match_columns(file, names, table, optional)
            for field in () if self.declared else parquet.schema_arrow:
                first, own = table.column(field.name).type, _plain(field.type)
                if pa.types.is_string(first) != pa.types.is_string(own) and not pa.types.is_null(own):
                    problem = f"is {type_name(own)} in {file}, but {type_name(first)} in the first file"
                    raise ConfigError(f"the column {field.name!r} {problem}. Declare a `schema`.")
            for first_row, data in _batches(parquet, [n for n in table.names if n in names], position or 0):
                yield _convert(file, first_row, data, table), first_row + data.num_rows


def _convert(file: Path, first_row: int, data: pa.RecordBatch, table: Table) -> Rows:
    def attempt(start: int, stop: int) -> pa.RecordBatch:
        part, absent = data[start:stop], pa.nulls(stop - start)
        arrays = [convert(part[c.name] if c.name in data.schema.names else absent, c) for c in table.columns]
        return pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)

    def bad_row(row: int, error: BadValueError) -> BadRow:
        return BadRow(
            table.id, f"{file} row {first_row + row + 1}", error.message, error.column, row_text(data, row)
        )

    return sift(data.num_rows, attempt, bad_row)


@contextmanager
def _open(file: Path) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(str(file)) as stream:
        try:
            # Nanoseconds, the default for INT96, would wrap dates beyond the year 2262 around.
            yield pq.ParquetFile(
                stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{file} is not a whole Parquet file ({error}). Remove or replace it.") from None


def _batches(parquet: pq.ParquetFile, names: list[str], start: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The rows from `start` on, each batch with the number of its first row."""
    row = 0
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        if row + group.num_rows <= start:
            row += group.num_rows
            continue
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)))
        for data in parquet.iter_batches(size, row_groups=[number], columns=names, use_threads=False):
            if row + data.num_rows > start:
                yield max(row, start), data.slice(max(0, start - row))
            row += data.num_rows


def _plain(data_type: pa.DataType) -> pa.DataType:
    """The usual one of Arrow's several layouts for the same values."""
    if pa.types.is_dictionary(data_type):
        return _plain(data_type.value_type)
    if pa.types.is_large_string(data_type) or pa.types.is_string_view(data_type):
        return pa.string()
    if pa.types.is_large_binary(data_type) or pa.types.is_binary_view(data_type):
        return pa.binary()
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, _plain(field.type)) for field in data_type])
    if pa.types.is_map(data_type):
        return pa.map_(_plain(data_type.key_type), _plain(data_type.item_type))
    return pa.list_(_plain(data_type.value_type)) if pa.types.is_nested(data_type) else data_type


class ParquetWriter(FormatWriter):
    def open(self, stream: BinaryIO) -> OpenFile:
        return _ParquetFile(stream, self.options)


class _ParquetFile:
    def __init__(self, stream: BinaryIO, options: WriteOptions) -> None:
        self._stream = stream
        self._codec = options.compress_codec
        self._writer: pq.ParquetWriter | None = None

    def write(self, encoded: pa.Table) -> None:
        if self._writer is None:
            repetitive = [name for name in encoded.column_names if _repeats(encoded[name])]
            self._writer = pq.ParquetWriter(
                self._stream,
                encoded.schema,
                compression=self._codec,
                use_dictionary=repetitive,
                store_decimal_as_integer=True,
            )
        self._writer.write_table(encoded)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary will pay. Trying one on every column costs a fifth of the time."""
    sample = column[:8192]
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return False
    return len(sample.unique()) * 2 <= len(sample)
