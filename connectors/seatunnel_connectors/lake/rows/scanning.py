"""Reads the live rows of a table's files, and passes over files and row groups that cannot match."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.lake.columns import Shape
from seatunnel_connectors.lake.rows.selections import Selection
from seatunnel_connectors.lake.table import NO_POSITIONS, DataFile, FileReader, LakeTable, Positions
from seatunnel_connectors.lake.types import widen


def scan(
    table: LakeTable,
    file: DataFile,
    columns: Sequence[str],
    *,
    shape: Shape | None = None,
    selection: Selection | None = None,
    without: Positions = NO_POSITIONS,
    start: int = 0,
) -> Iterator[tuple[pa.RecordBatch, Positions]]:
    """Some columns of a file's live rows from `start` on, with their positions.

    The columns are those of `shape`, which by default is the table's own.
    """
    shape = shape or Shape.of(table.schema)
    selection = selection or Selection()
    probed = _probed_column(table, shape, selection)
    if probed and not selection.may_match(table.bounds(file, probed)):
        return
    gone = np.union1d(table.deleted_rows(file), without)
    with table.open(file) as reader:
        end = 0
        for group in range(reader.parquet.num_row_groups):
            first, end = end, end + reader.parquet.metadata.row_group(group).num_rows
            if end <= start or (probed and not selection.may_match(_bounds(reader, group, probed))):
                continue
            wanted = np.arange(first, end) >= start
            wanted[gone[np.searchsorted(gone, first) : np.searchsorted(gone, end)] - first] = False
            if selection.columns:
                masks = [selection.mask(rows) for rows in _read(reader, group, shape, selection.columns)]
                wanted &= pa.chunked_array(masks, pa.bool_()).fill_null(False).to_numpy()
            if wanted.any():
                yield from _wanted_rows(reader, group, shape, columns, wanted, first)


def live_rows(table: LakeTable, file: DataFile) -> int:
    """How many of a file's rows still count."""
    return file.rows - len(table.deleted_rows(file))


def fits_a_double(table: LakeTable, column: str) -> bool:
    """Whether the table has this column of whole numbers, and a double holds each of them exactly."""
    if column not in table.schema.names:
        return False
    batches = (rows for file in table.files() for rows, _ in scan(table, file, [column]))
    extremes = (value for rows in batches for value in pc.min_max(rows[column]).as_py().values())
    return all(abs(value or 0) <= 2**53 for value in extremes)


def _wanted_rows(
    reader: FileReader, group: int, shape: Shape, columns: Sequence[str], wanted: Any, first: int
) -> Iterator[tuple[pa.RecordBatch, Positions]]:
    if not columns:
        yield pa.record_batch({}), first + np.flatnonzero(wanted)
        return
    offset = 0
    for rows in _read(reader, group, shape, columns):
        mask = wanted[offset : offset + len(rows)]
        if mask.any():
            yield rows if mask.all() else rows.filter(mask), first + offset + np.flatnonzero(mask)
        offset += len(rows)


def _read(reader: FileReader, group: int, shape: Shape, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    old = [name for name in columns if name in shape.origins]
    for count, arrays in reader.read(group, [shape.origins[name] for name in old]):
        found = dict(zip(old, arrays, strict=True))
        values = (widen(found.get(name, pa.nulls(count)), shape.fields[name].type) for name in columns)
        yield pa.record_batch(list(values), names=list(columns))


def _probed_column(table: LakeTable, shape: Shape, selection: Selection) -> str | None:
    """The table's column whose bounds tell whether to read on. They mean nothing once its type changes."""
    if not selection.columns or (origin := shape.origins.get(selection.columns[0])) is None:
        return None
    kind = shape.fields[selection.columns[0]].type
    is_ordered = pa.types.is_integer(kind) or pa.types.is_temporal(kind) or kind == pa.string()
    return origin if is_ordered and table.schema.field(origin).type == kind else None


def _bounds(reader: FileReader, group: int, column: str) -> tuple[Any, Any] | None:
    metadata, stored = reader.parquet.metadata.row_group(group), reader.stored_name(column)
    if stored is None or not reader.exact.is_plain(stored):
        return None
    for chunk in map(metadata.column, range(metadata.num_columns)):
        if chunk.path_in_schema == stored and chunk.is_stats_set and chunk.statistics.has_min_max:
            with suppress(
                OverflowError, ValueError
            ):  # a date that Python cannot hold, or text cut in a letter
                return chunk.statistics.min, chunk.statistics.max
    return None
