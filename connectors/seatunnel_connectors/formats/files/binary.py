"""Any file, as rows that each hold a piece of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.files.base import Extent, FormatReader, Input, Steps
from seatunnel_core.api import Column, Table
from seatunnel_core.kit.arrays import row_numbers

COLUMNS = (Column("data", pa.binary()), Column("relativePath", pa.string()), Column("partIndex", pa.int64()))
_PIECE_BYTES = 1024


class BinaryReader(FormatReader):
    """Reads any file as rows of 1,024 bytes."""

    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        return COLUMNS

    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        """Read the whole file. It has no positions, so that a stream never commits half a file."""
        done = 0
        with file.open() as stream:
            while block := stream.read(4096 * _PIECE_BYTES):
                bounds = pa.array([*range(0, len(block), _PIECE_BYTES), len(block)], pa.int32())
                count = len(bounds) - 1
                data = pa.Array.from_buffers(
                    pa.binary(), count, [None, bounds.buffers()[1], pa.py_buffer(block)]
                )
                arrays = [data, pa.repeat(file.relative_path, count), pc.add(row_numbers(count), done)]
                yield iter([pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)]), None
                done += count
