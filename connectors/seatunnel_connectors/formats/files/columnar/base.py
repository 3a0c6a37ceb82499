"""What Parquet and ORC have in common: typed columns, matched by name. A position is a row's number."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, ClassVar, TypeAlias

import pyarrow as pa

from seatunnel_connectors.formats.files.base import Extent, FormatReader, Input, Rows, Steps
from seatunnel_connectors.formats.files.streams import open_seekable
from seatunnel_connectors.formats.inference.findings import Findings, match_names
from seatunnel_connectors.formats.inference.unions import widen
from seatunnel_connectors.formats.messages.shapes import left_out, pruned
from seatunnel_core.api import (
    BadRow,
    BadValueError,
    Batch,
    Column,
    ConfigError,
    DataError,
    Table,
    convert,
    sift,
    type_name,
)
from seatunnel_core.kit import Places
from seatunnel_core.kit.arrays import scalars_of
from seatunnel_core.kit.bad_rows import row_text

SAMPLE_FILES = 16
BATCH_BYTES = 8 << 20
BATCH_ROWS = 65_536
MOST_BATCH_BYTES = 32 << 20
"""What is decoded at once if every row is as large as a row may be."""
MOST_UNDIVIDED_BYTES = 128 << 20
_LEAST_BATCH_BYTES = 1 << 20
_FEW_ROWS = 4096

Decoder: TypeAlias = Callable[[pa.RecordBatch, str, Column], pa.Array]
"""Takes a column from a batch, by the file's name for it, before it is cast to the given one."""


class TooLargeError(Exception):
    """A part of a file has to be decoded whole, and is over MOST_UNDIVIDED_BYTES. Its text names the part."""


class ColumnarReader(FormatReader):
    """A reader of a format whose files have a typed schema of their own."""

    title: ClassVar[str]
    has_fixed_columns = True

    @abstractmethod
    def load(self, stream: BinaryIO) -> tuple[Any, pa.Schema]:
        """Open a file. Returns the library's handle on it, and its schema."""

    @abstractmethod
    def batches(self, handle: Any, names: list[str], extent: Extent) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Read these columns in batches, each with the number of its first row.

        They may begin before the extent does.
        """

    def usual_type(self, scalar: pa.DataType) -> pa.DataType:
        """The usual one of Arrow's several layouts for the same values."""
        if pa.types.is_large_string(scalar) or pa.types.is_string_view(scalar):
            return pa.string()
        if pa.types.is_large_binary(scalar) or pa.types.is_binary_view(scalar):
            return pa.binary()
        return scalar

    def column(self, handle: Any, field: pa.Field) -> Column:
        """The column that a field of the file becomes."""
        return Column(field.name, map_scalars(field.type, self.usual_type), field.nullable)

    @abstractmethod
    def decoder(self, handle: Any, table: Table) -> Decoder:
        """The decoder of a file's batches."""

    def cast(self, array: pa.Array, column: Column) -> pa.Array:
        """Convert the file's values to a column's type, unchanged. A nested value becomes text as JSON."""
        if self.declared and (kept := pruned(array.type, column.type)) != array.type:
            array = array.cast(kept)
        return widen(array, column)

    def empty_columns(self, handle: Any) -> Collection[str]:
        """The columns that the file's metadata shows to be all NULL. Their type says nothing."""
        return ()

    def discover(self, files: Iterable[Input]) -> Sequence[Column]:
        found = Findings()
        for count, file in enumerate(files):
            self.has_sampled = count == SAMPLE_FILES and not self.is_thorough
            if self.has_sampled:
                break
            with self.open(file) as (handle, schema):
                columns = [self.column(handle, field) for field in schema]
                own = Findings(columns, dict.fromkeys(self.empty_columns(handle), pa.null()))
            names = [column.name for column in found.columns]
            if not names or match_names(names, schema.names, self.fold):  # or `read` will refuse it
                found = found.union(own, self.unite, self.fold)
        self.open_types = dict(found.open_types)
        return found.columns

    def column_names(self, file: Input) -> Sequence[str]:
        with self.open(file) as (_, schema):
            return list(schema.names)

    def read(self, file: Input, table: Table, extent: Extent, optional: frozenset[str]) -> Steps:
        wanted, start = self.wanted(table), extent.start or 0
        with self.open(file) as (handle, schema):
            found = self.match_columns(file, schema.names, table, optional)
            found = {name: found[name] for name in wanted.names if name in found}
            empty = self.empty_columns(handle)
            for name, own_name in found.items():
                if own_name not in empty:
                    own = self.column(handle, schema.field(own_name)).type
                    self._check_type(file, table, table.column(name), own)
            decode = self.decoder(handle, wanted)
            batches = _without_dictionaries(self.batches(handle, list(found.values()), extent))
            for row, data in _evened(batches):
                if (after := row + data.num_rows) > start:
                    data = data.slice(max(0, start - row))
                    yield self._convert(file, max(row, start), data, wanted, found, decode), after

    def _check_type(self, file: Input, table: Table, column: Column, own: pa.DataType) -> None:
        if self.declared:
            self.warn_of_undeclared(table, list(left_out(own, column.type, f"{column.name}.")))
        elif self.unite(column.type, own) != column.type:  # a cast might turn 007 into 7
            problem = f"is {type_name(own)} in {file}, but {type_name(column.type)} in other files"
            raise ConfigError(f"the column {column.name!r} {problem}. Declare a `schema`.")
        elif pa.types.is_string(column.type) and own not in (pa.string(), pa.null()):
            self.warn(
                f"the column {column.name!r} is {type_name(own)} in some files only, so it is read as text"
            )

    @contextmanager
    def open(self, file: Input) -> Iterator[tuple[Any, pa.Schema]]:
        """Open a file with `load`, and turn the library's errors inside the block into DataError."""
        with open_seekable(file) as stream:
            try:
                yield self.load(stream)
            except TooLargeError as part:
                reason = f"expands to over {MOST_UNDIVIDED_BYTES >> 20} MB, which is the limit"
                raise DataError(f"in {file}, {part} {reason}. Write it in smaller pieces.") from None
            except (pa.ArrowException, OSError) as error:
                if "out of range" in str(error) or "not supported" in str(error):
                    raise DataError(f"{file} cannot be read ({error}). Write it in another way.") from None
                reason = f"is not a whole {self.title} file ({error})"
                raise DataError(f"{file} {reason}. Remove or replace it.") from None

    def _convert(
        self,
        file: Input,
        first_row: int,
        data: pa.RecordBatch,
        table: Table,
        found: dict[str, str],
        decode: Decoder,
    ) -> Rows:
        def values(part: pa.RecordBatch, column: Column) -> pa.Array:
            if (name := found.get(column.name)) is None:
                return pa.nulls(len(part))
            return decode(part, name, column)

        def where(row: int) -> str:
            return f"{file} row {first_row + row + 1}"

        def attempt(start: int, stop: int) -> Batch:
            part = data[start:stop]
            arrays = [self.cast(values(part, column), column) for column in table.columns]
            converted = pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)
            return Batch(table, converted).placed(Places(where, range(start, stop)))

        def bad_row(row: int, error: BadValueError) -> BadRow:
            return BadRow(table.id, where(row), error.message, error.column, row_text(data, row))

        return sift(data.num_rows, attempt, bad_row)


