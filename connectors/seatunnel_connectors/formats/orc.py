"""ORC. It has no time of day, which SeaTunnel keeps in a timestamp."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import orc

from seatunnel_connectors.formats.base import Extent, FormatWriter, OpenFile
from seatunnel_connectors.formats.columnar import ColumnarReader, map_scalars
from seatunnel_core.api import Column, convert
from seatunnel_core.api.text import concat, render_text

_BATCH_ROWS = 8192
_STRIPE_BYTES = 16 << 20
_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}


class OrcReader(ColumnarReader):
    title = "ORC"

    def load(self, stream: BinaryIO) -> tuple[Any, pa.Schema]:
        file = orc.ORCFile(stream)
        return file, file.schema

    def usual_type(self, scalar: pa.DataType) -> pa.DataType:
        return pa.timestamp("us", scalar.tz) if pa.types.is_timestamp(scalar) else super().usual_type(scalar)

    def cast(self, array: pa.Array, column: Column) -> pa.Array:
        if pa.types.is_timestamp(array.type) and pa.types.is_time(column.type):
            array = array.cast(pa.time64("ns"))
        return super().cast(array, column)

    def batches(self, handle: Any, names: list[str], extent: Extent) -> Iterator[tuple[int, pa.RecordBatch]]:
        # By number, since a dot in a name would be taken for a path into a struct.
        chosen, row = [handle.schema.names.index(name) for name in names] or None, 0
        for stripe in range(handle.nstripes):
            # Older versions of Arrow read only whole stripes.
            parts = (
                handle.iter_batches(_BATCH_ROWS, [stripe], chosen)
                if hasattr(handle, "iter_batches")
                else [handle.read_stripe(stripe, chosen)]
            )
            for data in parts:
                yield row, data
                row += data.num_rows


class OrcWriter(FormatWriter):
    max_open_files = 16  # each holds a stripe in memory

    def encode(self, data: pa.RecordBatch) -> pa.RecordBatch:
        arrays = []
        for name, array in zip(self.table.names, data.columns, strict=True):
            if pa.types.is_time(array.type):
                array = convert(concat("1970-01-01 ", render_text(array)), Column(name, pa.timestamp("ns")))
            arrays.append(convert(array, Column(name, map_scalars(array.type, _stored_type))))
        return pa.record_batch(arrays, self.table.names)

    def open(self, stream: BinaryIO) -> OpenFile:
        codec = self.options.compress_codec
        file: OpenFile = orc.ORCWriter(
            _KeptOpen(stream),
            compression="uncompressed" if codec == "none" else codec,
            stripe_size=_STRIPE_BYTES,
        )
        return file


class _KeptOpen:
    closed = False

    def __init__(self, stream: BinaryIO) -> None:
        self.write = stream.write

    def close(self) -> None:
        pass


def _stored_type(scalar: pa.DataType) -> pa.DataType:
    """ORC's nearest type that holds every value."""
    if pa.types.is_unsigned_integer(scalar):
        return _SIGNED[scalar.bit_width]
    if pa.types.is_null(scalar) or pa.types.is_time(scalar) or pa.types.is_decimal256(scalar):
        return pa.string()
    return scalar
