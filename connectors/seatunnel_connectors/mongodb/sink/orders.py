"""What a commit does to one collection, and its staged rows in pieces that are the same on every try."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_core.api import RowKind
from seatunnel_core.kit.table_sink import Load
from seatunnel_core.kit.table_sink.stages import read_file_stages

KIND = "kind"
_PIECE_ROWS = 10_000
_PIECE_BYTES = 4 << 20  # well within what a server with a small cache lets one transaction hold


@dataclass(frozen=True)
class Orders:
    """The `details` of a load."""

    key: Sequence[str]
    mode: str | None
    now: int
    """The time of a change that has none of its own, in milliseconds since 1970."""
    only_adds: bool
    """Whether every row is a new document."""
    id_base: str | None
    """If the rows have no `_id`: the first of a run of ObjectIds, so that each try gives a row the same."""
    has_unique_index: bool = False
    first_row: int = 0
    """The rows before this one came before a truncate."""
    built: Sequence[str] | None = None
    """The name and the UUID of a hidden collection that has the result already."""


def staged_rows(storage: Path, load: Load) -> Iterator[pa.RecordBatch]:
    """A load's rows, with their kinds as a last column."""
    sized = replace(load, stages=[replace(stage, details=stage.details["size"]) for stage in load.stages])
    for rows, kinds in read_file_stages(storage, sized):
        yield rows.append_column(KIND, kinds)


def pieces(storage: Path, load: Load, start: int) -> Iterator[tuple[int, pa.Table]]:
    """The rows from number `start` on, in pieces for one transaction each, with their own starts."""
    held: pa.Table | None = None
    to_skip = start
    for rows in staged_rows(storage, load):
        fresh = pa.Table.from_batches([rows.slice(min(to_skip, len(rows)))])
        to_skip = max(0, to_skip - len(rows))
        held = fresh if held is None else pa.concat_tables([held, fresh])
        while (count := _fitting(held)) < len(held):
            yield start, held.slice(0, count)
            start, held = start + count, held.slice(count)
    if held:
        yield start, held


def _fitting(rows: pa.Table) -> int:
    """How many of the first rows make a piece. The two halves of an update stay together."""
    sizes = pc.binary_length(rows["document"].slice(0, _PIECE_ROWS)).to_numpy()
    count = min(len(sizes), int(np.searchsorted(np.cumsum(sizes), _PIECE_BYTES)) + 1)
    is_half = count < len(rows) and rows[KIND][count - 1].as_py() == RowKind.UPDATE_BEFORE
    return count + is_half
