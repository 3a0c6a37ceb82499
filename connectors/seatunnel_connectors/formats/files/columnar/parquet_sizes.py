"""How large a row group's rows are once decoded. Its stored size does not tell: a value may repeat freely."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatunnel_connectors.formats.files.columnar.base import (
    BATCH_BYTES,
    BATCH_ROWS,
    MOST_BATCH_BYTES,
    MOST_UNDIVIDED_BYTES,
    TooLargeError,
)
from seatunnel_connectors.formats.files.columnar.thrift import DAMAGE, read_struct
from seatunnel_core.kit.arrays import scalars_of

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}
_LEVEL_BYTES = 4
_UNUSUAL_RATIO = 20
_FIRST_ROWS = 16
_CAUTIOUS_ROWS = 1024


@dataclass(frozen=True)
class _Page:
    """What a page's header says of its size."""

    size: int
    """Decompressed."""
    values: int
    rows: int | None
    entries: int
    """Of a dictionary, whose page has no values."""


class RowSizes:
    """Estimates the decoded size of rows, for some columns of one file."""

    def __init__(self, file: pq.ParquetFile, stream: BinaryIO, names: Sequence[str]) -> None:
        self._file, self._stream = file, stream
        owners = [field.name for field in file.schema_arrow for _ in scalars_of(field.type)]
        wanted = set(names)
        self._leaves = {n: file.schema.column(n) for n, owner in enumerate(owners) if owner in wanted}

    def batch_rows(self, number: int) -> tuple[int, int]:
        """How many rows of a row group to decode at first, and how many at most."""
        group = self._file.metadata.row_group(number)
        rows = max(1, group.num_rows)
        usual = worst = 1.0  # bytes for a row
        shares_prefixes = False
        for column, leaf in self._leaves.items():
            chunk = group.column(column)
            width = leaf.length if leaf.length > 0 else _WIDTHS.get(leaf.physical_type, 8)
            width += _LEVEL_BYTES if leaf.max_repetition_level else 0
            size = max(chunk.total_uncompressed_size, chunk.num_values * width)
            usual += size / rows
            if size > max(MOST_BATCH_BYTES, _UNUSUAL_RATIO * chunk.total_compressed_size):
                worst += self._densest_page(chunk, width, is_list=leaf.max_repetition_level > 0)
            if leaf.physical_type == "BYTE_ARRAY":
                shares_prefixes |= "DELTA_BYTE_ARRAY" in chunk.encodings
                if any("DICTIONARY" in encoding for encoding in chunk.encodings):
                    mean, longest = self._entry_sizes(number, column, chunk)
                    usual += max(0, mean * chunk.num_values - size) / rows
                    worst += longest * chunk.num_values / rows
        if usual > MOST_UNDIVIDED_BYTES:
            raise TooLargeError("a row")
        most = max(1, int(min(BATCH_ROWS, BATCH_BYTES / usual, MOST_BATCH_BYTES / worst)))
        if shares_prefixes:  # no metadata tells how long such values are
            return min(most, _FIRST_ROWS), min(most, _CAUTIOUS_ROWS)
        return most, most

    def _densest_page(self, chunk: pq.ColumnChunkMetaData, width: int, *, is_list: bool) -> float:
        """The most bytes for a row in any page. A page is decompressed whole, and a row decoded whole."""
        densest = 0.0
        for page in _pages(self._stream, chunk):
            size = max(page.size, page.values * width)
            rows = page.rows or (1 if is_list else page.values)
            if page.size > MOST_UNDIVIDED_BYTES or size > MOST_UNDIVIDED_BYTES * max(1, rows):
                raise TooLargeError(f"a page of the column {chunk.path_in_schema!r}")
            densest = max(densest, size / rows if rows else 0)
        return densest

    def _entry_sizes(self, group: int, column: int, chunk: pq.ColumnChunkMetaData) -> tuple[float, int]:
        """The mean and the longest of values that come from a dictionary. 0 for one that need not be known.

        Finding the longest costs as much as reading a small column, so the cheaper proofs come first.
        """
        page = next(_pages(self._stream, chunk), None)
        if page is None or page.size * (chunk.num_values - page.entries) <= MOST_BATCH_BYTES // 32:
            return 0, 0
        total = self._stated_bytes(group, column)
        mean = (total or 0) / chunk.num_values
        if total is not None and total <= MOST_BATCH_BYTES:
            return mean, 0
        return mean, self._longest_entry(group, column) or page.size

    def _stated_bytes(self, group: int, column: int) -> int | None:
        """Newer writers state how long a column's values are in all."""
        try:
            return int(self._footer[4][group][1][column][3][16][1])
        except DAMAGE:
            return None

    @cached_property
    def _footer(self) -> dict[int, Any]:
        size = self._file.metadata.serialized_size
        self._stream.seek(-size - 8, io.SEEK_END)
        try:
            return read_struct(io.BytesIO(self._stream.read(size)))
        except DAMAGE:
            return {}

    def _longest_entry(self, group: int, column: int) -> int | None:
        """Read as a dictionary, the first rows that have a value come with all the entries."""
        reader = self._as_dictionaries.reader
        batches = reader.iter_batches(_FIRST_ROWS, [group], column_indices=[column], use_threads=False)
        for data in batches:
            array = data.column(0)
            while pa.types.is_nested(array.type):
                array = array.field(0) if pa.types.is_struct(array.type) else array.values
            if not pa.types.is_dictionary(array.type):  # such as a decimal
                break
            if len(array.dictionary):
                return int(pc.max(pc.binary_length(array.dictionary)).as_py())
            reader.set_batch_size(_CAUTIOUS_ROWS)
        return None

    @cached_property
    def _as_dictionaries(self) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._stream,
            metadata=self._file.metadata,
            read_dictionary=[n for n, leaf in self._leaves.items() if leaf.physical_type == "BYTE_ARRAY"],
            buffer_size=1 << 16,
            pre_buffer=False,
        )


def _pages(stream: BinaryIO, chunk: pq.ColumnChunkMetaData) -> Iterator[_Page]:
    """The pages of a column chunk, from their headers, whose fields are numbered in parquet.thrift."""
    offset = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
    end = offset + chunk.total_compressed_size
    while offset < end:
        stream.seek(offset)
        try:
            header = read_struct(stream)
            counts = header.get(5) or header.get(8) or {}
            page = _Page(
                header[2], counts.get(1, 0), counts[3] if 8 in header else None, header.get(7, {}).get(1, 0)
            )
            offset = stream.tell() + max(0, header[3])
        except DAMAGE:
            return  # Arrow will say what is wrong with it
        yield page
