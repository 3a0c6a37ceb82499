"""The readers. All may share the first snapshot. One alone follows the log, which keeps its order."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Generator, Sequence

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.catch_up import CatchUp
from seatunnel_connectors.cdc.position import Tracked
from seatunnel_connectors.cdc.run import CaptureRun
from seatunnel_connectors.cdc.snapshot import Snapshot
from seatunnel_connectors.jdbc.values import BATCH_BYTES
from seatunnel_core.api import (
    BadRow,
    Batch,
    Collector,
    ReaderContext,
    SourceReader,
    SourceSplit,
    TableId,
)

log = logging.getLogger("seatunnel")

LOG, SNAPSHOT = "log", "snapshot"
"""The ids of the splits. The spec of the log's is its offset, as people spell it."""
_POLL_SECONDS = 0.25
_SECONDS_BETWEEN_CATALOG_POLLS = 1
_SECONDS_MORE_WHILE_IDLE = 10


class CdcReader(SourceReader):
    """Reads its share of the first snapshot. Reader 0 then follows the log, and makes any later snapshots."""

    def __init__(
        self, run: CaptureRun, open_log: Callable[[Capture], Log], context: ReaderContext, *, is_bounded: bool
    ) -> None:
        self._run = run
        self._database = run.database
        self._open_log = open_log
        self._context = context
        self._is_bounded = is_bounded
        self._has_splits = False
        self._copy: Generator[Batch | BadRow | None, None, None] | None = None
        self._share: SourceSplit | None = None
        """Its split of the first snapshot, until that is read."""
        self._catch_up: CatchUp | None = None
        self._waits_for_commit = False
        self._capture: Capture | None = None
        self._log: Log | None = None
        self._committed = 0
        self._catch_up_offset = 0
        """Where the log ended when this reader began."""
        self._changed: dict[TableId, Tracked | None] = {}
        """The tables whose columns in the catalog differ from ours."""
        self._changed_until = 0
        """The log offset to reach before that is trusted: by then the log would have shown the change."""
        self._next_poll = 0.0
        self._polled_at: int | None = None

    def add_splits(self, splits: Sequence[SourceSplit]) -> None:
        for split in splits:
            if split.split_id == LOG:
                position = self._run.starting_position(split.position)
                self._capture = Capture(self._database, position)
                if self._run.snapshot and self._run.left is not None:
                    self._catch_up = CatchUp(position, self._run.snapshot, self._run.left, self._open_log)
                elif self._run.snapshot:
                    # Opening it notes which log it is, so that no later run takes another one for it.
                    self._open_log(self._capture).close()
                self._committed = position.at or 0
            else:
                assert self._run.snapshot
                # Other subtasks write other parts, so no change may share an epoch with them.
                self._copy = self._run.snapshot.read(split.spec)
                self._share = split
                self._waits_for_commit = True

    def handle_no_more_splits(self) -> None:
        self._has_splits = True

    def poll_next(self, collector: Collector) -> None:
        capture = self._capture
        if self._catch_up:
            if self._catch_up.advance(collector):
                self._catch_up = self._run.left = None
        elif self._copy:
            self._read_copy(self._copy, collector)
        elif not capture or self._waits_for_commit:
            if self._has_splits and (not capture or self._is_bounded):
                self._context.signal_no_more_element()
        elif capture.needs_copy and not (self._log and self._log.in_transaction):
            capture.collector = collector
            self._begin_copy(capture)
        else:
            capture.collector = collector
            self._follow(capture)

    def _read_copy(self, copy: Generator[Batch | BadRow | None, None, None], collector: Collector) -> None:
        try:
            element = next(copy)
        except StopIteration:
            self._copy = self._share = None
            return
        if element is not None:
            collector.collect(element)

    def _begin_copy(self, capture: Capture) -> None:
        """Start a snapshot of the waiting tables that the sinks know of.

        One that a pattern has just matched waits for the next epoch.
        """
        database = self._database
        position = capture.position
        waiting = [t for t in self._run.tables if t in capture.tables and capture.tables[t].since is None]
        present = [table for table in waiting if database.describe(database.catalog, table)]
        for table in set(waiting) - set(present):
            log.warning("table %s is gone. It will be copied again if it comes back", table)
        if present:
            snapshot = Snapshot.take(database, position, present, 1)
            try:
                self._start_from(snapshot, capture)
            finally:
                if not self._copy:
                    snapshot.close()
        capture.needs_copy = False

    def _start_from(self, snapshot: Snapshot, capture: Capture) -> None:
        position = capture.position
        skips_rows = position.at is None and self._database.options.startup != "initial"
        if position.at is None:
            snapshot.begin(position)
        for tracked in snapshot.tables:
            capture.start_over(tracked)
        if not skips_rows:
            log.info("taking a snapshot of %s", ", ".join(str(t.table.id) for t in snapshot.tables))
            snapshot.divide()
            self._copy = snapshot.read(0)

    def _follow(self, capture: Capture) -> None:
        database = self._database
        position = capture.position
        if not self._log:
            self._catch_up_offset = database.end()
            self._log = self._open_log(capture)
            self._log.confirm(self._committed)
        stream = self._log
        stop = database.stop()
        if not stream.in_transaction:
            if stop is None:
                self._poll_catalog(capture)
            is_done = not self.has_backlog() if stop is None else (position.at or 0) >= stop
            if self._is_bounded and is_done:
                self._context.signal_no_more_element()
                return
        # An epoch can end only between transactions, so a poll that began inside one stops at its end.
        limit = 0 if stream.in_transaction else self._context.get_row_limit()
        until = stop or (max(self._catch_up_offset, self._changed_until) if self._is_bounded else math.inf)
        deadline = time.monotonic() + _POLL_SECONDS
        while stream.advance() and capture.size < BATCH_BYTES and time.monotonic() < deadline:
            if not stream.in_transaction and (
                capture.count >= limit or capture.needs_copy or (position.at or 0) >= until
            ):
                break
        capture.flush()

    def _poll_catalog(self, capture: Capture) -> None:
        """Finds new tables, and DDL that no change has followed: a log shows columns only with rows."""
        at = capture.position.at or 0
        started = time.monotonic()
        if self._changed:
            if at < self._changed_until:
                return
        elif started < self._next_poll + (_SECONDS_MORE_WHILE_IDLE if at == self._polled_at else 0):
            return
        self._database.review(capture.position)
        earlier = self._changed
        self._changed = self._database.find_changed(capture.tables)
        for table, now in list(self._changed.items()):
            if now and capture.tables.setdefault(table, now).since is None:
                capture.needs_copy = True
            elif table not in earlier or earlier[table] != now:
                continue  # until it has stood still while the log caught up with it
            elif now:
                capture.reshape(now, self._database.origins(capture.tables[table], now))
            else:
                capture.copy_again(table)
            del self._changed[table]
        if self._changed:
            self._changed_until = self._database.end(written=False)
        self._polled_at = at if at >= self._database.end() else None
        self._next_poll = started + max(_SECONDS_BETWEEN_CATALOG_POLLS, 20 * (time.monotonic() - started))

    def can_snapshot(self) -> bool:
        is_midway = (self._log and self._log.in_transaction) or (self._capture and self._capture.needs_copy)
        return self._has_splits and not self._copy and not is_midway

    def can_pause(self) -> bool:
        snapshot = self._run.snapshot
        is_ready = self._has_splits and not self._catch_up
        return bool(is_ready and snapshot and snapshot.can_pause(self._context.index))

    def has_backlog(self) -> bool:
        if not (capture := self._capture) or self._waits_for_commit:
            return False
        return (
            not self._log
            or capture.needs_copy
            or bool(self._changed)
            or (capture.position.at or 0) < self._catch_up_offset
        )

    def snapshot_state(self) -> Sequence[SourceSplit]:
        splits = [self._share] if self._share else []
        if not self._capture:
            return splits
        position = self._capture.position
        return [SourceSplit(LOG, self._database.format_offset(position.at or 0), position.to_json()), *splits]

    def notify_checkpoint_complete(self, epoch: int) -> None:
        if capture := self._capture:
            position = capture.position
            capture.needs_copy = not position.tables.keys() <= self._run.tables.keys()
            self._run.tables = dict(position.tables)
            self._committed = position.at or 0
            self._waits_for_commit = False
            if self._log:
                self._log.confirm(self._committed)

    def close(self) -> None:
        if self._catch_up:
            self._catch_up.close()
        if self._copy:
            self._copy.close()
        if self._log:
            self._log.close()
        if self._capture:  # only the log's reader uses the catalog
            self._database.close()
