"""Brings the rows that an unfinished snapshot has staged up to a new one, which copies the rest.

The epoch then holds every table as of that one offset, as if it had never been interrupted.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.position import Position
from seatunnel_connectors.cdc.snapshot import Snapshot
from seatunnel_connectors.jdbc.values import BATCH_BYTES
from seatunnel_core.api import (
    BadRow,
    Batch,
    Collector,
    Event,
    Json,
    RowKind,
    SeaTunnelError,
    TableId,
    TransientError,
)
from seatunnel_core.kit import RawBatch
from seatunnel_core.kit.arrays import row_kinds
from seatunnel_core.kit.staging import CannotResumeError

_POLL_SECONDS = 0.25


def check_same_tables(position: Position, snapshot: Snapshot, left: Json) -> None:
    """Raise unless each table that has staged rows is, by the catalog, the one that they came from."""
    for now in snapshot.tables:
        if _is_begun(now.table.id, left) and position.tables.get(now.table.id) != now:
            raise _changed(now.table.id)


class CatchUp(Capture):
    """The changes between two snapshots, of the rows that the first has copied. `left` tells the others."""

    def __init__(
        self, position: Position, snapshot: Snapshot, left: Json, open_log: Callable[[Capture], Log]
    ) -> None:
        super().__init__(snapshot.database, position)
        self._snapshot = snapshot
        self._left = left
        self._begun = {table for table in position.tables if _is_begun(table, left)}
        self._open_log = open_log
        self._log: Log | None = None

    def follows(self, table: TableId | None, log_offset: int) -> bool:
        is_between = log_offset < self._snapshot.log_offset
        return is_between and table in self._begun and super().follows(table, log_offset)

    def copy_again(self, table: TableId) -> None:
        if table in self._begun:
            raise _changed(table)

    def advance(self, collector: Collector) -> bool:
        """Emit some of the changes. Returns whether that was all: the position is then the new snapshot's."""
        self.collector = _CopiedRows(collector, self._left)
        try:
            is_done = self._read_log()
        except TransientError:
            raise
        except SeaTunnelError as error:  # what the log cannot tell, a whole new snapshot does not need
            raise CannotResumeError(error.message) from None
        if is_done:
            self.close()
            self.position.at = self._snapshot.log_offset
            self.tables.update((tracked.table.id, tracked) for tracked in self._snapshot.tables)
        return is_done

    def _read_log(self) -> bool:
        log = self._log = self._log or self._open_log(self)
        deadline = time.monotonic() + _POLL_SECONDS
        # A transaction that is still open there is a later one, of which nothing is taken.
        while not (is_done := (self.position.at or 0) >= self._snapshot.log_offset):
            if self.size >= BATCH_BYTES or time.monotonic() >= deadline:
                break
            log.advance()
        self.flush()
        return is_done

    def close(self) -> None:
        """Close the log. Nothing of it was confirmed."""
        log, self._log = self._log, None
        if log:
            log.close()


class _CopiedRows:
    """A collector that passes on only the changes to rows which are staged."""

    def __init__(self, collector: Collector, left: Json) -> None:
        self._collector = collector
        self._left = left

    def collect(self, element: Batch | RawBatch | Event | BadRow) -> None:
        if isinstance(element, Batch):
            if unread := self._left.get(str(element.table.id)):
                element = _outside(element, unread)
            if len(element):
                self._collector.collect(element)
        elif isinstance(element, BadRow) and str(element.table) not in self._left:
            self._collector.collect(element)
        elif isinstance(element, BadRow):
            raise CannotResumeError(f"table {element.table} is partly copied, and has had a bad change.")
        else:
            raise _changed(element.table.id)


def _outside(batch: Batch, unread: Json) -> Batch:
    """The changes whose keys are in none of the ranges. An update across a bound is a delete or an insert."""
    keys = batch.data[batch.table.key()[0]]
    keep = pc.invert(reduce(pc.or_, (_is_within(keys, low, high) for low, high in unread)))
    end = pa.array([True])
    next_is_kept, last_is_kept = pa.concat_arrays([keep[1:], end]), pa.concat_arrays([end, keep[:-1]])
    kinds = row_kinds(batch)
    leaves = pc.and_not(pc.equal(kinds, RowKind.UPDATE_BEFORE), next_is_kept)
    arrives = pc.and_(keep, pc.and_not(pc.equal(kinds, RowKind.UPDATE_AFTER), last_is_kept))
    if any(pc.and_(arrives, lacking).true_count for lacking in batch.unchanged.values()):
        raise CannotResumeError(
            f"a row of table {batch.table.id} has got a key among those that are copied, and the log does "
            "not have all its values."
        )
    kinds = pc.if_else(leaves, RowKind.DELETE, pc.if_else(arrives, RowKind.INSERT, kinds))
    return replace(batch, kinds=kinds.cast(pa.int8())).filter(keep)


def _is_within(keys: pa.Array, low: Json, high: Json) -> pa.BooleanArray:
    within = pa.repeat(True, len(keys))
    for bound, compare in ((low, pc.greater_equal), (high, pc.less)):
        if bound is not None:
            within = pc.and_(within, compare(keys, pa.scalar(str(bound)).cast(keys.type)))
    return within


def _is_begun(table: TableId, left: Json) -> bool:
    return left.get(str(table), []) is not None


def _changed(table: TableId) -> CannotResumeError:
    return CannotResumeError(f"table {table} has been truncated, altered or replaced since it was copied.")