def _evened(batches: Iterable[tuple[int, pa.RecordBatch]]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The same rows, with very large batches cut up and very small ones joined."""
    waiting: list[pa.RecordBatch] = []
    first = size = 0
    for row, data in batches:
        own = data.get_total_buffer_size()
        is_small = own < _LEAST_BATCH_BYTES and len(data) < _FEW_ROWS
        if waiting and (size >= _LEAST_BATCH_BYTES or not is_small):
            yield from _joined(first, waiting)
            waiting = []
        if not is_small:
            step = len(data) if own <= 2 * BATCH_BYTES else len(data) * BATCH_BYTES // own
            yield from ((row + n, data.slice(n, max(1, step))) for n in range(0, len(data), max(1, step)))
            continue
        if not waiting:
            first = row
            size = 0
        size += own
        waiting.append(data)
    yield from _joined(first, waiting)


def _without_dictionaries(
    batches: Iterable[tuple[int, pa.RecordBatch]],
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The same batches with dictionaries decoded, so that their buffers tell the size of the rows."""
    plain: dict[int, Column] | None = None
    for row, data in batches:
        if plain is None:
            plain = {
                index: Column(field.name, map_scalars(field.type, lambda scalar: scalar))
                for index, field in enumerate(data.schema)
                if any(map(pa.types.is_dictionary, scalars_of(field.type)))
            }
        for index, column in plain.items():
            data = data.set_column(index, column.name, convert(data.column(index), column))
        yield row, data


def _joined(row: int, batches: list[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    if len(batches) > 1:
        batches = pa.Table.from_batches(batches).combine_chunks().to_batches()
    for data in batches:
        yield row, data
        row += len(data)


def read_varint(stream: BinaryIO) -> int:
    """Read an unsigned number of Thrift's or protobuf's. Raises ValueError if it has no end."""
    number = 0
    for shift in range(0, 70, 7):
        [byte] = stream.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("too long")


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
