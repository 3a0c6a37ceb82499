"""Parquet. Columns keep their names and their precision."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from seatunnel_connectors.formats.files.base import Extent, FormatWriter, Input, OpenFile
from seatunnel_connectors.formats.files.columnar.base import BATCH_BYTES, ColumnarReader, Decoder, map_scalars
from seatunnel_connectors.formats.files.columnar.parquet_sizes import RowSizes
from seatunnel_connectors.formats.files.columnar.parquet_times import ExactFile, check_fits_int96
from seatunnel_connectors.formats.files.columnar.parquet_types import (
    READ_AS_TEXT,
    UUID,
    decode_special,
    encode_uuids,
    geometry_columns,
    special_types,
)
from seatunnel_connectors.formats.options import WriteOptions
from seatunnel_core.api import BadValueError, Column, ConfigError, Table

_INT96_OPTION = "parquet_avro_write_fixed_as_int96"
_JULIAN_1970, _DAY_NANOSECONDS = 2_440_588, 86_400 * 10**9


@dataclass(frozen=True)
class _Handle:
    """An open Parquet file, and its columns that need decoding."""

    file: pq.ParquetFile
    exact: ExactFile
    stream: BinaryIO
    special_types: dict[str, list[str]]


class ParquetReader(ColumnarReader):
    """Reads Parquet files with Arrow. They can be divided between row groups."""

    title = "Parquet"

    def load(self, stream: BinaryIO) -> tuple[Any, pa.Schema]:
        exact = ExactFile(stream)
        file = exact.file
        special = special_types(file)
        fields = [
            f.with_type(_as_decoded(f.type, special[f.name])) if f.name in special else f
            for f in file.schema_arrow
        ]
        return _Handle(file, exact, stream, special), pa.schema(fields)

    def column(self, handle: _Handle, field: pa.Field) -> Column:
        is_uuid = field.type == pa.string() and handle.special_types.get(field.name) == ["UUID"]
        return replace(super().column(handle, field), native_type=UUID if is_uuid else None)

    def empty_columns(self, handle: _Handle) -> Collection[str]:
        metadata = handle.file.metadata
        paths = dict(enumerate(column.path for column in handle.file.schema))
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            counts = ((number, group.column(number).statistics) for number in paths)
            paths = {n: paths[n] for n, known in counts if known and known.null_count == group.num_rows}
            if not paths:
                break
        return set(paths.values()).intersection(handle.file.schema_arrow.names)

    def decoder(self, handle: _Handle, table: Table) -> Decoder:
        undeclared_geometries = set() if self.declared else geometry_columns(handle.file) & {*table.names}
        for name in sorted(undeclared_geometries):
            self.warn(
                f"the column {name!r} of table {table.id} holds geometries. They go on as plain values, "
                "without their type and coordinate system. Declare the column in `schema` to accept that"
            )

        def decode(rows: pa.RecordBatch, name: str, column: Column) -> pa.Array:
            array = handle.exact.column(rows, name, may_be_text=pa.types.is_string(column.type))
            is_raw = name not in handle.special_types or pa.types.is_binary(column.type)
            return array if is_raw else decode_special(array, handle.special_types[name])

        return decode

    def usual_type(self, scalar: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(scalar) and scalar.unit == "ms":
            return pa.timestamp("us", scalar.tz)
        return super().usual_type(scalar)

    def batches(
        self, handle: _Handle, names: list[str], extent: Extent
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        file, sizes = handle.file, RowSizes(handle.file, handle.stream, names)
        for number, (row, end) in enumerate(itertools.pairwise(_group_starts(file))):
            if end > (extent.start or 0) and (extent.stop is None or row < extent.stop):
                size, most = sizes.batch_rows(number)
                for data in handle.exact.batches(size, number, names):
                    yield row, data
                    row += data.num_rows
                    if size < most:  # only reading tells how large these rows are
                        fitting = len(data) * BATCH_BYTES // (1 + data.get_total_buffer_size())
                        size = max(1, min(most - 1, 4 * size, fitting))
                        file.reader.set_batch_size(size)

    def cuts(self, file: Input, table: Table, size: int, count: int) -> list[int]:
        with self.open(file) as (handle, _):
            starts = _group_starts(handle.file)
        return sorted({starts[(len(starts) - 1) * n // count] for n in range(count)} - {0, starts[-1]})


def _as_decoded(kind: pa.DataType, special: list[str]) -> pa.DataType:
    kinds = iter(special)
    return map_scalars(kind, lambda scalar: pa.string() if next(kinds, "") in READ_AS_TEXT else scalar)


def _group_starts(file: pq.ParquetFile) -> list[int]:
    return [0, *itertools.accumulate(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))]


class ParquetWriter(FormatWriter):
    """Writes Parquet files with Arrow."""

    def __init__(self, options: WriteOptions, table: Table) -> None:
        super().__init__(options, table)
        for name in options.parquet_avro_write_fixed_as_int96:
            if table.column(name, _INT96_OPTION).type not in (pa.binary(), pa.binary(12)):
                raise ConfigError(f"the column {name!r} is not bytes. Leave it out.", option=_INT96_OPTION)
        self._int96 = options.parquet_avro_write_timestamp_as_int96 or bool(
            options.parquet_avro_write_fixed_as_int96
        )
        # Older versions of Arrow have no such type, and leave them text.
        self._uuids = [c.name for c in table.columns if c.native_type == UUID and hasattr(pa, "uuid")]

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        if self._int96:
            for name in self.table.names:
                check_fits_int96(data[name], name)
        for name in self._uuids:
            data = data.set_column(data.schema.get_field_index(name), name, encode_uuids(data[name], name))
        for name in self.options.parquet_avro_write_fixed_as_int96:
            data = data.set_column(data.schema.get_field_index(name), name, _from_int96(data[name], name))
        return data

    def open(self, stream: BinaryIO) -> OpenFile:
        return _ParquetFile(stream, self.options.compress_codec, int96=self._int96)


def _from_int96(array: pa.Array, name: str) -> pa.Array:
    """The timestamps that Arrow writes as these very bytes. It has no other way to write INT96."""
    moments: list[int | None] = []
    for index, value in enumerate(array.to_pylist()):
        time, day = struct.unpack("<QI", value) if value and len(value) == 12 else (0, 0)
        moment = (day - _JULIAN_1970) * _DAY_NANOSECONDS + time
        if value is not None and (time >= _DAY_NANOSECONDS or abs(moment) >= 2**63):
            raise BadValueError(
                "the value is not the 12 bytes of an INT96 timestamp. Correct it.", index, name
            )
        moments.append(None if value is None else moment)
    return pa.array(moments, pa.timestamp("ns"))


class _ParquetFile:
    """A Parquet file that is being written. Its first rows decide which columns get a dictionary."""

    def __init__(self, stream: BinaryIO, codec: str, *, int96: bool) -> None:
        self._stream = stream
        self._codec = codec
        self._int96 = int96
        self._writer: pq.ParquetWriter | None = None

    def write(self, encoded: pa.Table) -> None:
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._stream,
                encoded.schema,
                compression=self._codec,
                use_dictionary=repeating_columns(encoded),
                store_decimal_as_integer=True,
                write_page_checksum=True,
                use_deprecated_int96_timestamps=self._int96,
            )
        self._writer.write_table(encoded)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def repeating_columns(rows: pa.Table) -> list[str]:
    """The columns for which a dictionary will pay. Trying one on every column costs a fifth of the time."""
    return [name for name in rows.column_names if _repeats(rows[name])]


def _repeats(column: pa.ChunkedArray) -> bool:
    sample = column[:8192]
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return False
    return len(sample.unique()) * 2 <= len(sample)
