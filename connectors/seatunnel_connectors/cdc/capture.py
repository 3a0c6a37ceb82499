"""Takes the changes that a log decodes, and emits them as batches and events, in order for each table."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.cdc import evolution
from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.position import Position, Tracked
from seatunnel_connectors.jdbc.source.decoding import decode_rows
from seatunnel_core.api import Batch, Collector, DataError, TableId, Truncate, about_table

log = logging.getLogger("seatunnel")

UNCHANGED = object()
"""Stands in a row for a value that the log leaves out."""
KEY_ONLY = 4
"""Added to the kind of a removal that has only its key."""


class Rows(list[Sequence[Any]]):
    """The changes of one table that are not yet emitted. Each is its RowKind, and then its cells."""

    def __init__(self) -> None:
        self.unchanged: set[int] = set()
        """The indexes in a row where UNCHANGED may stand."""
        self.times: list[int] = []
        self.sequences: list[int] = []


class Capture:
    """Collects the rows that a log decodes, emits them in order with events, and keeps the position."""

    collector: Collector

    def __init__(self, database: Database, position: Position) -> None:
        self._database = database
        self.position = position
        self.tables = position.tables
        self._rows: dict[TableId, Rows] = {}
        self.count = self.size = 0
        """The rows and the bytes of log that wait. The log keeps these up."""
        self.copies = 0
        """How many times a table has started over."""
        self.needs_copy = any(tracked.since is None for tracked in self.tables.values())

    def follows(self, table: TableId | None, log_offset: int) -> bool:
        """Whether a transaction at this offset counts for the table."""
        tracked = self.tables.get(table) if table else None
        return tracked is not None and tracked.since is not None and log_offset >= tracked.since

    def rows(self, table: TableId) -> Rows:
        """The list to which the log adds a table's changes."""
        if table not in self._rows:
            self._rows[table] = Rows()
        return self._rows[table]

    def stamp(self, rows: Rows, milliseconds: int) -> None:
        """Give the rows that were just added their time and their sequence numbers."""
        count = len(rows) - len(rows.times)
        # A count is the same when the log is read again. It starts at the capture's first offset, which
        # rises faster, so that a full refresh goes on above the numbers before it.
        first = self.position.described_at + self.position.changes
        self.position.changes += count
        rows.times += [milliseconds] * count
        rows.sequences += range(first, first + count)

    def flush(self) -> None:
        """Emit all the rows that wait, as a batch for each table."""
        for table, rows in self._rows.items():
            if rows:
                self._emit(table, rows)
        self.count = self.size = 0

    def _emit(self, table_id: TableId, rows: Rows) -> None:
        table = self.tables[table_id].table
        database = self._database
        columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
        unchanged = {}
        for index in rows.unchanged:
            unchanged[table.names[index - 1]] = pa.array([cell is UNCHANGED for cell in columns[index]])
            columns[index] = [None if cell is UNCHANGED else cell for cell in columns[index]]
        kinds = pa.array(columns[0], pa.int8())
        times = pa.array(rows.times, pa.int64())
        sequences = pa.array(rows.sequences, pa.int64())
        rows.clear()  # in place, since the log may be holding it
        rows.unchanged = set()
        rows.times = []
        rows.sequences = []
        arrays = {c.name: database.as_fetched(v, c) for c, v in zip(table.columns, columns[1:], strict=True)}
        if (key_only := pc.greater_equal(kinds, KEY_ONLY)).true_count:
            kinds = pc.bit_wise_and(kinds, pa.scalar(KEY_ONLY - 1, pa.int8()))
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
            kinds=kinds,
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


class Log(ABC):
    """An open log. It feeds a Capture, and moves its position past each whole transaction."""

    in_transaction = False

    @abstractmethod
    def advance(self) -> bool:
        """Take one message. False if none came within a moment."""

    def confirm(self, log_offset: int) -> None:
        """Tell the server that all before this offset is committed at the sinks, so that it may forget it."""

    @abstractmethod
    def close(self) -> None:
        """End the replication, and close its connection."""
