"""Takes the changes that a log decodes, and emits them as batches and events, in order for each table."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seatunnel_connectors.cdc import evolution
from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Position, Tracked
from seatunnel_connectors.formats.blocks import Mask, from_numpy
from seatunnel_connectors.jdbc.source.decoding import decode_rows
from seatunnel_core.api import Batch, Collector, DataError, TableId, Truncate, about_table

log = logging.getLogger("seatunnel")

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Rows:
    """Some changes of one table. An update is two rows."""

    kinds: NDArray[np.int8]
    columns: Sequence[pa.Array]
    """As `Database.as_fetched` takes them."""
    unchanged: Mapping[int, Mask] = field(default_factory=dict)
    """By a column's index, where the log leaves its value out."""
    is_key_only: Mask | None = None
    """The removals that have only their key."""
    is_kept: Mask | None = None
    """Which of the logged rows these are, if not all."""


class Layout(ABC, Generic[_Part]):
    """How a log spells one table's rows. They wait in parts of the log, and many are decoded at once."""

    @abstractmethod
    def decode(self, parts: Sequence[_Part]) -> Rows:
        """The rows in these parts, in order."""


@dataclass
class _Waiting:
    """The parts of the log with one table's changes that are not yet emitted."""

    layout: Layout[Any]
    parts: list[Any] = field(default_factory=list)
    stamps: list[tuple[int, int, int]] = field(default_factory=list)
    """For each part, the count of its rows, their time and the first one's sequence number."""


class Capture:
    """Collects the rows that a log decodes, emits them in order with events, and keeps the position."""

    collector: Collector

    def __init__(self, database: Database, position: Position) -> None:
        self._database = database
        self.position = position
        self.tables = position.tables
        self._waiting: dict[TableId, _Waiting] = {}
        self.count = self.size = 0
        """The changes and the bytes of log that wait. The log keeps these up."""
        self.copies = 0
        """How many times a table has started over."""
        self.needs_copy = any(tracked.since is None for tracked in self.tables.values())

    def follows(self, table: TableId | None, log_offset: int) -> bool:
        """Whether a transaction at this offset counts for the table."""
        tracked = self.tables.get(table) if table else None
        return tracked is not None and tracked.since is not None and log_offset >= tracked.since

    def add(self, table: TableId, layout: Layout[_Part], part: _Part, rows: int, milliseconds: int) -> None:
        """Take a part of the log that has this many rows of a table, all from one time."""
        waiting = self._waiting.get(table)
        if waiting and waiting.layout is not layout and waiting.layout != layout:
            self._emit(table, self._waiting.pop(table))
        if table not in self._waiting:
            self._waiting[table] = _Waiting(layout)
        waiting = self._waiting[table]
        waiting.parts.append(part)
        # A count is the same when the log is read again. It starts at the capture's first offset, which
        # rises faster, so that a full refresh goes on above the numbers before it.
        waiting.stamps.append((rows, milliseconds, self.position.described_at + self.position.changes))
        self.position.changes += rows

    def flush(self) -> None:
        """Emit all the rows that wait, as a batch for each table."""
        for table in list(self._waiting):
            self._emit(table, self._waiting.pop(table))
        self.count = self.size = 0

    def _emit(self, table_id: TableId, waiting: _Waiting) -> None:
        table = self.tables[table_id].table
        database = self._database
        rows = waiting.layout.decode(waiting.parts)
        if not len(rows.kinds):
            return
        times, sequences = _stamps(waiting, rows)
        arrays = {c.name: database.as_fetched(v, c) for c, v in zip(table.columns, rows.columns, strict=True)}
        unchanged = {table.names[index]: pa.array(mask) for index, mask in rows.unchanged.items()}
        if rows.is_key_only is not None and rows.is_key_only.any():
            key_only = pa.array(rows.is_key_only)
            for name in (name for name in table.names if name not in table.key()):
                untold = pc.and_(key_only, arrays[name].is_null())
                unchanged[name] = pc.or_(untold, unchanged.get(name, untold))
        origin = f"a change near {database.format_offset(self.position.at or 0)}"
        done = 0
        for element in decode_rows(
            database.dialect,
            table,
            arrays,
            lambda _: origin,
            kinds=from_numpy(rows.kinds),
            unchanged=unchanged,
            times=times,
            text=database.native_text,
        ):
            if isinstance(element, Batch):
                self.collector.collect(replace(element, sequences=sequences.slice(done, len(element))))
                done += len(element)
            else:
                self.collector.collect(element)
                done += 1

    def truncate(self, table: TableId) -> None:
        """Emit the rows that wait, and then a truncate."""
        self.flush()
        self.collector.collect(Truncate(self.tables[table].table))

    def reshape(self, now: Tracked, origins: Mapping[str, str] | None) -> None:
        """Give a table new columns from here on.

        It is copied again if its rows may have changed too, as they may with no `origins`.
        """
        old = self.tables[now.table.id]
        if (self.position.at or 0) < self.position.described_at:
            offset = self._database.format_offset(self.position.at or 0)
            raise DataError(
                f"table {old.table.id} had other columns at {offset} "
                "than when the job began. Start later in the log, or with startup.mode = initial."
            )
        if origins is None or not evolution.keeps_rows(self._database, old.table, now.table, origins):
            self.copy_again(old.table.id)
        else:
            self._announce(old, replace(now, since=old.since, loaded=old.loaded), origins)

    def copy_again(self, table: TableId) -> None:
        """Stop following a table until it has a new snapshot."""
        if self.tables[table].since is not None:
            log.warning("table %s has changed in a way that the log does not show row by row", table)
            self.tables[table] = replace(self.tables[table], since=None)
            self.needs_copy = True

    def start_over(self, now: Tracked) -> None:
        """Prepare the sinks for a snapshot of a table: emit a truncate if they have rows, and its new
        columns.
        """
        old = self.tables[now.table.id]
        with about_table(now.table.id):
            origins = evolution.origins_when_empty(old.table, now.table)
        if old.loaded:
            self.truncate(now.table.id)
        self._announce(old, now, origins)
        self.copies += 1

    def _announce(self, old: Tracked, now: Tracked, origins: Mapping[str, str]) -> None:
        self.flush()
        for change in evolution.schema_changes(old.table, now.table, origins):
            self.collector.collect(change)
        self.tables[now.table.id] = now


def _stamps(waiting: _Waiting, rows: Rows) -> tuple[pa.Int64Array, pa.Int64Array]:
    """Each row's time, and its sequence number."""
    counts, times, firsts = np.array(waiting.stamps, np.int64).T
    sequences = (firsts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
    kept = slice(None) if rows.is_kept is None else rows.is_kept
    return from_numpy(times.repeat(counts)[kept]), from_numpy(sequences[kept])


class Log(ABC):
    """An open log. It feeds a Capture, and moves its position past each whole transaction."""

    in_transaction = False

    @abstractmethod
    def advance(self) -> bool:
        """Take one message, or a run of changes. False if none came within a moment."""

    def confirm(self, log_offset: int) -> None:
        """Tell the server that all before this offset is committed at the sinks, so that it may forget it."""

    @abstractmethod
    def close(self) -> None:
        """End the replication, and close its connection."""
