"""ORC. It has no time of day, which SeaTunnel keeps in a timestamp."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import orc

from seatunnel_connectors.formats.files.base import Extent, FormatWriter, OpenFile
from seatunnel_connectors.formats.files.columnar.base import (
    BATCH_BYTES,
    MOST_BATCH_BYTES,
    MOST_UNDIVIDED_BYTES,
    ColumnarReader,
    Decoder,
    TooLargeError,
    map_scalars,
)
from seatunnel_connectors.formats.files.columnar.calendars import from_julian
from seatunnel_connectors.formats.files.columnar.orc_footer import (
    POSTSCRIPT_BYTES,
    decoded_bytes,
    is_julian,
    with_calendar,
)
from seatunnel_connectors.formats.files.columnar.scalars import change_every_scalar
from seatunnel_connectors.formats.files.streams import MAX_RATIO
from seatunnel_core.api import Column, Table, convert
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.text import concat, render_text

_BATCH_ROWS = 8192
_CAUTIOUS_ROWS = 64
_STRIPE_BYTES = 16 << 20
_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}


class OrcReader(ColumnarReader):
    """Reads ORC files with Arrow."""

    title = "ORC"

    def load(self, stream: BinaryIO) -> tuple[Any, pa.Schema]:
        file = orc.ORCFile(stream)
        return file, file.schema

    def usual_type(self, scalar: pa.DataType) -> pa.DataType:
        return pa.timestamp("us", scalar.tz) if pa.types.is_timestamp(scalar) else super().usual_type(scalar)

    def decoder(self, handle: Any, table: Table) -> Decoder:
        has_old_calendar = is_julian(handle)

        def decode(rows: pa.RecordBatch, name: str, column: Column) -> pa.Array:
            if has_old_calendar and pa.date32() in scalars_of(rows[name].type):
                return change_every_scalar(rows[name], from_julian, name)
            return rows[name]

        return decode

    def cast(self, array: pa.Array, column: Column) -> pa.Array:
        if pa.types.is_timestamp(array.type) and pa.types.is_time(column.type):
            array = array.cast(pa.time64("ns"))
        return super().cast(array, column)

    def batches(self, handle: Any, names: list[str], extent: Extent) -> Iterator[tuple[int, pa.RecordBatch]]:
        # By number, since a dot in a name would be taken for a path into a struct.
        chosen = [handle.schema.names.index(name) for name in names] or None
        row = 0
        total = decoded_bytes(handle, set(chosen or range(len(handle.schema))))
        if total > MOST_UNDIVIDED_BYTES * max(1, handle.nrows):
            raise TooLargeError("a row")
        size = max(1, min(_BATCH_ROWS, BATCH_BYTES * handle.nrows // (1 + total)))
        # The large rows may all come together. Numbers alone cannot make them so.
        varies = any(_varies_in_size(handle.schema.field(name).type) for name in chosen or ())
        swells = varies and total > max(MOST_BATCH_BYTES, MAX_RATIO * handle.file_length)
        streams = hasattr(handle, "iter_batches")  # older versions of Arrow read only whole stripes
        if swells and not streams and total > MOST_UNDIVIDED_BYTES * handle.nstripes:
            raise TooLargeError("a stripe")
        for stripe in range(handle.nstripes):
            parts = (
                handle.iter_batches(min(size, _CAUTIOUS_ROWS) if swells else size, [stripe], chosen)
                if streams
                else [handle.read_stripe(stripe, chosen)]
            )
            for data in parts:
                yield row, data
                row += data.num_rows


def _varies_in_size(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) or pa.types.is_string(kind) or pa.types.is_binary(kind))


class OrcWriter(FormatWriter):
    """Writes ORC files, with the nearest type for each that ORC lacks."""

    max_open_files = 16  # each holds a stripe in memory

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        arrays = []
        for name, array in zip(self.table.names, data.columns, strict=True):
            if pa.types.is_time(array.type):
                array = convert(concat("1970-01-01 ", render_text(array)), Column(name, pa.timestamp("ns")))
            arrays.append(convert(array, Column(name, map_scalars(array.type, _stored_type))))
        return pa.record_batch(arrays, self.table.names)

    def open(self, stream: BinaryIO) -> OpenFile:
        return _OrcFile(stream, self.options.compress_codec)


class _OrcFile:
    """An ORC file that is being written."""

    def __init__(self, stream: BinaryIO, codec: str) -> None:
        self._output = _Output(stream)
        self._writer = orc.ORCWriter(
            self._output, compression="uncompressed" if codec == "none" else codec, stripe_size=_STRIPE_BYTES
        )

    def write(self, encoded: pa.Table) -> None:
        self._writer.write(encoded)
        self._output.raise_fault()

    def close(self) -> None:
        self._writer.close()
        self._output.finish()


class _Output:
    """A stream that stays open, and keeps a fault for later: inside ORC's C++ it would abort the process.

    It holds the last bytes back, so that the footer can be added to.
    """

    closed = False

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._fault: BaseException | None = None
        self._end = b""

    def write(self, data: bytes) -> None:
        try:
            if self._fault is None:
                data = self._end + data
                self._stream.write(data[:-POSTSCRIPT_BYTES])
                self._end = data[-POSTSCRIPT_BYTES:]
        except BaseException as error:
            self._fault = error

    def raise_fault(self) -> None:
        if self._fault is not None:
            raise self._fault

    def finish(self) -> None:
        self.raise_fault()
        if self._end:  # a writer that was given no table writes nothing
            self._stream.write(with_calendar(self._end))

    def close(self) -> None:
        pass


def _stored_type(scalar: pa.DataType) -> pa.DataType:
    """ORC's nearest type that holds every value."""
    if pa.types.is_unsigned_integer(scalar):
        return _SIGNED[scalar.bit_width]
    if pa.types.is_float16(scalar):
        return pa.float32()
    lacking = (
        pa.types.is_null,
        pa.types.is_time,
        pa.types.is_decimal256,
        pa.types.is_duration,
        pa.types.is_interval,
    )
    if any(is_such(scalar) for is_such in lacking) or isinstance(scalar, pa.BaseExtensionType):
        return pa.string()
    return scalar
