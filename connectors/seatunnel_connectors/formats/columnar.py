"""What Parquet and ORC have in common: typed columns, matched by name. A position is a row's number."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.formats.base import Extent, FormatReader, Input, Rows, Steps
from seatunnel_connectors.formats.streams import open_seekable
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Column,
    ConfigError,
    DataError,
    Table,
    convert,
    sift,
    type_name,
)
from seatunnel_core.api.bad_rows import row_text
from seatunnel_core.api.json_text import render_json

BATCH_BYTES = 8 << 20
BATCH_ROWS = 65_536


class ColumnarReader(FormatReader):
    title: ClassVar[str]

    @abstractmethod
    def load(self, stream: BinaryIO) -> tuple[Any, pa.Schema]:
        """The library's handle on the file, and its schema."""

    @abstractmethod
    def batches(self, handle: Any, names: list[str], extent: Extent) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each with the number of its first row. They may begin before the extent does."""

    def usual_type(self, scalar: pa.DataType) -> pa.DataType:
        """The usual one of Arrow's several layouts for the same values."""
        if pa.types.is_large_string(scalar) or pa.types.is_string_view(scalar):
            return pa.string()
        if pa.types.is_large_binary(scalar) or pa.types.is_binary_view(scalar):
            return pa.binary()
        return scalar

    def cast(self, array: pa.Array, column: Column) -> pa.Array:
        if pa.types.is_nested(array.type) and pa.types.is_string(column.type):
            return pc.if_else(array.is_valid(), render_json(array), None)
        return convert(array, column)

    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        for file in files:
            with self.open(file) as (_, schema):
                return [Column(f.name, map_scalars(f.type, self.usual_type), f.nullable) for f in schema]
        return []

    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        wanted, start = self.wanted(table), extent.start or 0
        with self.open(file) as (handle, schema):
            found = self.match_columns(file, schema.names, table, optional)
            found = {name: found[name] for name in wanted.names if name in found}
            for name in () if self.declared else found:
                first, own = (
                    table.column(name).type,
                    map_scalars(schema.field(found[name]).type, self.usual_type),
                )
                if pa.types.is_string(first) != pa.types.is_string(own) and not pa.types.is_null(own):
                    problem = f"is {type_name(own)} in {file}, but {type_name(first)} in the first file"
                    raise ConfigError(f"the column {name!r} {problem}. Declare a `schema`.")
            for row, data in self.batches(handle, list(found.values()), extent):
                if (after := row + data.num_rows) > start:
                    data = data.slice(max(0, start - row))
                    yield self._convert(file, max(row, start), data, wanted, found), after

    @contextmanager
    def open(self, file: Input) -> Iterator[tuple[Any, pa.Schema]]:
        with open_seekable(file) as stream:
            try:
                yield self.load(stream)
            except (pa.ArrowException, OSError) as error:
                if "out of range" in str(error) or "not supported" in str(error):
                    raise DataError(f"{file} cannot be read ({error}). Write it in another way.") from None
                reason = f"is not a whole {self.title} file ({error})"
                raise DataError(f"{file} {reason}. Remove or replace it.") from None

    def _convert(
        self, file: Input, first_row: int, data: pa.RecordBatch, table: Table, found: dict[str, str]
    ) -> Rows:
        def attempt(start: int, stop: int) -> pa.RecordBatch:
            part, absent = data[start:stop], pa.nulls(stop - start)
            arrays = [self.cast(part[found[c.name]] if c.name in found else absent, c) for c in table.columns]
            return pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)

        def bad_row(row: int, error: BadValueError) -> BadRow:
            origin = f"{file} row {first_row + row + 1}"
            return BadRow(table.id, origin, error.message, error.column, row_text(data, row))

        return sift(data.num_rows, attempt, bad_row)


def map_scalars(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The same shape in its plainest layout, with each scalar type changed."""
    if pa.types.is_dictionary(kind):
        return map_scalars(kind.value_type, change)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, map_scalars(field.type, change)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(map_scalars(kind.key_type, change), map_scalars(kind.item_type, change))
    if pa.types.is_union(kind):
        raise ConfigError("a column is a union of types, which cannot be read. Write it as a struct.")
    return pa.list_(map_scalars(kind.value_type, change)) if pa.types.is_nested(kind) else change(kind)
